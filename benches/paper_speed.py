"""`--method paper` beside the PyTorch peer (channels-last fp32), taking turns. Times are medians, in seconds.

The work is what the peer itself times: from the first real sample's score to the last image on disk. Ours also counts
deriving and compiling the gradient. The process is the whole command, with start-up.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from common import DATA, PAIRS, Word, header, refine, row, run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[64, 256])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    header("Pair", "Seeds", "Work", "Peer", "Ratio", "Process", "Peer", "Ratio", "Peak MB", "Peer")
    for pair in PAIRS:
        for count in args.seeds:
            ours, theirs, work = [], [], []
            for _ in range(args.rounds):
                with tempfile.TemporaryDirectory() as folder:
                    both: list[Word] = [*pair.options, "--real", pair.train, "--method", "paper", "--step-size", 0.1]
                    ours.append(
                        refine(*both, "--seeds", f"0-{count - 1}", "--device", "cpu", "--out", Path(folder, "a"))
                    )
                    work.append(sum(json.loads(Path(folder, "a/report.json").read_text())["seconds"].values()))
                    peer: list[Word] = [sys.executable, DATA / "peer/morph.py", *both, "--range", pair.black, 1]
                    theirs.append(run(*peer, "--count", count, "--out", Path(folder, "b")))
            loop = median(r.json()["seconds"] for r in theirs)
            process, peer_process = (median(r.seconds for r in runs) for runs in (ours, theirs))
            memory = [round(runs[0].peak_megabytes) for runs in (ours, theirs)]
            row(
                pair.name,
                count,
                median(work),
                loop,
                loop / median(work),
                process,
                peer_process,
                peer_process / process,
                *memory,
            )


if __name__ == "__main__":
    main()
