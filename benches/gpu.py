"""All the GPU's checks and benchmarks, on the built-in pair. It ends with status 1 if a check fails.

Each stage is skipped once its time is gone, so that the whole takes under eight minutes. Build the programs first.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from common import REFINE, ROOT, Pair, Word, header, row
from judging import load
from passes import Peer, compare

DEMO = Pair(ROOT / "models/demo", ROOT / "models/demo/reference.npz", ROOT / "models/demo/reference.npz")
LAST_START, LONGEST_RUN = 330, 120


@dataclass
class Checks:
    device: str
    folder: Path
    seeds: int

    def refine(self, device: str, *options: Word, profile: Path | None = None) -> tuple[Path, str]:
        """The output folder and the log. Any other status than 0, as from a crash at exit, raises an error."""
        out = Path(tempfile.mkdtemp(dir=self.folder))
        words = [REFINE, *DEMO.options, "--real", DEMO.train, "--device", device, "--out", out, "--no-cache", *options]
        prefix = ["env", f"REFINE_PROFILE={profile}"] if profile else []
        done = subprocess.run(
            [*prefix, *map(str, words)], capture_output=True, text=True, timeout=LONGEST_RUN, check=False
        )
        if done.returncode != 0:
            raise RuntimeError(f"status {done.returncode}: {done.stderr[-300:]}")
        return out, done.stderr

    def images(self) -> tuple[bool, str]:
        ours, cpu = (load(self.refine(device, "--steps", 0, "--seeds", "0-2047")[0]) for device in (self.device, "cpu"))
        levels = int(np.abs(ours.astype(int) - cpu).max())
        return levels <= 1, f"at most {levels} levels from the CPU's"

    def steps(self) -> tuple[bool, str]:
        """Many blocks and steps, so that a buffer that is not refreshed shows."""
        options: list[Word] = ["--method", "paper", "--steps", 3, "--step-size", 0.03, "--noise", 0, "--seeds", "0-255"]
        outs = (self.refine(device, *options, "--precision", "exact")[0] for device in (self.device, "cpu"))
        ours, cpu = (np.load(out / "latents.npz") for out in outs)
        errors = np.linalg.norm(ours["z"] - cpu["z"], axis=1) / np.linalg.norm(cpu["z"] - cpu["z0"], axis=1)
        error = float(np.quantile(errors, 0.9))
        return error < 0.02, f"nine in ten within {error:.2%} of the distance moved"

    def placement(self) -> tuple[bool, str]:
        profile = Path(tempfile.mkdtemp(dir=self.folder))
        _, log = self.refine(self.device, profile=profile)
        events = [event for path in profile.glob("*.json") for event in json.loads(path.read_text())]
        providers = {event["args"]["provider"] for event in events if "provider" in event.get("args", {})}
        is_captured = "not captured" not in log
        passed = is_captured and bool(providers) and "CPUExecutionProvider" not in providers
        return passed, f"{sorted(providers)}, {'nothing fell back' if is_captured else 'not captured'}"

    def job(self) -> tuple[bool, str]:
        start = time.perf_counter()
        out, _ = self.refine(self.device, "--seeds", f"1-{self.seeds}")
        elapsed, report = time.perf_counter() - start, json.loads((out / "report.json").read_text())
        passed = report["method"] == "morph" and not report["failed_seeds"]
        return passed, f"{self.seeds} images in {elapsed:.1f} s, in {report['precision']} precision"

    def one_pass(self) -> tuple[bool, str]:
        batch, place = min(512, self.seeds), "cpu" if self.device == "cpu" else "cuda"
        precision = "half" if self.device == "tensorrt" else "full"
        times = compare(
            Peer(DEMO, batch, place), DEMO, min(8 * batch, self.seeds), [precision], "--device", self.device
        )
        forms = ("eager", "bf16", "compiled", precision)
        return True, f"ms for {batch}: " + ", ".join(f"{form} {1000 * batch * times[form]:.2f}" for form in forms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "devices", nargs="*", default=["cuda", "tensorrt"], help="cpu tries the script, and fails placement"
    )
    parser.add_argument("--seeds", type=int, default=50000)
    args, start, failures = parser.parse_args(), time.perf_counter(), 0
    header("Device", "Stage", "Result", "Finding")
    with tempfile.TemporaryDirectory() as folder:
        for device in args.devices:
            checks = Checks(device, Path(folder), args.seeds)
            stages: list[Callable[[], tuple[bool, str]]] = [
                checks.images,
                checks.steps,
                checks.placement,
                checks.job,
                checks.one_pass,
            ]
            for stage in stages:
                try:
                    passed, finding = stage() if time.perf_counter() - start < LAST_START else (False, "out of time")
                except (RuntimeError, subprocess.TimeoutExpired) as error:
                    passed, finding = False, " ".join(str(error).split())
                row(device, stage.__name__, "done" if passed else "FAILED", finding)
                failures += not passed
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
