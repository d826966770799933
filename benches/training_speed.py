"""A step of `refine train` beside the same step in PyTorch, in turns on the same cores."""

import json
import statistics
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import torch

from common import CIFAR, PAIRS, Word, header, refine, row
from training_twin import Settings, Twin

BATCH, ROUNDS, TWIN_STEPS = 64, 3, 5
FASHION: list[Word] = ["--real", PAIRS[1].train]
CASES: list[tuple[str, list[Word], Settings]] = [
    ("cifar10-sngan, `kernel`", [*CIFAR.options, "--real", CIFAR.train], Settings("kernel", morph_steps=1, beta=0)),
    ("cifar10-sngan, `gan`", [*CIFAR.options, "--real", CIFAR.train], Settings()),
    ("fashion-dcgan, `gan`, WGAN-GP", [*PAIRS[1].options, *FASHION], Settings(loss="wgan-gp", spectral_norm=False)),
    ("mnist-mlp, `gan`", [*PAIRS[2].options, "--real", PAIRS[2].train], Settings()),
    ("new CNN of width 32, `paper`", [*FASHION, "--width", 32], Settings("paper")),
    ("new ResNet of width 32, `gan`", [*FASHION, "--width", 32, "--architecture", "resnet"], Settings(loss="hinge")),
]


def ours(out: Path, options: list[Word], settings: Settings, precision: str) -> float:
    """Milliseconds between two lines of the log, which leaves out loading and the last check."""
    always = {"recipe", "spectral_norm"} | ({"critic_steps"} if settings.recipe != "kernel" else set())
    chosen = {
        name: value for name, value in asdict(settings).items() if name in always or value != getattr(Settings, name)
    }
    flags = [f"--{name.replace('_', '-')}={str(value).lower()}" for name, value in chosen.items()]
    refine(
        "train", *options, *flags, "--precision", precision, "--steps", 50, "--checks", 1, "--out", out, "--overwrite"
    )
    first, second = (json.loads(line)["seconds"] for line in (out / "log.jsonl").read_text().splitlines())
    return float(1000 * (second - first) / 25)


def pytorch(twin: Twin) -> float:
    size = int(torch.tensor(twin.d.shape).prod())
    batch = torch.rand(BATCH, size), torch.randn(BATCH, twin.g.shape[0]), torch.rand(BATCH, 1)
    twin.step(*batch)
    start = time.perf_counter()
    for _ in range(TWIN_STEPS):
        twin.step(*batch)
    return 1000 * (time.perf_counter() - start) / TWIN_STEPS


def main() -> None:
    header("Step", "Eager fp32, ms", "Channels last", "Ours, `full`", "Ours, default", "Times eager")
    for name, options, settings in CASES:
        with tempfile.TemporaryDirectory() as folder:
            # The twin starts from our models, which have the head.
            start, out = Path(folder) / "start", Path(folder) / "out"
            refine("train", *options, "--recipe", "gan", "--steps", 1, "--out", start)
            twins = [Twin(start, settings, channels_last) for channels_last in (False, True)]
            rounds = [
                [*map(pytorch, twins), *(ours(out, options, settings, precision) for precision in ("full", "half"))]
                for _ in range(ROUNDS)
            ]
        times = [statistics.median(each) for each in zip(*rounds, strict=True)]
        row(name, *(f"{each:.0f}" for each in times), f"{times[0] / times[3]:.1f}")


if __name__ == "__main__":
    main()
