"""Fills a folder with the first inputs of each fuzz target, from the project's own fixtures."""

import sys
import zipfile
from pathlib import Path

FIXTURES = Path(__file__).parent.parent / "fixtures"
SEPARATOR = b"\n=====\n"
MAX_BYTES = 40_000
SEED_FILES = ["0-63,85", "rank,seed\n1,7\n2,9", '"seed";"x"\r\n"1 - 3";y', "seed0001.png\n[2.0, 8.5e+01] # note"]


def unpacked(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(name.encode() + SEPARATOR + archive.read(name) + SEPARATOR for name in archive.namelist())


stored = [path for path in FIXTURES.glob("stored/**/*") if path.is_file()]
models = [path.read_bytes() for path in FIXTURES.glob("**/*.onnx")]
images = b"".join(
    b"%d/a.png" % n + SEPARATOR + p.read_bytes() + SEPARATOR for n, p in enumerate(FIXTURES.glob("**/*.png"))
)
inputs = {
    "seeds": [text.encode() for text in SEED_FILES] + [path.read_bytes() for path in stored if path.suffix == ".txt"],
    "model": models,
    "generator": models,
    "stored": [path.read_bytes() for path in stored]
    + [unpacked(path) for path in stored if path.suffix == ".npz"]
    + [
        b'recipe = "gan"\nsteps = 5\nfreeze = ["g/*"]',
        b"dataset.json" + SEPARATOR + b'{"labels": null}' + SEPARATOR + images,
    ],
}
for target, contents in inputs.items():
    folder = Path(sys.argv[1], target)
    folder.mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(contents):
        if len(content) <= MAX_BYTES:
            (folder / str(number)).write_bytes(content)
