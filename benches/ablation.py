"""The paper's Table 5 on cifar10-sngan: FID for each of its five updates after 0 to 40 steps.

All take the step size at which `quality.py` finds KL best. The first argument is the number of seeds.
"""

import sys

from common import CIFAR, header, row
from judging import Verdict
from quality import judging_images, samples

DIVERGENCES, STEPS, STEP_SIZE = ["langevin", "kl", "rkl", "js", "sh"], [10, 20, 30, 40], 0.03
FIRST_SEED = 300_000


def main() -> None:
    count, real = int(sys.argv[1]) if sys.argv[1:] else 2048, judging_images(CIFAR)
    seeds = f"{FIRST_SEED}-{FIRST_SEED + count - 1}"
    header("Steps", *DIVERGENCES)
    row(0, *[f"{Verdict.of(samples(CIFAR, seeds, '--steps', 0), real).fid:.1f}"] * len(DIVERGENCES))
    for steps in STEPS:
        options = ["--real", str(CIFAR.train), "--method", "paper", f"--steps={steps}", f"--step-size={STEP_SIZE}"]
        sets = (samples(CIFAR, seeds, *options, "--precision", "half", "--divergence", name) for name in DIVERGENCES)
        row(steps, *(f"{Verdict.of(pixels, real).fid:.1f}" for pixels in sets))


if __name__ == "__main__":
    main()
