"""The whole default command on 5,000 CIFAR-10 seeds, beside 25 steps of the paper's method in PyTorch."""

import sys
import tempfile
from pathlib import Path

from common import CIFAR, DATA, header, refine, row, run

SEEDS = 5000
# The peer's time grows in proportion, so it runs a tenth of the job.
PEER_SEEDS = 512


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        options = [*CIFAR.options, "--real", CIFAR.train, "--out"]
        peer = run(sys.executable, DATA / "peer/morph.py", *options, Path(name, "peer"), "--count", PEER_SEEDS)
        ours = refine(*options, Path(name, "ours"), "--seeds", f"0-{SEEDS - 1}", "--no-cache")
    scaled = peer.json()["seconds"] * SEEDS / PEER_SEEDS
    header("Whole command", "PyTorch, without start-up", "Ratio", "Peak MB")
    row(ours.seconds, scaled, scaled / ours.seconds, ours.peak_megabytes)


if __name__ == "__main__":
    main()
