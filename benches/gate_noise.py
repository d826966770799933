"""How the gate behaves on the CIFAR-10 pair, and the memory that 50,000 images take. About 40 minutes on two cores.

One pass over 50,000 images gives the features of 21 disjoint sets of seeds. The first is the baseline for the other
20. Then noise is added to the generator's weights until its FID is about 5% higher.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from common import CIFAR, DATA, header, refine, row

TOTAL, SETS = 50_000, 21
EACH = TOTAL // SETS
HARM = 0.05


def seeds(index: int) -> str:
    return f"{index * EACH}-{(index + 1) * EACH - 1}"


def measure_memory(folder: Path) -> None:
    """The worst case: one set's features are held while the other set is embedded. This also fills the cache."""
    with np.load(folder / "real.npz") as real:
        noise = np.random.default_rng(0).normal(0, 0.1, (TOTAL, 2048)).astype(np.float32)
        np.savez(folder / "large.npz", meta=real["meta"], features=np.resize(real["features"], noise.shape) + noise)
    result = refine("eval", folder / "images", folder / "large.npz")
    header("Images embedded", "Samples in each set", "Seconds", "Peak MB")
    row(TOTAL, TOTAL, result.seconds, round(result.peak_megabytes))


def unchanged(folder: Path) -> None:
    refine("stats", folder / "images", "--out", folder / "all.npz")
    with np.load(folder / "all.npz") as saved:
        # Rows follow the file names, in which seed10000 comes before seed1001.
        order = np.argsort(sorted(range(TOTAL), key=lambda seed: f"seed{seed:04d}.png"))
        meta, features = json.loads(saved["meta"].tobytes()) | {"count": EACH}, saved["features"][order]
    results = []
    for index in range(SETS):
        part = features[index * EACH : (index + 1) * EACH]
        np.savez(folder / "part.npz", meta=np.frombuffer(json.dumps(meta).encode(), np.uint8), features=part)
        options = ["--update-baseline"] if index == 0 else []
        command = ["eval", folder / "real.npz", folder / "part.npz", "--json", "--baseline", folder / "sets.json"]
        result = refine(*map(str, command), *options, statuses=(0, 1))
        results.append(result.json() | {"status": result.status})

    header("Figure", "Mean", "Deviation over the sets", "Mean standard error reported", "Intervals that hold the mean")
    for name in ("fid", "kid"):
        values, bounds = np.array([r[name] for r in results]), np.array([r[f"{name}_interval"] for r in results])
        holding = ((bounds[:, 0] < values.mean()) & (values.mean() < bounds[:, 1])).sum()
        row(name, values.mean(), values.std(ddof=1), np.diff(bounds).mean() / 3.92, f"{holding} of {SETS}")
    fids, tolerance = np.array([r["fid"] for r in results]), np.mean([r["gate"][0]["tolerance"] for r in results[1:]])
    header("Unchanged sets that pass", "Tolerance", "Largest gap between any two sets")
    row(f"{sum(r['status'] == 0 for r in results[1:])} of {SETS - 1}", tolerance, np.ptp(fids))


def perturb(scale: float, out: Path) -> None:
    model, random = onnx.load(DATA / "pairs" / CIFAR.name / "g.onnx"), np.random.default_rng(0)
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.ndim > 1:
            noisy = values + scale * values.std() * random.standard_normal(values.shape, np.float32)
            tensor.CopyFrom(numpy_helper.from_array(noisy.astype(np.float32), tensor.name))
    onnx.save(model, out)


def perturbed(folder: Path) -> None:
    gate = ["eval", str(folder / "real.npz"), "--json", "--baseline", str(folder / "generator.json")]
    baseline = refine(*gate, *CIFAR.options[:2], "--seeds", seeds(0), "--update-baseline").json()["fid"]
    header("Weight noise", "FID rise", "Tolerance", "Exit status")

    def attempt(scale: float) -> float:
        perturb(scale, folder / "g.onnx")
        result = refine(*gate, "--gen", folder / "g.onnx", "--seeds", seeds(0), statuses=(0, 1))
        rise: float = result.json()["fid"] / baseline - 1
        row(scale, f"{rise:+.1%}", f"{result.json()['gate'][0]['tolerance'] / baseline:.1%}", result.status)
        return rise

    scale = 0.2
    for _ in range(5):
        rise = attempt(scale)
        if abs(rise - HARM) < 0.1 * HARM:
            break
        scale *= float(np.clip(HARM / max(rise, 1e-3), 0.25, 4)) ** 0.5


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        refine("stats", CIFAR.test, "--out", folder / "real.npz")
        refine(*CIFAR.options, "--steps", 0, "--seeds", f"0-{TOTAL - 1}", "--out", folder / "images")
        measure_memory(folder)
        unchanged(folder)
        perturbed(folder)


if __name__ == "__main__":
    main()
