#!/bin/bash
#SBATCH --array=0-15
#SBATCH --cpus-per-task=16
#SBATCH --requeue
# One shard a task. docs/cluster.md shows how to submit it, and the job that scores the result.
set -euo pipefail
part=$SLURM_ARRAY_TASK_ID
refine --gen g.onnx --disc d.onnx --field field.npz --seeds 0-49999 \
    --shard "$part/$SLURM_ARRAY_TASK_COUNT" --out "imgs/$part"
refine stats "imgs/$part" --out "stats/$part.npz" --overwrite
