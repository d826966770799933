"""Exports a StyleGAN2-ADA or StyleGAN3 pickle as g.onnx and d.onnx, and checks both against PyTorch.

A pickle runs code when it is loaded, so export only one that you trust.
"""

import argparse
import contextlib
import functools
import inspect
import pickle
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from exporting import check, drafting, export, parse, save

# A discriminator with no group size compared its whole minibatch, which is about this large.
WHOLE_BATCH = 32


class Generator(nn.Module):  # type: ignore[misc]
    """Also returns the styles, so that they get a name in the graph."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        # StyleGAN3 has only the fused form.
        unfused = {"fused_modconv": False} if hasattr(network.synthesis, "block_resolutions") else {}
        self.options = {"noise_mode": "const", "force_fp32": True, **unfused}

    def forward(self, z: Tensor, c: Tensor | None = None) -> tuple[Tensor, Tensor]:
        w = self.network.mapping(z, c)
        return self.network.synthesis(w, **self.options), w


class Discriminator(nn.Module):  # type: ignore[misc]
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor, c: Tensor | None = None) -> Tensor:
        return self.network(image, c, force_fp32=True)


def with_batch_deviation(statistics: int, x: Tensor) -> Tensor:
    """Minibatch standard deviation with the batch as one group, which works at any size."""
    deviation = ((x - x.mean(0)).square().mean(0) + 1e-8).sqrt().reshape(statistics, -1).mean(1)
    return torch.cat([x, deviation.reshape(1, -1, 1, 1).expand(x.shape[0], -1, *x.shape[2:])], 1)


def load(path: Path, repo: Path) -> tuple[Any, Any]:
    if not (repo / "torch_utils/persistence.py").is_file():
        sys.exit(f"{repo} is not a checkout of NVlabs/stylegan2-ada-pytorch or NVlabs/stylegan3; check --repo")
    sys.path.insert(0, str(repo))
    try:
        try:
            networks = pickle.loads(path.read_bytes())
        except ModuleNotFoundError as error:
            if "tflib" not in str(error):
                raise
            with path.open("rb") as file:
                networks = __import__("legacy").load_network_pkl(file)
    except ImportError as error:
        sys.exit(f"cannot load {path}: {error}. Install that package, or give the --repo that trained this network")
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        sys.exit(f"cannot read {path} as a network pickle: {error}")
    networks = networks if isinstance(networks, dict) else {"G": networks}
    generator, discriminator = networks.get("G_ema") or networks.get("G"), networks.get("D")
    if generator is None or not hasattr(generator, "synthesis"):
        sys.exit(f"{path} holds no StyleGAN generator")
    if not isinstance(discriminator, nn.Module):
        sys.exit(f"{path} has no discriminator, and `refine` needs one. Use a network-snapshot-*.pkl of the training")
    return generator.cpu().eval().requires_grad_(False), discriminator.cpu().eval().requires_grad_(False)


@torch.no_grad()
def export_pair(generator: Any, discriminator: Any, folder: Path) -> None:
    def labelled(name: str, values: Tensor, classes: int) -> dict[str, Tensor]:
        one_hot = {"c": torch.eye(classes)[torch.randint(classes, [len(values)])]} if classes else {}
        return {name: values, **one_hot}

    torch.manual_seed(0)
    g, d = Generator(generator), Discriminator(discriminator)
    traced, *tried = (labelled("z", torch.randn(1, generator.z_dim), generator.c_dim) for _ in range(4))
    # The generator as generate.py calls it.
    images = [generator(each["z"], each.get("c"), noise_mode="const", force_fp32=True) for each in tried]
    facts = {"range": [-1, 1], "w": "w", "w_average": generator.mapping.w_avg.tolist()}
    save(export(g, traced, ["image", "w"], any_batch=False), folder / "g.onnx", facts)
    check(folder / "g.onnx", tried[0], images[0])

    layer = discriminator.b4.mbstd
    group = 1 if layer is None else layer.group_size or WHOLE_BATCH
    shown = labelled("image", torch.cat(images[: min(group, len(images))]), discriminator.c_dim)
    scores = d(*shown.values())
    if layer is not None and group > 1:
        layer.forward = functools.partial(with_batch_deviation, layer.num_channels)
    traced = labelled("image", torch.cat(images[:2]), discriminator.c_dim)
    save(export(d, traced, ["score"], any_batch=True), folder / "d.onnx", {"group_size": group})
    check(folder / "d.onnx", shown, scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=inspect.cleandoc(__doc__))
    parser.add_argument("network", type=Path, help="the .pkl")
    parser.add_argument("--repo", type=Path, required=True, help="your checkout of NVIDIA's code")
    args = parse(parser, ["g.onnx", "d.onnx"])
    generator, discriminator = load(args.network, args.repo)
    # NVIDIA's code names its steps for the profiler, which has no place in a graph.
    torch.autograd.profiler.record_function = contextlib.nullcontext
    with drafting(args.out) as draft:
        export_pair(generator, discriminator, draft)
    classes = f", in {generator.c_dim} classes" if generator.c_dim else ""
    print(f"wrote g.onnx and d.onnx to {args.out}: {generator.img_resolution} px{classes}")


if __name__ == "__main__":
    main()
