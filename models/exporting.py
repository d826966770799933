"""What the exporters share: tracing, metadata, the check against PyTorch, and writing all files or none."""

import argparse
import contextlib
import json
import logging
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn

OPSET, IR_VERSION = 18, 10
METADATA_VERSION = 1
# Relative to the largest value. For a picture from -1 to 1 it is a quarter of a level.
TOLERANCE = 2e-3


def parse(parser: argparse.ArgumentParser, names: list[str]) -> argparse.Namespace:
    """Adds --out and --overwrite for the files of these names, and refuses now to replace one unasked."""
    parser.add_argument("--out", type=Path, required=True, help=f"the folder for {', '.join(names)}")
    parser.add_argument("--overwrite", action="store_true", help="replace them if they exist")
    args = parser.parse_args()
    for name in names:
        if (args.out / name).exists() and not args.overwrite:
            sys.exit(f"{args.out / name} exists; pass --overwrite to replace it")
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    return args


@contextlib.contextmanager
def drafting(out: Path) -> Iterator[Path]:
    """A folder whose files move to `out` once all have been written and checked."""
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out) as draft:
        yield Path(draft)
        for file in Path(draft).iterdir():
            file.replace(out / file.name)


def export(
    module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], any_batch: bool, optimize: bool = False
) -> onnx.ModelProto:
    """Only the first output stays one."""
    # The exporter prints the modules, and a conditional discriminator from StyleGAN3's code fails to describe itself.
    for layer in module.modules():
        layer.extra_repr = str
    batch = torch.export.Dim.DYNAMIC
    program = torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=outputs,
        dynamic_shapes=[{0: batch}] * len(inputs) if any_batch else None,
        opset_version=OPSET,
        dynamo=True,
        optimize=optimize,
        verbose=False,
    )
    model: onnx.ModelProto = program.model_proto
    del model.graph.output[1:]
    model.ir_version = IR_VERSION
    # These hold stack traces, with the paths of this machine.
    for node in model.graph.node:
        del node.metadata_props[:]
    return model


def save(model: onnx.ModelProto, path: Path, facts: dict[str, Any]) -> None:
    onnx.helper.set_model_props(model, {"refine": json.dumps({"version": METADATA_VERSION, **facts})})
    onnx.save(model, path)


def check(path: Path, inputs: dict[str, Tensor], expected: Tensor) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    (actual,) = session.run(None, {name: value.numpy() for name, value in inputs.items()})
    error = np.abs(actual - expected.numpy()).max() / max(1.0, float(expected.abs().max()))
    print(f"{path.name} differs from PyTorch by {error:.1e}")
    if not error <= TOLERANCE:
        sys.exit(f"that is over the limit of {TOLERANCE}, so nothing was written")
