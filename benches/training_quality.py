"""What `refine train` gains, under the independent judge. Name parts as arguments to run only those.

`kernel` fine-tunes each shared pair's discriminator. `paper` trains the paper's model on the images that FASHION_TRAIN
names, or else on the shared 5,000. `energy` trains a kernel energy model on MNIST. Models are kept in
target/bench/trained, so a run resumes.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import onnx
import onnxruntime

from common import PAIRS, ROOT, Pair, Word, header, refine, row
from judging import Pixels, Verdict, load
from quality import FINAL_SEEDS, judging_images, samples

TRAINED = ROOT / "target/bench/trained"
FASHION, MNIST = PAIRS[1:]


def train(name: str, *options: Word) -> tuple[Path, str]:
    """The folder, and what the run came to. Each model must pass the checker and load in Python's runtime."""
    out = TRAINED / name
    if not (out / "done").exists():
        refine("train", *options, "--out", out)
        (out / "done").touch()
    for model in out.glob("*.onnx"):
        onnx.checker.check_model(model, full_check=True)
        onnxruntime.InferenceSession(model)
    report = json.loads((out / "training.json").read_text())
    return out, f"step {report['kept_step']} of {report['steps']}, {report['seconds']:.0f} s"


def cells(pixels: Pixels, real: Pixels, before: Verdict | None = None) -> tuple[Verdict, str]:
    verdict = Verdict.of(pixels, real)
    return verdict, f"{verdict.fid:.1f}" + (f" ± {verdict.noise(before):.1f}" if before else "")


def kernel() -> None:
    header("Pair", "Unrefined", "+ morphing", "+ regularizer", "Kept")
    for pair, options in [*((pair, []) for pair in PAIRS), (MNIST, ["--loss", "wgan-gp"])]:
        name, real = " ".join([pair.name, *options]), judging_images(pair)
        folder, kept = train(name.replace(" ", "_"), *pair.options, "--real", pair.train, *options)
        shutil.copyfile(pair.folder / "g.onnx", folder / "g.onnx")
        unrefined, first = cells(samples(pair, FINAL_SEEDS, "--steps", 0), real)
        morphed, second = cells(samples(pair, FINAL_SEEDS, "--real", pair.train), real, unrefined)
        _, third = cells(samples(Pair(folder, pair.train, pair.test), FINAL_SEEDS, "--real", pair.train), real, morphed)
        row(name, first, second, third, kept)


def paper() -> None:
    data, real = Path(os.environ.get("FASHION_TRAIN", FASHION.train)), judging_images(FASHION)
    folder, kept = train("paper", "--real", data, "--recipe", "paper", "--width", 16, "--rate", 0.0005, "--steps", 4000)
    header("Model", "Unrefined", "+ morphing", "Trained")
    unrefined, first = cells(samples(Pair(folder, data, FASHION.test), FINAL_SEEDS, "--steps", 0), real)
    _, second = cells(samples(Pair(folder, data, FASHION.test), FINAL_SEEDS, "--real", data), real, unrefined)
    row("paper", first, second, kept)


def energy() -> None:
    folder, kept = train(
        "energy", "--real", MNIST.train, "--recipe", "energy", "--width", 8, "--rate", 0.0005, "--steps", 600
    )
    header("Model", "From noise", "After the flow", "Trained")
    figures = []
    for name, steps in [("noise", ["--steps", "0"]), ("flown", [])]:
        model: list[Word] = ["--disc", folder / "d.onnx", "--real", MNIST.train, "--seeds", "0-499", *steps]
        refine(*model, "--out", folder / name, "--overwrite")
        figures.append(cells(load(folder / name), judging_images(MNIST))[1])
    row("energy", *figures, kept)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["kernel", "paper", "energy"]:
        {"kernel": kernel, "paper": paper, "energy": energy}[part]()
