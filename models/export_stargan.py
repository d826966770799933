"""Exports a StarGAN v2 training checkpoint for `refine`, and checks each file against PyTorch.

g.onnx is latent-guided, g_reference.onnx is reference-guided, and d.onnx is the discriminator. Give the checkpoint
NNNNNN_nets.ckpt. If NNNNNN_nets_ema.ckpt lies beside it, the generators come from there, as they do in sampling.
"""

import argparse
import importlib
import inspect
import pickle
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from exporting import check, drafting, export, parse, save

States = dict[str, dict[str, Tensor]]
TRANSLATING = ("generator", "mapping_network", "style_encoder")


class Translator(nn.Module):  # type: ignore[misc]
    """Also returns the style code and the encoder's latent, so that they get names in the graph."""

    def __init__(self, generator: Any, styler: Any) -> None:
        super().__init__()
        self.generator, self.styler = generator, styler

    def forward(self, source: Tensor, guide: Tensor, domain: Tensor, *masks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        hidden, contents = self.styler.shared(guide).flatten(1), []
        style = sum(head(hidden) * domain[:, index : index + 1] for index, head in enumerate(self.styler.unshared))
        with self.generator.encode[-1].register_forward_hook(lambda _, __, content: contents.append(content)):
            image = self.generator(source, style, masks or None)
        return image, style, contents[0]


class Discriminator(nn.Module):  # type: ignore[misc]
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor, domain: Tensor) -> Tensor:
        return (self.network.main(image).flatten(1) * domain).sum(1, keepdim=True)


def read(path: Path) -> States:
    try:
        states = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, EOFError, RuntimeError, pickle.UnpicklingError) as error:
        sys.exit(f"cannot read {path} as a checkpoint: {error}")
    if not isinstance(states, dict) or any(name not in states for name in TRANSLATING):
        sys.exit(f"{path} holds no StarGAN v2 networks; give NNNNNN_nets.ckpt")
    plain = {name: state for name, state in states.items() if name in (*TRANSLATING, "discriminator")}
    return {name: {key.removeprefix("module."): value for key, value in state.items()} for name, state in plain.items()}


def load(path: Path, repo: Path, high_pass: float) -> dict[str, Any]:
    """The sizes come from the weights."""
    if not (repo / "core/model.py").is_file():
        sys.exit(f"{repo} is not a checkout of clovaai/stargan-v2; check --repo")
    states, averaged = read(path), path.with_name(path.name.replace("_nets.", "_nets_ema."))
    if "discriminator" not in states:
        sys.exit(
            f"{path} has no discriminator, and `refine` needs one. The published checkpoints and NNNNNN_nets_ema.ckpt "
            "hold only the generators; give NNNNNN_nets.ckpt of a training run"
        )
    if averaged != path and averaged.exists():
        print(f"the generators come from {averaged}")
        states |= read(averaged)
    sys.path.insert(0, str(repo))
    try:
        code = importlib.import_module("core.model")
    except ImportError as error:
        sys.exit(f"cannot import {repo}/core/model.py: {error}. Install that package")
    generator, mapping = states["generator"], states["mapping_network"]
    channels, latent = len(generator["from_rgb.weight"]), mapping["shared.0.weight"].shape[1]
    size, style = 2**14 // channels, len(mapping["unshared.0.6.weight"])
    domains = sum(key.endswith(".6.weight") and key.startswith("unshared") for key in mapping)
    has_masks = (
        sum(key.startswith("encode") and key.endswith("conv1.weight") for key in generator) == size.bit_length() - 2
    )
    networks = {
        "generator": code.Generator(size, style, w_hpf=high_pass if has_masks else 0),
        "mapping_network": code.MappingNetwork(latent, style, domains),
        "style_encoder": code.StyleEncoder(size, style, domains),
        "discriminator": code.Discriminator(size, domains),
    }
    for name, network in networks.items():
        # Older checkpoints do not store the high-pass filter.
        own = {key: value for key, value in network.state_dict().items() if key == "hpf.filter"}
        network.eval().requires_grad_(False).load_state_dict(own | states[name])
    return networks


@torch.no_grad()
def export_all(networks: dict[str, Any], folder: Path) -> None:
    generator, mapping, encoder = (networks[name] for name in TRANSLATING)
    torch.manual_seed(0)
    size, labels = generator.img_size, torch.tensor([len(mapping.unshared) - 1, 0])
    source, reference = (torch.rand(2, 3, size, size) * 2 - 1 for _ in range(2))
    domain = torch.eye(len(mapping.unshared))[labels]
    masks = {f"mask{index}": torch.rand(2, 1, size, size) for index in range(2) if hasattr(generator, "hpf")}
    guides = [("g.onnx", "z", torch.randn(2, mapping.shared[0].in_features), mapping)]
    for file, name, guide, styler in [*guides, ("g_reference.onnx", "reference", reference, encoder)]:
        inputs = {"source": source, name: guide, "domain": domain, **masks}
        first = {key: value[:1] for key, value in inputs.items()}
        # Optimising turns the sequences that `chunk` makes into plain tensors.
        model = export(
            Translator(generator, styler), first, ["image", "style", "content"], any_batch=False, optimize=True
        )
        save(model, folder / file, {"range": [-1, 1], "moving": ["style", "content"]})
        official = generator(source[:1], styler(guide[:1], labels[:1]), [mask[:1] for mask in masks.values()] or None)
        check(folder / file, first, official)
    shown = {"image": source, "domain": domain}
    save(export(Discriminator(networks["discriminator"]), shown, ["score"], any_batch=True), folder / "d.onnx", {})
    check(folder / "d.onnx", shown, networks["discriminator"](source, labels)[:, None])


def main() -> None:
    parser = argparse.ArgumentParser(description=inspect.cleandoc(__doc__))
    parser.add_argument("checkpoint", type=Path, help="NNNNNN_nets.ckpt")
    parser.add_argument("--repo", type=Path, required=True, help="your checkout of clovaai/stargan-v2")
    parser.add_argument("--w-hpf", type=float, default=1.0, help="as in training, for a model that takes masks")
    args = parse(parser, ["g.onnx", "g_reference.onnx", "d.onnx"])
    networks = load(args.checkpoint, args.repo, args.w_hpf)
    with drafting(args.out) as draft:
        export_all(networks, draft)
    size, domains = networks["generator"].img_size, len(networks["mapping_network"].unshared)
    masks = ". The generators also take `mask0` and `mask1`" if hasattr(networks["generator"], "hpf") else ""
    print(f"wrote g.onnx, g_reference.onnx and d.onnx to {args.out}: {size} px, in {domains} domains{masks}")


if __name__ == "__main__":
    main()
