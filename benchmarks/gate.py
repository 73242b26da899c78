"""How often the gate fails a harmless change, and how often it catches a slowdown.

    python benchmarks/gate.py trials FOLDER [--minutes 60] [--tools benchfleet,pytest-benchmark,asv]
    python benchmarks/gate.py simulate FOLDER
    python benchmarks/gate.py large FOLDER

FOLDER keeps the repositories and what was measured; `trials` adds to what it already has.
It needs g++ and libbenchmark-dev, and asv on the PATH.
"""

import argparse
import json
import multiprocessing
import os
import random
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np

from gates import projects, replay, tools

LANGUAGES, MACHINES, SIZES = ("python", "c++"), ("idle", "busy"), ("none", "5%", "10%")
_RECORDED_PAIRS, _SIMULATED_GATES = 150, 2000


def _bursts(cpu):
    """Keep a CPU busy about half the time, in spells of up to 2 s, with arithmetic or memory."""
    os.sched_setaffinity(0, {cpu})
    chance, parent = random.Random(cpu), os.getppid()
    small, large = np.ones(4096), np.ones(8 << 20)
    while os.getppid() == parent:
        until, data = time.monotonic() + chance.uniform(0.02, 2), chance.choice([small, large])
        while time.monotonic() < until:
            np.sqrt(data, out=data)
        time.sleep(chance.uniform(0.02, 2))


@contextmanager
def neighbours(machine):
    """Run a busy neighbour on every CPU, the measured one too."""
    cpus = os.sched_getaffinity(0) if machine == "busy" else ()
    started = [multiprocessing.Process(target=_bursts, args=(cpu,)) for cpu in cpus]
    for process in started:
        process.start()
    try:
        yield
    finally:
        for process in started:
            process.kill()


def trials(folder, minutes, names):
    """Give each trial to the cell that has had the fewest."""
    log, chance = folder / "trials.jsonl", random.Random()
    deadline = time.monotonic() + 60 * minutes
    rows = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    every = product(names, LANGUAGES, MACHINES, SIZES)
    cells = [cell for cell in every if cell[0] == "benchfleet" or cell[1] == "python"]
    made = {language: projects.Project(folder / language, language) for language in LANGUAGES}
    while time.monotonic() < deadline:
        done = Counter(tuple(row["cell"]) for row in rows)
        cell = min(cells, key=lambda cell: (done[cell], chance.random()))
        tool, language, machine, size = cell
        change = ("unused", "comment")[done[cell] % 2] if size == "none" else size
        slowed = made[language].change(change, chance)
        with neighbours(machine):
            failed, blamed, seconds = tools.TOOLS[tool](made[language].folder)
        named = bool(slowed) and any(name.endswith(slowed) for name in blamed)
        rows.append(
            {"cell": cell, "failed": failed, "named": named, "seconds": seconds, "blamed": blamed}
        )
        with log.open("a") as file:
            print(json.dumps(rows[-1] | {"change": change, "slowed": slowed}), file=file)
    _print_trials(rows)


def _print_trials(rows):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row["cell"][:3])].append(row)
    print(
        "| tool | suite | machine | none: failed | 5%: named | 10%: named | seconds: median, most |"
    )
    for group, own in sorted(groups.items()):
        sized = ([row for row in own if row["cell"][3] == size] for size in SIZES)
        keys = ("failed", "named", "named")
        counts = (
            f"{sum(row[key] for row in some)} of {len(some)}"
            for some, key in zip(sized, keys, strict=True)
        )
        seconds = [row["seconds"] for row in own]
        print("|", " | ".join([*group, *counts, f"{median(seconds):.0f}, {max(seconds):.0f}"]), "|")


def simulate(folder):
    chance = random.Random(0)
    print(
        f"| suite | machine | none: failed | 5%: named | 10%: named | (of {_SIMULATED_GATES} each)"
    )
    for language, machine in product(LANGUAGES, MACHINES):
        saved = folder / f"pairs-{language}-{machine}.json"
        if not saved.exists():
            project = projects.Project(folder / language, language)
            project.change("unused", chance)
            with neighbours(machine):
                saved.write_text(json.dumps(replay.record(project.folder, _RECORDED_PAIRS)))
        recorded = json.loads(saved.read_text())
        counts = (
            sum(replay.simulate(recorded, size, chance) for _ in range(_SIMULATED_GATES))
            for size in (0, 0.05, 0.1)
        )
        print("|", " | ".join([language, machine, *map(str, counts)]), "|", flush=True)


def large(folder):
    slowed, report = projects.large(folder / "large", binaries=20, each=150), {}
    _, blamed, seconds = tools.benchfleet(folder / "large", report)
    print(f"{seconds:.0f} s, and {report['builds']:.0f} s of builds. {slowed} was slowed by 10%.")
    print(f"Regressed: {blamed}. All: {dict(Counter(row['verdict'] for row in report['cases']))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["trials", "simulate", "large"])
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--tools", default=",".join(tools.TOOLS))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    os.environ["BENCHFLEET_HOME"] = str(options.folder / "home")
    if options.what == "trials":
        trials(options.folder, options.minutes, options.tools.split(","))
    else:
        {"simulate": simulate, "large": large}[options.what](options.folder)
