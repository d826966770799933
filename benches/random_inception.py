"""Random weights for the 2015 Inception, where pytorch-fid and torch-fidelity look for the real ones."""

import shutil
import sys
from pathlib import Path

import torch
import torchvision

from common import ROOT, run

NAMES = ["pt_inception-2015-12-05-6726825d.pth", "weights-inception-2015-12-05-6726825d.pth"]


def install(torch_home: Path) -> Path:
    """Fills a PyTorch cache, converts from it as a user would, and returns the converted file."""
    torch.manual_seed(0)
    net = torchvision.models.inception_v3(num_classes=1008, aux_logits=False, init_weights=False)
    for layer in net.modules():
        if isinstance(layer, torch.nn.Conv2d):
            # Keeps the signal alive through all the layers.
            torch.nn.init.kaiming_normal_(layer.weight)
        if isinstance(layer, torch.nn.BatchNorm2d):
            for values in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
                assert values is not None
                values.data += 0.05 * torch.randn_like(values)
    folder = torch_home / "hub/checkpoints"
    folder.mkdir(parents=True)
    torch.save(net.state_dict(), folder / NAMES[0])
    shutil.copy(folder / NAMES[0], folder / NAMES[1])
    converted = torch_home / "inception-2015.safetensors"
    run(sys.executable, ROOT / "models/convert_fid_weights.py", converted, TORCH_HOME=torch_home)
    return converted
