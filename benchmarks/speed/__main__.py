"""Time skmlp beside its peers, and print each figure beside its target.

Contenders do equal work and take turns, round after round. A time is the median over the rounds,
a ratio the median of the rounds' ratios, with their range in brackets. "Skill" is the share of a
constant guess's held-out error that a model removes. The exit status is 1 if a model did not learn.

SKMLP_INSTRUCTION_SET picks the vector width.
"""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks.speed import machine
from benchmarks.speed.suites import SUITES
from benchmarks.speed.timing import Settings


def parse_arguments() -> argparse.Namespace:
    """The command line."""
    listing = [f"  {name:10}{suite.__doc__.splitlines()[0]}" for name, suite in SUITES.items()]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.speed",
        description=__doc__,
        epilog="\n".join(["suites:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="+", choices=[*SUITES, "all"], metavar="suite", help='see below, or "all"')
    add("--engine", default="native", help="native (default), numpy, torch, cuda or cuda:1")
    add("--rounds", type=int, default=3, help="turns for each contender; short timings take more")
    add("--scale", type=float, default=1.0, help="a factor on the epochs, or on the rows")
    add("--only", default="", metavar="TEXT", help="run only the cases whose name has this text")
    add("--data", type=Path, metavar="FOLDER", help="the everyday tables, for two of the suites")
    add("--json", type=Path, metavar="FILE", help="also write the results there")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.scale <= 0:
        parser.error("--rounds and --scale must be positive")
    return arguments


def main() -> int:
    """Run the chosen suites."""
    arguments = parse_arguments()
    settings = Settings(
        arguments.engine, arguments.rounds, arguments.scale, arguments.only, arguments.data
    )
    hardware = machine.describe(settings.engine)
    for name, value in hardware.items():
        print(f"{name}: {value}")
    report = {"hardware": hardware, "settings": asdict(settings), "results": []}
    for name in SUITES if "all" in arguments.suites else arguments.suites:
        print(f"\n== {name}: {SUITES[name].__doc__.splitlines()[0]}")
        case = None
        for result in SUITES[name](settings):
            if result.case != case:
                print(case := result.case)
            print(f"  {result}", flush=True)
            report["results"].append({"suite": name, **asdict(result), "met": result.met})
        if arguments.json:
            arguments.json.write_text(json.dumps(report, indent=1, default=str) + "\n")
    return 0 if all(result["learned"] for result in report["results"]) else 1


if __name__ == "__main__":
    sys.exit(main())
