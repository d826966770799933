"""Our speed on the CPU beside the PyTorch peer's, taking turns. Name pairs as arguments to run only those.

It needs GNU time, a C++ compiler and the pair `fashion-resnet` of train_pairs.py. Times are in seconds.
"""

import json
import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch

from baseline import FORMS, export_stylegan2
from common import CIFAR, PAIRS, RESIDUAL, ROOT, STYLEGAN2, Pair, Run, Word, header, refine, row, run
from judging import load, pytorch_features
from passes import Peer, compare, library_bench, peak_flops, seconds

TABLES = {
    "pass": ["Pair", "Eager (ms)", "bf16", "Compiled", "Ours, full", "Ours, default", "Precision", "Ratio to eager",
             "to the fastest", "Share of the fp32 limit: eager", "full", "default"],
    "command": ["Pair", "Seeds", "Cold", "Warm", "Library", "Peak MB", "Peer", "Its loop", "Form", "Peak MB", "Ratio"],
    "scan": ["Pair", "Seeds", "`scan`", "Eager forward passes", "Ratio", "Start-up", "Peer's start-up"],
    "growth": ["Pair", "Seeds", "Warm", "Peak MB", "Ten times the seeds", "Peak MB"],
    "eval": ["Images", "`eval`", "The judge's features alone, eager", "Ratio"],
}  # fmt: skip


@dataclass
class Bench:
    folder: Path
    rows: dict[str, list[list[object]]] = field(default_factory=lambda: {name: [] for name in TABLES})

    def record(self, table: str, *cells: object) -> None:
        self.rows[table].append(list(cells))
        print(table, *cells, file=sys.stderr, flush=True)

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name

    def ours(self, *words: Word, cold: bool = False) -> Run:
        """With a cache of its own, which `cold` empties first."""
        library = next(line for line in refine("runtime").stdout.splitlines() if line.startswith("library:"))
        cache = self.fresh("cache") if cold else self.folder / "cache"
        variables: dict[str, Word] = {"REFINE_CACHE_DIR": cache, "ORT_DYLIB_PATH": library.split(None, 1)[1]}
        return refine(*words, "--device", "cpu", statuses=(0,), **variables)

    def job(self, pair: Pair, seeds: int, cold: bool = False) -> tuple[Run, Any]:
        # Calibration would rightly refuse random weights, so their steps are forced.
        forced: list[Word] = ["--step-size", 0.05] if pair == STYLEGAN2 else []
        out = self.fresh("out")
        result = self.ours(
            *pair.options, "--real", pair.train, *forced, "--seeds", f"1-{seeds}", "--out", out, cold=cold
        )
        return result, json.loads((out / "report.json").read_text())

    def peer(self, pair: Pair, seeds: int, group: int, form: str) -> Run:
        """25 steps, on as many whole groups as the seeds hold."""
        sizes: list[Word] = ["--count", seeds // group * group, "--group", group, "--range", pair.black, 1]
        files = [*pair.options, "--real", pair.train, "--out", self.fresh("out")]
        return run(sys.executable, ROOT / "benches/baseline.py", *files, *sizes, "--step-size", 0.03, *FORMS[form])

    def measure(self, pair: Pair, limit: float) -> None:
        is_large = pair == STYLEGAN2
        group, counts = (4, [1, 4]) if is_large else (64, [1, 64, 5000])
        first, report = self.job(pair, counts[0], cold=True)
        peer, precision = Peer(pair, group), report["precision"]
        times = compare(peer, pair, 2 if is_large else 256, ["full", precision], "--device", "cpu")
        fastest, flops = min(FORMS, key=lambda form: times[form]), peer.flops()
        ratios = [times[form] / times[precision] for form in ("eager", fastest)]
        shares = [f"{flops / times[name] / limit:.0%}" for name in ("eager", "full", precision)]
        milliseconds = [1000 * group * times[name] for name in (*FORMS, "full", precision)]
        self.record("pass", f"{pair.name}, batch {group}", *milliseconds, precision, *ratios, *shares)

        self.record(
            "command",
            pair.name,
            1,
            first.seconds,
            self.job(pair, 1)[0].seconds,
            "",
            round(first.peak_megabytes),
            *[""] * 5,
        )
        for count in counts[1:]:
            cold, theirs = self.job(pair, count, cold=True)[0], self.peer(pair, count, group, fastest)
            warm = self.job(pair, count)[0]
            library = (
                ""
                if is_large
                else sum(
                    run(library_bench(), "--pair", pair.folder, "--real", pair.train, "--seeds", count).json().values()
                )
            )
            loop = theirs.json()["seconds"]
            memory = [round(each.peak_megabytes) for each in (cold, theirs)]
            self.record(
                "command",
                pair.name,
                count,
                cold.seconds,
                warm.seconds,
                library,
                memory[0],
                theirs.seconds,
                loop,
                fastest,
                memory[1],
                theirs.seconds / cold.seconds,
            )
        if pair in (CIFAR, PAIRS[2]):
            small, large = (self.job(pair, 500)[0], warm) if pair == CIFAR else (warm, self.job(pair, 50000)[0])
            cells = [cell for each in (small, large) for cell in (each.seconds, round(each.peak_megabytes))]
            self.record("growth", pair.name, 500 if pair == CIFAR else 5000, *cells)

        count = 32 if is_large else 10000
        scan = self.ours(
            "scan", *pair.options, "--seeds", f"1-{count}", "--worst", 8, "--out", self.fresh("out") / "bad.txt"
        )
        with torch.no_grad():
            forward = seconds(lambda: peer.score(peer.z), 1) * count / group
        start = self.ours(*pair.options, "--steps", 0, "--seeds", 0, "--out", self.fresh("out"))
        self.record(
            "scan",
            pair.name,
            count,
            scan.seconds,
            forward,
            forward / scan.seconds,
            start.seconds,
            theirs.seconds - loop,
        )

    def evaluate(self, count: int = 128) -> None:
        pixels, sets = load(CIFAR.test)[: 2 * count], [self.folder / "a.npy", self.folder / "b.npy"]
        for path, half in zip(sets, np.split(pixels, 2), strict=True):
            np.save(path, half)
        ours = self.ours("eval", *sets, cold=True)
        net = timm.create_model("inception_v3", num_classes=0).eval().to(memory_format=torch.channels_last)
        theirs = seconds(lambda: pytorch_features(net, pixels))
        self.record("eval", 2 * count, ours.seconds, theirs, theirs / ours.seconds)


def main() -> None:
    pairs = {pair.name: pair for pair in [*PAIRS, RESIDUAL, STYLEGAN2]}
    names, limit = sys.argv[1:] or [*pairs, "eval"], peak_flops()
    if STYLEGAN2.name in names and not STYLEGAN2.train.exists():
        export_stylegan2()
        np.savez(STYLEGAN2.train, images=load(CIFAR.train)[:160].repeat(8, 1).repeat(8, 2))
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        for name in names:
            torch.compiler.reset()
            bench.evaluate() if name == "eval" else bench.measure(pairs[name], limit)
    print(f"The fp32 limit is {limit / 1e9:.0f} GFLOP/s.")
    for table, columns in TABLES.items():
        header(*columns)
        for cells in bench.rows[table]:
            row(*cells)


if __name__ == "__main__":
    main()
