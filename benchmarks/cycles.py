"""How much steadier cycles are than seconds.

    python benchmarks/cycles.py repeat [--count 6]
    python benchmarks/cycles.py steps REPOSITORY [PATTERN...] [--count 40]

`repeat` runs the built-in cases that the core bounds, and compares each run with the next. `steps`
measures one commit again and again. Into each history it then puts steps of many sizes, and finds
the smallest that detection sees at four in five of the places.
"""

import argparse
import os
import sys
import tempfile
from collections import defaultdict
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from statistics import median, quantiles

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from benchfleet.orchestrator.analysis.cycles import Clock, changes_beside
from benchfleet.orchestrator.model.results import Point
from support.commands import as_json

GROUPS = {
    "peaks": ["matmul/peak/*/threads=1"],
    "gemm up to 256³": [f"matmul/gemm/*/{side}x{side}x{side}/threads=1" for side in (64, 128, 256)],
    "data in L1": [
        *(f"bandwidth/{op}/16KiB" for op in ("read", "write", "copy", "triad", "latency")),
        "unary/*/3840/threads=1",
    ],
}
STEPS = [0.001 * 1.25**power for power in range(30)]


def repeat(options):
    patterns = [pattern for group in GROUPS.values() for pattern in group]
    runs = [
        as_json("run", *patterns, "--time-limit=0s", "--built-in") for _ in range(options.count)
    ]
    for name, group in GROUPS.items():
        cases = {row["case"] for row in as_json("cases", *group)}
        differences = defaultdict(list)
        for old, new in (pair for two in pairwise(runs) for pair in zip(*two, strict=True)):
            if old["case"] in cases and old["value"]:
                for field in ("value", "estimated_cycles"):
                    differences[field].append((abs(new[field] / old[field] - 1), old["case"]))
                if old["limit"] and new["limit"]:
                    points = abs(new["limit"]["share"] - old["limit"]["share"])
                    differences["of limit"].append((points, old["case"]))
        for field, found in differences.items():
            sizes, (worst, case) = [size for size, _ in found], max(found)
            print(
                f"{name}, {len(cases)} cases, {field}: median {median(sizes):.2%},",
                f"nine in ten {quantiles(sizes, n=10)[-1]:.2%}, worst {worst:.2%} ({case})",
            )


def steps(options):
    histories = defaultdict(list)
    for run in range(options.count):
        for row in as_json("run", *options.patterns, "--time-limit=0s", cwd=options.repository):
            if row["value"]:
                when = datetime.fromisoformat(row["measured_at"])
                unknown = [None] * 5
                point = Point(
                    0, run, run, row["value"], *unknown, when, when, row["estimated_cycles"]
                )
                histories[row["case"]].append(point)
    of_runs = zip(*histories.values(), strict=True)
    clocks = [
        run[0]._replace(value=median(one.cycles / one.value for one in run)) for run in of_runs
    ]
    found = []
    for case, points in histories.items():
        seconds = _smallest([point._replace(cycles=None) for point in points], Clock())
        found.append((seconds, cycles := _smallest(points, Clock.of(clocks))))
        print(f"{case}: {seconds:.1%} in seconds, {cycles:.1%} with cycles")
    seconds, cycles = map(median, zip(*found, strict=True))
    ratio = median(cycles / seconds for seconds, cycles in found)
    print(f"medians: {seconds:.1%} in seconds, {cycles:.1%} with cycles; the ratio {ratio:.2f}")


def _smallest(points, clock):
    places = range(len(points) // 4, len(points) * 3 // 4)

    def is_seen(size, place):
        after = [
            point._replace(
                value=point.value * (1 + size), cycles=point.cycles and point.cycles * (1 + size)
            )
            for point in points[place:]
        ]
        changes = changes_beside(clock, [*points[:place], *after])
        return any(step.size > 0 and abs(step.index - place) <= 3 for step, _ in changes)

    seen = (
        size for size in STEPS if sum(is_seen(size, place) for place in places) >= 0.8 * len(places)
    )
    return next(seen, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    for series, count in ((repeat, 6), (steps, 40)):
        (command := commands.add_parser(series.__name__)).set_defaults(series=series)
        command.add_argument("--count", type=int, default=count)
    command.add_argument("repository", type=Path)
    command.add_argument("patterns", nargs="*")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BENCHFLEET_DB"] = f"sqlite:///{folder}/lab.db"
        given.series(given)
