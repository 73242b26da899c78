"""What importing and detecting cost, and how often alerts and `gate --run` are wrong in use.

    python benchmarks/histories.py scale
    python benchmarks/histories.py speed|replay|gate FILE

FILE has a JSON object on each line, with `values`, and `kind` "none" for a series of real results
that holds no known change. `speed` needs apache-otava. `scale` makes up its data.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from datetime import date, timedelta
from pathlib import Path
from types import SimpleNamespace

os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np

from benchfleet.orchestrator.analysis.changes.find import find_changes
from benchfleet.orchestrator.analysis.intervals import Verdict
from benchfleet.orchestrator.history.run_gate import judge_against

BENCHFLEET = str(Path(sys.executable).with_name("benchfleet"))
POINTS, CASES = 100, 100


def cost(*arguments):
    start = time.monotonic()
    process = subprocess.Popen(
        [BENCHFLEET, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.monotonic() - start:.1f} s and {usage.ru_maxrss / 1024:.0f} MiB"


def scale():
    random, days = (
        np.random.default_rng(0),
        [date(2026, 1, 1) + timedelta(it) for it in range(POINTS)],
    )
    for count in (1200, 12000):
        with tempfile.TemporaryDirectory() as folder:
            path, db = f"{folder}/made-up.csv", f"sqlite:///{folder}/x.db"
            with Path(path).open("w") as file:
                print("case,value,unit,time,revision,node", file=file)
                for series in range(count):
                    values = np.exp(0.01 * random.standard_t(3, POINTS))
                    values[random.integers(POINTS) :] *= 1.1 if series % 10 == 0 else 1
                    for at, value in enumerate(values):
                        print(
                            f"case{series // 10},{value:.5g},s,{days[at]},r{at},n{series % 10}",
                            file=file,
                        )
            imported, detected = cost("import", path, "--db", db), cost("detect", "--db", db)
            print(
                f"{count * POINTS} results: import, with its detection, {imported}; detect "
                f"{detected}"
            )


def speed(series):
    from otava.analysis import compute_change_points

    arrays = [one["values"] for one in series[::4]]
    peers = {
        "benchfleet": lambda it: find_changes(np.array(it)),
        "Apache Otava": compute_change_points,
    }
    seconds = Counter()
    for values in arrays:
        for name, find in peers.items():
            start = time.perf_counter()
            find(values)
            seconds[name] += time.perf_counter() - start
    for name, total in seconds.items():
        print(f"{name}: {total / len(arrays) * 1e3:.2f} ms a series, over {len(arrays)}")


def replay(series):
    """An alert counts once, however it moves, and even if it is withdrawn later."""
    quiet, alerts = [np.array(one["values"]) for one in series if one["kind"] == "none"], Counter()
    for values in quiet:
        raised = []
        for end in range(1, len(values) + 1):
            for change in find_changes(values[:end]):
                near = (
                    it.earliest - 5 <= change.latest and change.earliest <= it.latest + 5
                    for it in raised
                    if it.size * change.size > 0
                )
                if not any(near):
                    raised.append(change)
                    alerts["regression" if change.size > 0 else "improvement"] += 1
    points = sum(map(len, quiet))
    for kind, count in alerts.items():
        print(
            f"false {kind} alerts: {count} in {points} points, {1000 * count / points:.2f} "
            "per 1,000"
        )


def gate(series):
    """A run is one point of each of 100 series, judged against the 30 or more before it."""
    quiet = [one["values"] for one in series if one["kind"] == "none"]

    def regressed(values, at, factor):
        result = SimpleNamespace(
            case="", suite="", node="", better="lower", value=values[at] * factor
        )
        return judge_against(values[:at], [result], 0.02, CASES).verdict == Verdict.REGRESSED

    alarms = np.array([[regressed(one, at, 1) for at in range(30, POINTS)] for one in quiet])
    random = np.random.default_rng(0)
    runs = [
        alarms[random.choice(len(quiet), CASES, replace=False), at].any()
        for at in random.integers(POINTS - 30, size=10000)
    ]
    print(
        f"false alarms: {alarms.sum()} of {alarms.size} results; {np.mean(runs):.1%} of "
        "unchanged runs"
    )
    for slowdown in (0.1, 0.25, 1.0):
        caught = [regressed(one, at, 1 + slowdown) for one in quiet for at in range(30, POINTS, 10)]
        print(f"{slowdown:.0%} slowdowns caught: {np.mean(caught):.0%}")


def main():
    if sys.argv[1:] == ["scale"]:
        return scale()
    if len(sys.argv) != 3 or sys.argv[1] not in ("speed", "replay", "gate"):
        sys.exit(__doc__)
    return globals()[sys.argv[1]](
        [json.loads(it) for it in Path(sys.argv[2]).read_text().splitlines()]
    )


if __name__ == "__main__":
    main()
