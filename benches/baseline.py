"""The PyTorch peer, with its own options and its own loop, also on the pairs whose operators it cannot read.

For those, PyTorch modules stand in for the files. Their layers are the same and their weights are not.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import residual_networks
import stylegan2
from common import DATA, RESIDUAL, STYLEGAN2

sys.path.append(str(DATA / "peer"))
import morph
from onnx_torch import Net

MODULES: dict[Path, tuple[int, Callable[[], nn.Module], Callable[[], nn.Module]]] = {
    RESIDUAL.folder: (residual_networks.LATENT, residual_networks.generator, residual_networks.discriminator),
    STYLEGAN2.folder: (stylegan2.LATENT, stylegan2.Generator, stylegan2.Discriminator),
}
# The peer's options for each form.
FORMS = {"eager": [], "bf16": ["--bf16"], "compiled": ["--bf16", "--compile"]}


class StandIn:
    """What the peer's loop asks of a network."""

    logit = "logit"

    def __init__(self, path: Path, device: str) -> None:
        latent, generator, discriminator = MODULES[path.parent]
        module = (generator if path.stem == "g" else discriminator)().eval().requires_grad_(False)
        self.module, self.shape = module.to(device, memory_format=torch.channels_last), [latent]

    def __call__(self, x: Tensor) -> Tensor:
        return self.module(x)

    def values(self, x: Tensor) -> dict[str, Tensor]:
        return {self.logit: self.module(x)}


def network(path: Path, device: str = "cpu") -> Any:
    return (StandIn if path.parent in MODULES else Net)(path, device)


def export_stylegan2() -> None:
    """With random weights."""
    torch.manual_seed(0)
    STYLEGAN2.folder.mkdir(parents=True, exist_ok=True)
    shapes = {"g": (stylegan2.LATENT,), "d": (3, 256, 256)}
    for name, module in (("g", stylegan2.Generator()), ("d", stylegan2.Discriminator())):
        example, path = torch.randn(stylegan2.GROUP, *shapes[name]), STYLEGAN2.folder / f"{name}.onnx"
        torch.onnx.export(module.eval(), (example,), path, dynamo=False, input_names=["x"], dynamic_axes={"x": [0]})


if __name__ == "__main__":
    morph.Net = network
    morph.main()
