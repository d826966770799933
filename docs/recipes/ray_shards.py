"""Runs a job as shards on Ray, and merges their statistics. Every node needs `refine` and the same paths.

python ray_shards.py SHARDS OUT --gen g.onnx --disc d.onnx --field field.npz --seeds 0-49999
"""

import os
import subprocess
import sys
from pathlib import Path

import ray

CORES = int(os.environ.get("CORES_PER_SHARD", "4"))


def refine(*words: object, folder: Path) -> None:
    subprocess.run(["refine", *map(str, words), "--threads", str(CORES)], cwd=folder, check=True)


def run_shard(part: int, count: int, out: str, job: list[str], folder: Path) -> str:
    refine(*job, "--shard", f"{part}/{count}", "--out", f"{out}/imgs/{part}", folder=folder)
    refine("stats", f"{out}/imgs/{part}", "--out", f"{out}/stats/{part}.npz", "--overwrite", folder=folder)
    return f"{out}/stats/{part}.npz"


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    count, out, job, folder = int(sys.argv[1]), sys.argv[2], sys.argv[3:], Path.cwd()
    # Ray runs a task again if its worker dies. The second run goes on where the first stopped.
    task = ray.remote(num_cpus=CORES, max_retries=3)(run_shard)
    parts = ray.get([task.remote(part, count, out, job, folder) for part in range(count)])
    refine("stats", *parts, "--out", f"{out}/all.npz", "--overwrite", folder=folder)


if __name__ == "__main__":
    main()
