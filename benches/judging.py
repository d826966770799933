"""The independent judge's figures for sets of images, with features kept between runs."""

import hashlib
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from common import DATA, ROOT, refine

sys.path.append(str(DATA / "peer"))
import judge
import samples

KEPT = ROOT / "target/bench/features"
PARTS = 5

Pixels = NDArray[np.uint8]


def load(path: Path) -> Pixels:
    pixels: Pixels = samples.load(path)[0]
    return pixels


def features(pixels: Pixels) -> torch.Tensor:
    """`refine stats` gives the judge's features (see eval_agreement.py) in less time."""
    path = KEPT / f"{hashlib.sha256(pixels.tobytes()).hexdigest()[:16]}.npz"
    if not path.exists():
        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            np.save(file.name, pixels)
            refine("stats", file.name, "--out", path)
    return torch.from_numpy(np.load(path)["features"]).double()


def pytorch_features(net: torch.nn.Module, pixels: Pixels) -> torch.Tensor:
    return judge.embed(net, pixels, 299)


def kid(pixels: Pixels, real: Pixels) -> float:
    return float(judge.kid(features(pixels), features(real)))


@dataclass
class Verdict:
    fid: float
    precision: float
    recall: float
    # The FID of each of five disjoint sets of the seeds.
    parts: NDArray[np.float64]

    @staticmethod
    def of(pixels: Pixels, real: Pixels) -> "Verdict":
        made, true = features(pixels), features(real)
        parts = np.array([judge.fid(part, true) for part in made.tensor_split(PARTS)])
        return Verdict(judge.fid(made, true), judge.covered(made, true), judge.covered(true, made), parts)

    def noise(self, unrefined: "Verdict") -> float:
        """The standard error of the gain, from its spread over the parts."""
        return float((unrefined.parts - self.parts).std(ddof=1) / np.sqrt(PARTS))
