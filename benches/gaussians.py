"""The default beside tuned DGflow and DOT on 25 Gaussians: how many samples lie within four deviations of a mode."""

import tempfile
from pathlib import Path

import numpy as np

from common import DATA, Word, header, refine, row

FOLDER, REAL = DATA / "pairs/25gaussians-wgangp", DATA / "data/25gaussians.npy"
SCALE, SPACING, DEVIATION = 2.828, 2, 0.05
TUNING_SEEDS, FINAL_SEEDS, PARTS = "200000-202047", "300000-304999", 5
STEP_SIZES = [3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1]
STEPS = {"dgflow": [25], "dot": [25, 100]}


def good_samples(seeds: str, *options: Word) -> tuple[list[float], int]:
    """The share of good samples in each of five disjoint sets of the seeds, and the modes that have any."""
    with tempfile.TemporaryDirectory() as out:
        models: list[Word] = ["--gen", FOLDER / "g.onnx", "--disc", FOLDER / "d.onnx", "--prior", "uniform"]
        refine(*models, "--seeds", seeds, "--out", out, "--no-cache", *options)
        points = np.load(Path(out, "samples.npy")) * SCALE
    modes = np.clip(np.round(points / SPACING), -2, 2)
    good = np.linalg.norm(points - SPACING * modes, axis=1) < 4 * DEVIATION
    return [float(part.mean()) for part in np.array_split(good, PARTS)], len(np.unique(modes[good], axis=0))


def main() -> None:
    runs: dict[str, list[Word]] = {
        "unrefined": ["--steps", 0],
        "default, with `--real`": ["--real", REAL],
        "default, without": [],
    }
    for method, counts in STEPS.items():
        tried: list[list[Word]] = [
            ["--method", method, "--steps", steps, "--step-size", size] for steps in counts for size in STEP_SIZES
        ]
        best = max(tried, key=lambda options: sum(good_samples(TUNING_SEEDS, *options)[0]))
        runs[f"`{method}`, {best[3]} steps of {best[5]}"] = best
    header("Samples", "Within four deviations", "Modes")
    for name, options in runs.items():
        shares, modes = good_samples(FINAL_SEEDS, *options)
        row(name, f"{np.mean(shares):.1%} ± {np.std(shares, ddof=1) / PARTS**0.5:.1%}", modes)


if __name__ == "__main__":
    main()
