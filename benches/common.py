"""What the benchmarks share: where things are, and how a command is timed."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
REFINE = Path(os.environ.get("REFINE", ROOT / "target/release/refine"))
DATA = Path(os.environ.get("REFINE_TEST_DATA", ROOT.parent / "shared"))

Word = str | int | float | Path


@dataclass
class Pair:
    folder: Path
    train: Path
    test: Path
    black: int = -1

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def options(self) -> list[Word]:
        return ["--gen", self.folder / "g.onnx", "--disc", self.folder / "d.onnx"]


CIFAR = Pair(DATA / "pairs/cifar10-sngan", DATA / "data/cifar10-train.zip", DATA / "data/cifar10-test.zip")
PAIRS = [
    CIFAR,
    Pair(DATA / "pairs/fashion-dcgan", DATA / "data/fashion-train.npz", DATA / "data/fashion-test.npz"),
    Pair(DATA / "pairs/mnist-mlp", DATA / "data/mnist-train.npz", DATA / "data/mnist-test.npz", black=0),
]
# Made by train_pairs.py. No default was chosen on the last.
STYLE = Pair(ROOT / "target/bench/cifar10-style", CIFAR.train, CIFAR.test)
COLLAPSED = Pair(ROOT / "target/bench/cifar10-collapsed", CIFAR.train, CIFAR.test)
RESIDUAL = Pair(ROOT / "target/bench/fashion-resnet", PAIRS[1].train, PAIRS[1].test)
# Made by speed.py, with random weights.
STYLEGAN2 = Pair(ROOT / "target/bench/stylegan2-256", ROOT / "target/bench/stylegan2-256/real.npz", CIFAR.test)


@dataclass
class Run:
    seconds: float
    peak_megabytes: float
    status: int
    stdout: str

    def json(self) -> Any:
        return json.loads(self.stdout)


def run(*command: Word, statuses: tuple[int, ...] = (0,), **environment: Word) -> Run:
    """Runs a command to its end, which must be one of `statuses`."""
    words = [str(word) for word in command]
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    start = time.perf_counter()
    # GNU time measures the memory, since a child of this process would inherit its peak.
    with tempfile.NamedTemporaryFile("r") as peak:
        timed = ["time", "--quiet", "--format=%M", f"--output={peak.name}", *words]
        process = subprocess.run(timed, stdout=subprocess.PIPE, text=True, env=variables, check=False)
        if process.returncode not in statuses:
            sys.exit(f"{' '.join(words)} ended with {process.returncode}")
        return Run(time.perf_counter() - start, int(peak.read()) / 1024, process.returncode, process.stdout)


def refine(*arguments: Word, statuses: tuple[int, ...] = (0,), **environment: Word) -> Run:
    return run(REFINE, *arguments, "--quiet", statuses=statuses, **environment)


def row(*cells: object) -> None:
    """Prints one line of a Markdown table."""
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")
