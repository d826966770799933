"""`refine eval` beside pytorch-fid: whole commands, one after the other, on the 2015 Inception with random weights."""

import argparse
import sys
import tempfile
from pathlib import Path

import random_inception
from common import CIFAR, Word, header, refine, row, run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=2500, help="in each of the two sets")
    count = parser.parse_args().images
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        weights = random_inception.install(folder / "torch")
        sets = [folder / "a", folder / "b"]
        for index, out in enumerate(sets):
            refine(*CIFAR.options, "--steps", 0, "--seeds", f"{index * count}-{(index + 1) * count - 1}", "--out", out)
        library = next(line for line in refine("runtime").stdout.splitlines() if line.startswith("library:"))
        fresh: dict[str, Word] = {"REFINE_CACHE_DIR": folder / "cache", "ORT_DYLIB_PATH": library.split(None, 1)[1]}
        ours: list[Word] = ["eval", *sets, "--features", "inception-2015", "--weights", weights, "--device", "cpu"]

        first = refine(*ours, "--json", statuses=(0,), **fresh)
        theirs = run(sys.executable, "-m", "pytorch_fid", *sets, "--device", "cpu", TORCH_HOME=folder / "torch")
        second = refine(*ours, "--json", statuses=(0,), **fresh)

    header(f"Two sets of {count}", "Seconds", "Ratio", "Peak MB", "FID")
    fids = [theirs.stdout.split()[-1], first.json()["fid"], second.json()["fid"]]
    for title, result, fid in zip(
        ["pytorch-fid", "refine", "refine again"], [theirs, first, second], fids, strict=True
    ):
        row(title, result.seconds, theirs.seconds / result.seconds, round(result.peak_megabytes), f"{float(fid):.7g}")


if __name__ == "__main__":
    main()
