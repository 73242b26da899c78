"""Run the quick profile several times, and say how well the runs agree.

    python benchmarks/repeatability.py [--runs 6]

The first run has an empty compile cache. Each run goes under a node name of its own, so that
`compare nodes` sets this machine against itself. Run nothing else meanwhile.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import combinations, pairwise, permutations
from pathlib import Path
from statistics import fmean, median

BENCHFLEET = Path(sys.executable).with_name("benchfleet")


def benchfleet(*arguments):
    done = subprocess.run([BENCHFLEET, *arguments], capture_output=True, text=True)
    if not done.stdout:
        sys.exit(done.stderr)
    return done.stdout


def measure(node):
    start = time.monotonic()
    rows = json.loads(benchfleet("run", "--built-in", "--node", node, "--format", "json"))
    rounds = sorted(row["rounds"] for row in rows)
    print(f"{node}: {time.monotonic() - start:.0f} s, {rounds[0]} to {rounds[-1]} rounds a case")
    return {row["case"]: row for row in rows if row["status"] == "ok"}


def differences(first, second):
    return [abs(second[case]["value"] / row["value"] - 1) for case, row in first.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=6)
    nodes = [f"run-{number}" for number in range(1, parser.parse_args().runs + 1)]
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(BENCHFLEET_HOME=home, BENCHFLEET_DB="", BENCHFLEET_URL="")
        runs = [measure(node) for node in nodes]
        verdicts = [benchfleet("compare", "nodes", *pair) for pair in combinations(nodes, 2)]
    medians = [median(differences(*pair)) for pair in pairwise(runs)]
    print(
        "median difference from one run to the next:",
        *(f"{difference:.1%}" for difference in medians),
    )
    print(f"worst difference: {max(max(differences(*pair)) for pair in pairwise(runs)):.0%}")
    inside = [
        row["low"] <= second[case]["value"] <= row["high"]
        for first, second in permutations(runs, 2)
        for case, row in first.items()
    ]
    print(f"within another run's interval: {fmean(inside):.1%} of {len(inside)}")
    widths = [row["high"] / row["value"] - 1 for run in runs for row in run.values()]
    print(f"median interval: ±{median(widths):.1%}")
    alike = sum("no clear difference" in verdict for verdict in verdicts)
    print(f'"no clear difference": {alike} of {len(verdicts)} pairs')


if __name__ == "__main__":
    main()
