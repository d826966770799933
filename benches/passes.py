"""One pass from latents to the score and back, ours and PyTorch's in turn."""

import json
import os
import time
from collections.abc import Callable
from functools import cache
from statistics import median

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from baseline import network
from common import ROOT, Pair, Word, run

ROUNDS = 3


@cache
def library_bench() -> str:
    """The program of benches/library.rs. A machine without Cargo names a copy in LIBRARY_BENCH."""
    if "LIBRARY_BENCH" in os.environ:
        return os.environ["LIBRARY_BENCH"]
    messages = run(
        "cargo", "bench", "--no-run", "--bench=library", "--message-format=json", "--manifest-path", ROOT / "Cargo.toml"
    )
    artifacts = [json.loads(line) for line in messages.stdout.splitlines()]
    return next(str(each["executable"]) for each in artifacts if each.get("target", {}).get("name") == "library")


def seconds(work: Callable[[], object], at_least: float = 0.3) -> float:
    """For one call."""
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < at_least:
        work()
        calls += 1
        if torch.cuda.is_available():
            torch.cuda.synchronize()
    return elapsed / calls


def peak_flops(device: str = "cpu") -> float:
    """The best rate of one large fp32 convolution in PyTorch."""
    x, weight = (torch.randn(n, 256, side, side, device=device) for n, side in ((16, 34), (256, 3)))
    x, weight = (each.contiguous(memory_format=torch.channels_last) for each in (x, weight))
    return max(2 * 16 * 32 * 32 * int(weight.numel()) / seconds(lambda: torch.conv2d(x, weight)) for _ in range(5))


class Peer:
    """The peer's pass on a batch, in its three forms."""

    def __init__(self, pair: Pair, batch: int, device: str = "cpu") -> None:
        self.g, self.d = (network(pair.folder / name, device) for name in ("g.onnx", "d.onnx"))
        self.z = torch.randn(batch, *self.g.shape, device=device)
        # On a GPU, this mode replays CUDA graphs.
        compiled = torch.compile(self.rounded, mode=None if device == "cpu" else "reduce-overhead")
        self.forms: dict[str, Callable[[Tensor], Tensor]] = {
            "eager": self.score,
            "bf16": self.rounded,
            "compiled": compiled,
        }

    def score(self, z: Tensor) -> Tensor:
        return self.d.values(self.g(z))[self.d.logit]

    def rounded(self, z: Tensor) -> Tensor:
        with torch.autocast(z.device.type, torch.bfloat16):
            return self.score(z).float()

    def gradient(self, form: str) -> Tensor:
        z = self.z.detach().requires_grad_()
        return torch.autograd.grad(self.forms[form](z).sum(), z)[0]

    def flops(self) -> float:
        """For one sample."""
        with FlopCounterMode(display=False) as counter:
            self.score(self.z.detach().requires_grad_()).sum().backward()
        return float(counter.get_total_flops()) / len(self.z)


def compare(peer: Peer, pair: Pair, seeds: int, precisions: list[str], *options: Word) -> dict[str, float]:
    """The median seconds for one sample, by the peer's form and by our precision."""
    for form in [*peer.forms] * 2:
        peer.gradient(form)
    rounds = []
    for _ in range(ROUNDS):
        ours = run(library_bench(), "--pair", pair.folder, "--seeds", seeds, "--passes", ",".join(precisions), *options)
        theirs = {form: seconds(lambda: peer.gradient(form)) / len(peer.z) for form in peer.forms}  # noqa: B023
        rounds.append(ours.json() | theirs)
    return {name: median(each[name] for each in rounds) for name in rounds[0]}
