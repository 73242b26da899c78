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
from functools import partial
from pathlib import Path
from types import SimpleNamespace

os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np

from benchfleet.agent.metrics import TIME
from benchfleet.orchestrator.analysis.baselines import Baseline, Outliers
from benchfleet.orchestrator.analysis.changes.find import find_changes
from benchfleet.orchestrator.analysis.outcome import conclude
from benchfleet.orchestrator.analysis.unpaired import is_within_noise, judge_against

BENCHFLEET = str(Path(sys.executable).with_name("benchfleet"))
POINTS, THRESHOLD = 100, 0.02


def cost(*arguments):
    start = time.monotonic()
    process = subprocess.Popen(
        [BENCHFLEET, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.monotonic() - start:.1f} s and {usage.ru_maxrss / 1024:.0f} MiB"


def scale():
    random = np.random.default_rng(0)
    days = [date(2026, 1, 1) + timedelta(day) for day in range(POINTS)]
    for count in (1200, 12000):
        with tempfile.TemporaryDirectory() as folder:
            path, db = f"{folder}/made-up.csv", f"sqlite:///{folder}/x.db"
            with Path(path).open("w") as file:
                print("case,value,unit,time,revision,node", file=file)
                for series in range(count):
                    values = np.exp(0.01 * random.standard_t(3, POINTS))
                    values[random.integers(POINTS) :] *= 1.1 if series % 10 == 0 else 1
                    case, node = f"case{series // 10}", f"n{series % 10}"
                    for day, value in enumerate(values):
                        print(f"{case},{value:.5g},s,{days[day]},r{day},{node}", file=file)
            imported, detected = cost("import", path, "--db", db), cost("detect", "--db", db)
            print(f"{count * POINTS} results: import and detection {imported}; detect {detected}")


def speed(series):
    from otava.analysis import compute_change_points

    arrays = [row["values"] for row in series[::4]]
    peers = {
        "benchfleet": lambda values: find_changes(np.array(values)),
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
    """Count false alerts: each once, however it moves, and even if it is withdrawn later."""
    quiet, alerts = [np.array(row["values"]) for row in series if row["kind"] == "none"], Counter()
    raised_by_series = [[] for _ in quiet]
    for end in range(1, max(map(len, quiet)) + 1):
        for values, raised in zip(quiet, raised_by_series, strict=True):
            for change in find_changes(values[:end]):
                near = (
                    old.earliest - 5 <= change.latest and change.earliest <= old.latest + 5
                    for old in raised
                    if old.size * change.size > 0
                )
                if not any(near):
                    raised.append(change)
                    alerts["regression" if change.size > 0 else "improvement"] += 1
    points = sum(map(len, quiet))
    for kind, count in alerts.items():
        rate = 1000 * count / points
        print(f"false {kind} alerts: {count} in {points} points, {rate:.2f} per 1,000")


def gate(series):
    """Judge runs of one point from each of several series against the 30 or more before it."""
    quiet = [row["values"] for row in series if row["kind"] == "none"]
    known = [
        [(Baseline.of(values[:end]), values[end]) for values in quiet] for end in range(30, POINTS)
    ]
    for cases in (10, 100):
        random, failed, caught = np.random.default_rng(0), [], {0.1: [], 0.25: [], 1.0: []}
        for points in known:
            for _ in range(30):
                run = [points[index] for index in random.choice(len(points), cases, replace=False)]
                outliers = Outliers.of([baseline for baseline, _ in run])
                verdicts = [verdict(baseline, value, outliers) for baseline, value in run]
                failed.append(exits_non_zero(verdicts))
                for slowdown, each in caught.items():
                    for baseline, value in run[:5]:
                        slower = verdict(baseline, value * (1 + slowdown), outliers)
                        each.append(slower.verdict in ("regressed", "unmeasured"))
        print(f"With {cases} cases:")
        print(f"unchanged runs that fail: {sum(failed)} of {len(failed)}, {np.mean(failed):.1%}")
        for slowdown, each in caught.items():
            print(f"{slowdown:.0%} slowdowns of one case that are caught: {np.mean(each):.1%}")


def verdict(baseline, value, outliers):
    names = dict.fromkeys(("case", "suite", "node", "cpu", "cpu_name"), "")
    result = SimpleNamespace(**names, metric=TIME, value=value)
    return judge_against(baseline, [result], THRESHOLD, outliers)


def exits_non_zero(verdicts):
    within_noise = partial(is_within_noise, threshold=lambda case, metric: THRESHOLD)
    whole = conclude(verdicts, is_within_noise=within_noise)
    return bool(whole.error) or whole.verdict == "regressed"


def main():
    if sys.argv[1:] == ["scale"]:
        return scale()
    if len(sys.argv) != 3 or sys.argv[1] not in ("speed", "replay", "gate"):
        sys.exit(__doc__)
    lines = Path(sys.argv[2]).read_text().splitlines()
    return globals()[sys.argv[1]](list(map(json.loads, lines)))


if __name__ == "__main__":
    main()
