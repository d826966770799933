"""The time and memory of exported StyleGAN pairs, whose folders are the arguments. Their weights may be random.

Each refines four seeds by one step, which is forced, since calibration would refuse random weights.
"""

import json
import sys
import tempfile
from pathlib import Path

from common import Word, header, refine, row

SEEDS = 4


def main() -> None:
    header("Pair", "Loading and report", "Compiling and a pilot step", "A step and the image, a seed", "Peak GB")
    for folder in sys.argv[1:]:
        models: list[Word] = ["--gen", Path(folder, "g.onnx"), "--disc", Path(folder, "d.onnx")]
        forced: list[Word] = ["--steps", 1, "--step-size", 0.05, "--no-cache"]
        with tempfile.TemporaryDirectory() as out:
            job = refine(*models, *forced, "--seeds", f"1-{SEEDS}", "--out", out)
            seconds = json.loads(Path(out, "report.json").read_text())["seconds"]
        rest = job.seconds - sum(seconds.values())
        row(
            Path(folder).name,
            round(rest),
            round(seconds["calibration"]),
            seconds["refinement"] / SEEDS,
            job.peak_megabytes / 1024,
        )


if __name__ == "__main__":
    main()
