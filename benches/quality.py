"""What the default does to each image pair, with and without real samples, judged on held-out real images."""

import json
import tempfile
from pathlib import Path

import numpy as np

from common import CIFAR, PAIRS, Word, header, refine, row

# Seeds and real images. The grey pairs get fewer, to save time.
COLOUR, GREY = (2048, 5000), (1024, 2000)


def main() -> None:
    header("Pair", "Samples", "First step", "FID", "Standard error", "KID", "Precision", "Recall")
    for pair in PAIRS:
        count, judged = COLOUR if pair == CIFAR else GREY
        methods: dict[str, list[Word]] = {
            "unrefined": ["--steps", 0],
            "without `--real`": [],
            "with `--real`": ["--real", pair.train],
        }
        with tempfile.TemporaryDirectory() as name:
            real = pair.test if pair == CIFAR else Path(name, "real.npy")
            if pair != CIFAR:
                np.save(real, np.load(pair.test)["images"][:judged])
            for index, (method, options) in enumerate(methods.items()):
                out = Path(name, str(index))
                refine(*pair.options, *options, "--seeds", f"0-{count - 1}", "--out", out)
                steps = json.loads((out / "report.json").read_text())["step_sizes"]
                result = refine("eval", real, out, "--json").json()
                figures = [result[key] for key in ("fid", "fid_standard_error", "kid", "precision", "recall")]
                row(pair.name, method, steps[0] if steps else "", *figures)


if __name__ == "__main__":
    main()
