"""The default beside the tuned published methods on each image pair, under the independent judge.

Each published method gets the best of five step sizes or more, on other seeds and real images than those of the final
figures. Name pairs as arguments to run only those. Samples and features are kept in target/bench, so a run resumes;
delete its folder `samples` after a change to the program.
"""

import hashlib
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from common import CIFAR, COLLAPSED, PAIRS, RESIDUAL, ROOT, STYLE, Pair, Word, header, refine, row
from judging import Pixels, Verdict, kid, load

KEPT = ROOT / "target/bench/samples"
FINAL_SEEDS, TUNING_SEEDS = "300000-302047", "200000-200255"
# Of the held-out real images, the first tune the published methods and the last judge.
TUNING_IMAGES, COLOUR_IMAGES, GREY_IMAGES = 500, 4500, 2000
LADDER = [1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0]
FIRST_RUNGS = {"paper": range(3, 8), "dgflow": range(1, 6)}


def samples(pair: Pair, seeds: str, *options: Word) -> Pixels:
    words = [*pair.options, "--seeds", seeds, *options]
    out = KEPT / hashlib.sha256(repr([str(word) for word in words]).encode()).hexdigest()[:16]
    if not (out / "report.json").exists():
        refine(*words, "--out", out, "--overwrite", "--no-cache")
    return load(out)


def tuned(pair: Pair, method: str, real: Pixels) -> list[Word]:
    """The options of a method at its best step size. The ladder is climbed further while its top rung is the best.

    KID decides, since on so few seeds FID is mostly bias, and favours the steps that change nothing.
    """

    def options(rung: int) -> list[Word]:
        toward: list[Word] = ["--real", pair.train] if method == "paper" else []
        return ["--method", method, "--step-size", LADDER[rung], *toward]

    kids = {rung: kid(samples(pair, TUNING_SEEDS, *options(rung)), real) for rung in FIRST_RUNGS[method]}
    while (best := min(kids, key=lambda rung: kids[rung])) == max(kids) and best + 1 < len(LADDER):
        kids[best + 1] = kid(samples(pair, TUNING_SEEDS, *options(best + 1)), real)
    print(pair.name, method, json.dumps({LADDER[rung]: round(kids[rung], 4) for rung in kids}), file=sys.stderr)
    return options(best)


def with_random_discriminator(pair: Pair) -> Pair:
    """Each weight is drawn anew, with the deviation that it had."""
    folder, model, random = KEPT / f"{pair.name}-random", onnx.load(pair.folder / "d.onnx"), np.random.default_rng(0)
    for tensor in model.graph.initializer:
        if (weight := numpy_helper.to_array(tensor)).dtype == np.float32 and weight.ndim > 1:
            drawn = random.normal(0, weight.std(), weight.shape).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(drawn, tensor.name))
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "d.onnx")
    shutil.copyfile(pair.folder / "g.onnx", folder / "g.onnx")
    return Pair(folder, pair.train, pair.test)


def ten_real_images(pair: Pair) -> Path:
    path = KEPT / f"{pair.name}-ten.npy"
    np.save(path, load(pair.train)[:10])
    return path


def judging_images(pair: Pair) -> Pixels:
    held_out = load(pair.test)
    return held_out[-(COLOUR_IMAGES if held_out.shape[-1] == 3 else GREY_IMAGES) :]


def measure(pair: Pair) -> None:
    held_out, real = load(pair.test), judging_images(pair)
    unrefined = Verdict.of(samples(pair, FINAL_SEEDS, "--steps", 0), real)
    row(pair.name, "unrefined", f"{unrefined.fid:.1f}", "", f"{unrefined.precision:.3f}", f"{unrefined.recall:.3f}")

    def report(name: str, models: Pair, *options: Word) -> None:
        verdict = Verdict.of(samples(models, FINAL_SEEDS, *options), real)
        gain = f"{unrefined.fid - verdict.fid:.1f} ± {verdict.noise(unrefined):.1f}"
        row("", name, f"{verdict.fid:.1f}", gain, f"{verdict.precision:.3f}", f"{verdict.recall:.3f}")

    report("default, with `--real`", pair, "--real", pair.train)
    report("default, without", pair)
    for method in FIRST_RUNGS:
        options = tuned(pair, method, held_out[:TUNING_IMAGES])
        report(f"`{method}` at {options[3]}", pair, *options)
    report("10 real images", pair, "--real", ten_real_images(pair))
    report("random discriminator, with `--real`", with_random_discriminator(pair), "--real", pair.train)
    report("random discriminator, without", with_random_discriminator(pair))
    if pair == CIFAR:
        report("`--effort high`", pair, "--real", pair.train, "--effort", "high")


def main() -> None:
    header("Pair", "Samples", "FID", "Gain", "Precision", "Recall")
    pairs = {pair.name: pair for pair in [*PAIRS, STYLE, COLLAPSED, RESIDUAL]}
    for name in sys.argv[1:] or pairs:
        measure(pairs[name])


if __name__ == "__main__":
    main()
