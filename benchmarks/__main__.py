"""Run the main benchmarks. The baselines are measured in the same run.

Usage: python -m benchmarks DATA [--only NAME]
"""

import argparse
from importlib import import_module

from benchmarks.corpora import add_data_argument

BENCHMARK_NAMES = [
    "accuracy",
    "verdicts",
    "builtin",
    "verification",
    "mixture",
    "speed",
    "size",
    "web",
]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add_data_argument(parser)
    parser.add_argument(
        "--only", action="append", choices=BENCHMARK_NAMES, help="run one benchmark; repeatable"
    )
    arguments = parser.parse_args()
    for name in arguments.only or BENCHMARK_NAMES:
        import_module(f"benchmarks.{name}").run_benchmark(arguments.data)


if __name__ == "__main__":
    main()
