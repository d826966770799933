"""Sets `refine eval` beside the tools that it follows, and fails if any relative difference is over its limit."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import prdc
import torch
import transformers
from cleanfid.resize import build_resizer
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from pytorch_fid import fid_score
from pytorch_fid.inception import InceptionV3
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3
from torch_fidelity.metric_fid import fid_features_to_statistics, fid_statistics_to_metric
from torch_fidelity.metric_isc import isc_features_to_metric
from torch_fidelity.metric_kid import kid_features_to_metric

import random_inception
from common import CIFAR, DATA, Word, header, refine, row, run

# What is compared, the two values, and the limit.
Comparison = tuple[str, ArrayLike, ArrayLike, float]
Pixels = NDArray[np.uint8]


def saved(images: Path, *options: Word) -> tuple[NDArray[np.float32], dict[str, float]]:
    out = images.with_suffix(".npz")
    refine("stats", images, "--out", out, "--overwrite", *options)
    with np.load(out) as arrays:
        return arrays["features"], json.loads(arrays["meta"].tobytes())


@torch.no_grad()
def networks(folder: Path) -> Iterator[Comparison]:
    """Features of pictures that are enlarged, reduced, and both at once."""
    weights = random_inception.install(folder / "torch")
    torch.hub.set_dir(folder / "torch/hub")
    random = np.random.default_rng(0)
    pictures = [
        random.integers(0, 256, (*size, 3), np.uint8) for size in [(32, 32), (512, 640), (100, 400), (299, 299)]
    ]
    (folder / "mixed").mkdir()
    for index, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"mixed/{index}.png")

    def each(network: Callable[[Pixels], torch.Tensor]) -> torch.Tensor:
        return torch.cat([network(picture).flatten(1) for picture in pictures])

    def batch(picture: NDArray[np.generic]) -> torch.Tensor:
        return torch.from_numpy(picture).permute(2, 0, 1)[None]

    pytorch_fid, bare = InceptionV3().eval(), InceptionV3(resize_input=False, normalize_input=False).eval()
    source = str(folder / "torch/hub/checkpoints" / random_inception.NAMES[1])
    fidelity = FeatureExtractorInceptionV3("inception", ["2048", "logits_unbiased"], source).eval()
    expected = {
        "pytorch-fid": each(lambda x: pytorch_fid(batch(x) / 255)[0]),
        "torch-fidelity": each(lambda x: fidelity(batch(x))[0]),
        "clean-fid": each(lambda x: bare((batch(build_resizer("clean")(x)) - 128) / 128)[0]),
    }
    for rule, features in expected.items():
        ours, meta = saved(folder / "mixed", "--features", "inception-2015", "--weights", weights, "--resize", rule)
        # The mean is left out, since random weights give every picture much the same features.
        yield f"2015 features as {rule}", ours - ours.mean(0), features - features.mean(0), 1e-3
        if rule == "torch-fidelity":
            score = isc_features_to_metric(each(lambda x: fidelity(batch(x))[1]), splits=1)["inception_score_mean"]
            yield "Inception Score less 1, torch-fidelity", meta["inception_score"] - 1, score - 1, 1e-3

    dino = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]

    def tokens(picture: Pixels) -> torch.Tensor:
        resized = torch.nn.functional.interpolate(batch(picture) / 255, 224, mode="bilinear")
        token: torch.Tensor = dino((resized - mean) / deviation).pooler_output
        return token

    yield "DINOv2 features, Transformers", saved(folder / "mixed", "--features", "dinov2-small")[0], each(tokens), 1e-3


def metrics(folder: Path) -> Iterator[Comparison]:
    """2,048 generated CIFAR-10 images against 5,000 real ones."""
    generated, real, fake = folder / "generated", folder / "real.npz", folder / "fake.npz"
    refine(*CIFAR.options, "--steps", 0, "--seeds", "0-2047", "--out", generated)
    refine("stats", CIFAR.test, "--out", real)
    refine("stats", generated, "--out", fake)
    ours = refine("eval", real, fake, "--json").json()
    judge = run(sys.executable, DATA / "peer/judge.py", CIFAR.test, generated).json()
    yield "FID, the independent judge", ours["fid"], judge["fid"], 1e-3
    yield "KID, the independent judge", ours["kid"], judge["kid"], 1e-3

    a, b = (torch.from_numpy(np.load(path)["features"]).double() for path in (real, fake))
    for name, value in prdc.compute_prdc(a.numpy(), b.numpy(), 5).items():
        if name in ("density", "coverage"):
            yield f"{name}, prdc", ours[name], value, 1e-6
    for name, value in prdc.compute_prdc(a.numpy(), b.numpy(), 3).items():
        if name in ("precision", "recall"):
            yield f"{name}, prdc", ours[name], value, 1e-6
    statistics = [fid_features_to_statistics(features) for features in (a, b)]
    yield (
        "FID, torch-fidelity",
        ours["fid"],
        fid_statistics_to_metric(*statistics, False)["frechet_inception_distance"],
        1e-6,
    )
    yield (
        "FID, pytorch-fid on our files",
        ours["fid"],
        fid_score.calculate_fid_given_paths([str(real), str(fake)], 1, "cpu", 2048),
        1e-6,
    )
    np.savez_compressed(folder / "theirs.npz", **statistics[0])
    theirs = refine("eval", folder / "theirs.npz", fake, "--features", "inception-torchvision", "--json").json()
    yield "FID, ours on torch-fidelity's file", theirs["fid"], ours["fid"], 1e-6

    # torch-fidelity's KID takes sets of one size.
    np.savez(folder / "part.npz", meta=np.load(real)["meta"], features=a[: len(b)].float())
    kid = kid_features_to_metric(a[: len(b)], b, kid_subsets=1, kid_subset_size=len(b), verbose=False)
    yield (
        "KID, torch-fidelity",
        refine("eval", folder / "part.npz", fake, "--json").json()["kid"],
        kid["kernel_inception_distance_mean"],
        1e-6,
    )


def main() -> None:
    header("Compared", "Relative difference", "Limit")
    failed = False
    with tempfile.TemporaryDirectory() as name:
        for part in (networks, metrics):
            for title, ours, theirs, limit in part(Path(name)):
                difference = float(np.linalg.norm(np.asarray(ours) - np.asarray(theirs)) / np.linalg.norm(theirs))
                row(title, f"{difference:.1e}", limit)
                failed |= not difference <= limit
    sys.exit(failed)


if __name__ == "__main__":
    main()
