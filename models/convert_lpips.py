"""Saves the weights of the `lpips` package for `refine eval --lpips`. Needs lpips and safetensors."""

import argparse
import sys
from pathlib import Path

import lpips
import torch
from safetensors.torch import save_file
from torch import nn


def load(net: str, random_backbone: bool = False) -> nn.Module:
    network = lpips.LPIPS(pretrained=False, net=net, pnet_rand=random_backbone, verbose=False)
    # The package's own file is a pickle from before PyTorch 1.6, and as trusted as the package's code.
    own = Path(lpips.__file__).parent / f"weights/v0.1/{net}.pth"
    network.load_state_dict(torch.load(own, map_location="cpu", weights_only=False), strict=False)
    return network


def save(network: nn.Module, out: Path) -> None:
    # `lins` holds the linear layers a second time.
    state = {name: value for name, value in network.state_dict().items() if not name.startswith("lins.")}
    save_file({name: value.contiguous() for name, value in state.items()}, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the safetensors file to write")
    parser.add_argument("--net", choices=["alex", "vgg"], default="alex", help="StarGAN v2 reports alex")
    args = parser.parse_args()
    if args.out.exists():
        sys.exit(f"error: {args.out} already exists; remove it or choose another name")
    try:
        save(load(args.net), args.out)
    except OSError as cause:
        sys.exit(f"error: cannot fetch torchvision's {args.net} weights: {cause}")
    print(f"refine eval REAL SET --lpips {args.out}")


if __name__ == "__main__":
    main()
