"""`--method paper` beside the PyTorch peer (channels-last fp32), taking turns. Times are medians, in seconds.

Ours is the whole process. The peer reports the time after it has loaded Python, the models and the real set, and the
ratio uses that figure, so start-up counts against us only.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

from common import DATA, PAIRS, Word, header, refine, row, run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[64, 512])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    header("Pair", "Seeds", "refine", "Peer's loop", "Ratio", "Peer's process", "refine MB", "Peer MB")
    for pair in PAIRS:
        for count in args.seeds:
            ours, theirs = [], []
            for _ in range(args.rounds):
                with tempfile.TemporaryDirectory() as folder:
                    both: list[Word] = [*pair.options, "--real", pair.train, "--method", "paper", "--step-size", 0.1]
                    ours.append(
                        refine(*both, "--seeds", f"0-{count - 1}", "--device", "cpu", "--out", Path(folder, "a"))
                    )
                    peer: list[Word] = [sys.executable, DATA / "peer/morph.py", *both, "--range", pair.black, 1]
                    theirs.append(run(*peer, "--count", count, "--out", Path(folder, "b")))
            seconds, loop = median(r.seconds for r in ours), median(r.json()["seconds"] for r in theirs)
            memory = [round(runs[0].peak_megabytes) for runs in (ours, theirs)]
            row(pair.name, count, seconds, loop, loop / seconds, median(r.seconds for r in theirs), *memory)


if __name__ == "__main__":
    main()
