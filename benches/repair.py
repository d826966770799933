"""Scans for the worst 5% of seeds and repairs them, under the independent judge."""

import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from common import CIFAR, STYLE, Pair, Word, header, refine, row
from judging import Pixels, kid, load
from quality import COLOUR_IMAGES, samples

FIRST, COUNT, WORST = 700000, 4000, 200
SEEDS = f"{FIRST}-{FIRST + COUNT - 1}"
STRENGTHS: list[list[Word]] = [["--strength", strength] for strength in (1, 0.5, 2)]
SPACES: list[list[Word]] = [["--strength", 1, "--space", space] for space in ("w", "w+")]


def flat(pixels: Pixels) -> NDArray[np.float32]:
    return pixels.reshape(len(pixels), -1).astype(np.float32)


def layout(pixels: Pixels) -> NDArray[np.float32]:
    """The mean colours of a grid of four by four."""
    count, height, width, channels = pixels.shape
    cells: NDArray[np.float32] = pixels.reshape(count, 4, height // 4, 4, width // 4, channels).mean((2, 4))
    return cells


def measure(pair: Pair, variants: list[list[Word]]) -> None:
    real, everything = load(pair.test)[-COLOUR_IMAGES:], samples(pair, SEEDS, "--steps", 0)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "bad.txt")
        refine("scan", *pair.options, "--real", pair.train, "--seeds", SEEDS, "--worst", WORST, "--out", out)
        seeds = np.sort(np.loadtxt(out, dtype=int))
    originals, others = everything[seeds - FIRST], flat(everything)
    usual = [kid(part, real) for part in np.split(everything[: 5 * WORST], 5)]
    worst = kid(originals, real)
    row(pair.name, "five random sets", f"{np.mean(usual):.3f} ± {np.std(usual, ddof=1):.3f}", "", "", "")
    row("", "the worst", f"{worst:.3f}", "", "", "")
    for options in variants:
        refined = samples(pair, ",".join(map(str, seeds)), "--real", pair.train, *options)
        nearest = ((others**2).sum(1) - 2 * flat(refined) @ others.T).argmin(1)
        after, change = kid(refined, real), np.abs(layout(refined) - layout(originals)).mean()
        name = f"`{' '.join(map(str, options))}`" if options else "moving freely"
        closed, own = (worst - after) / (worst - np.mean(usual)), (nearest == seeds - FIRST).mean()
        row("", name, f"{after:.3f}", f"{closed:.0%}", f"{own:.0%}", f"{change:.1f}")


def main() -> None:
    header("Pair", "Seeds", "KID", "Gap closed", "Nearest to their original", "Change of layout")
    measure(STYLE, [*STRENGTHS, *SPACES])
    measure(CIFAR, [*STRENGTHS, []])


if __name__ == "__main__":
    main()
