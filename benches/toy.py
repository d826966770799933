"""`refine toy` over five seeds."""

import json
import tempfile
from pathlib import Path

from common import header, refine, row

SEEDS = range(5)


def main() -> None:
    runs, seconds = [], []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as out:
            seconds.append(refine("toy", "--out", out, "--seed", seed).seconds)
            runs.append(json.loads(Path(out, "toy.json").read_text())["models"])
    header("Samples", "Modes found", "Good samples, %", "Mean weight error", "Mean training, s")
    for each in zip(*runs, strict=True):
        modes, good = (
            ", ".join(f"{factor * one[key]:.0f}" for one in each) for key, factor in [("modes", 1), ("good", 100)]
        )
        row(
            each[0]["name"],
            modes,
            good,
            *(sum(one[key] for one in each) / len(each) for key in ("weight_error", "seconds")),
        )
    print(f"\nThe whole command took {min(seconds):.0f} to {max(seconds):.0f} s.")


if __name__ == "__main__":
    main()
