"""Converts the 2015 Inception weights of pytorch-fid or torch-fidelity for `refine eval --features inception-2015`.

Needs torch and safetensors. Without --source, it takes the file that either tool left in PyTorch's cache.
"""

import argparse
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

CACHED_NAMES = "*inception-2015-12-05*.pth"
CLASSIFIER_SHAPE = (1008, 2048)


def cached_source() -> Path:
    folder = Path(torch.hub.get_dir()) / "checkpoints"
    found = sorted(folder.glob(CACHED_NAMES))
    if not found:
        sys.exit(f"error: {folder} has no {CACHED_NAMES}. Run pytorch-fid or torch-fidelity once, or give --source")
    return found[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the safetensors file to write")
    parser.add_argument("--source", type=Path, help="the .pth file")
    args = parser.parse_args()
    if args.out.exists():
        sys.exit(f"error: {args.out} already exists; remove it or choose another name")
    source = args.source or cached_source()
    try:
        state = torch.load(source, map_location="cpu", weights_only=True)
    except Exception as cause:  # torch.load raises whatever its unpickler meets
        sys.exit(f"error: cannot read {source} as PyTorch weights: {cause}")
    if not isinstance(state, dict) or getattr(state.get("fc.weight"), "shape", None) != CLASSIFIER_SHAPE:
        sys.exit(f"error: {source} is not the 2015 Inception, whose classifier has 1008 classes")
    save_file(
        {name: value.float().contiguous() for name, value in state.items() if value.is_floating_point()}, args.out
    )
    print(f"refine eval REAL SET --features inception-2015 --weights {args.out}")


if __name__ == "__main__":
    main()
