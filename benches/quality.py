"""What the default does to each image pair, with and without real samples, judged on held-out real images."""

import argparse

from common import PAIRS, Word, header, refine, row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="0-2047")
    seeds = parser.parse_args().seeds
    header("Pair", "Method", "FID", "Standard error", "Precision", "Recall")
    for pair in PAIRS:
        methods: dict[str, list[Word]] = {
            "unrefined": pair.options[:2],
            "without `--real`": pair.options,
            "with `--real`": [*pair.options, "--real", pair.train],
        }
        for name, options in methods.items():
            result = refine("eval", pair.test, *options, "--seeds", seeds, "--json").json()
            row(pair.name, name, *(result[key] for key in ("fid", "fid_standard_error", "precision", "recall")))


if __name__ == "__main__":
    main()
