"""The time and memory of repairing four seeds of exported StyleGAN pairs. Their weights may be random.

The arguments are the pairs' folders. The real images are enlarged CIFAR-10 ones, and diagnosis is off, since it would
refuse random weights.
"""

import json
import sys
import tempfile
from pathlib import Path

from common import CIFAR, Word, header, refine, row

SEEDS = 4


def main() -> None:
    header("Pair", "Precision", "Loading and report", "Calibration", "A seed", "Whole command", "Peak GB")
    for folder in sys.argv[1:]:
        models: list[Word] = ["--gen", Path(folder, "g.onnx"), "--disc", Path(folder, "d.onnx"), "--real", CIFAR.train]
        with tempfile.TemporaryDirectory() as out:
            job = refine(
                *models, "--strength", 1, "--no-diagnosis", "--no-cache", "--seeds", f"1-{SEEDS}", "--out", out
            )
            report = json.loads(Path(out, "report.json").read_text())
        calibration, refinement = report["seconds"]["calibration"], report["seconds"]["refinement"]
        seconds = [job.seconds - calibration - refinement, calibration, refinement / SEEDS, job.seconds]
        row(Path(folder).name, report["precision"], *seconds, job.peak_megabytes / 1024)


if __name__ == "__main__":
    main()
