"""Plants costs in real libraries, and counts how often the gate finds them and their cause.

    python benchmarks/explain.py FOLDER [--minutes 60] [--trials slowdown,identical,…]

FOLDER keeps the repositories and the trials; a second call adds to them. Each trial is the real
command. It needs PyPI, g++, gcov, ccache, libbenchmark-dev and Valgrind.
"""

import argparse
import json
import os
import random
import subprocess
import time
from collections import Counter
from datetime import datetime
from functools import cache
from pathlib import Path
from statistics import median

from gates import libraries
from gates.libraries import LARGE, USUAL
from gates.tools import program


def benchfleet(library, *arguments):
    command = [program("benchfleet"), *arguments, "--format", "json"]
    done = subprocess.run(command, cwd=library.folder, capture_output=True, text=True)
    assert done.returncode in (0, 1, 4) and done.stdout, done.stderr
    return json.loads(done.stdout)


def gate(library, case, *options):
    return benchfleet(library, "gate", "--base", "main", case, *options)


def measured(library, case, metric):
    return benchfleet(library, "run", case, "--metric", metric)[0]["value"]


level = cache(measured)  # As it first was.


def plant_loop(library, chance, turns):
    """Spread so many turns over the calls of a function, chosen among those that it can be."""
    site = chance.choice([site for site in library.sites if turns / site.calls >= 8])
    library.insert(site, library.loop(round(turns / site.calls)))
    return site


def slowdown(library, chance):
    """A function takes 10% of the case's time more."""
    site = plant_loop(library, chance, 0.1 * level(library, USUAL, "time") / library.turn_seconds)
    found, ended = gate(library, USUAL), time.time()
    row = {"site": site, "change": found["cases"][0]["change"], "failed": not found["passed"]}
    if found["explanations"]:
        verdict = benchfleet(library, "runs", "show", str(found["run"]))["finished_at"]
        row["added_seconds"] = ended - datetime.fromisoformat(verdict).timestamp()
    (explained,) = found["explanations"] or [
        benchfleet(library, "explain", USUAL, "--base", "main")
    ]
    functions = explained["functions"]
    is_planted = [
        (function["name"].rpartition(".")[2], function["file"]) == site[:2]
        for function in functions
    ]
    row |= {"rank": is_planted.index(True) + 1 if True in is_planted else 999, "top": functions[:3]}
    return row | {"profiler": explained["profiler"], "pairs": explained["pairs"]}


def identical(library, chance):
    """Both sides have the same code."""
    found = benchfleet(library, "explain", USUAL, "--base", "main")
    assert found["functions"], found["problem"]
    return {"failed": any(function["blamed"] for function in found["functions"])}


def _comment(library, chance):
    mark = "#" if isinstance(library, libraries.PythonLibrary) else "//"
    library.insert(chance.choice(library.sites), f"{mark} {chance.random()}")


def harmless(library, chance):
    """A comment is added, and the gate has its defaults."""
    _comment(library, chance)
    return {"failed": not gate(library, USUAL)["passed"]}


def harmless_all(library, chance):
    """A comment is added, and the gate has every metric."""
    _comment(library, chance)
    found = gate(library, USUAL, "--metric", "all", "--explain", "0")
    verdicts = {case["metric"]: case["verdict"] for case in found["cases"]}
    return {"failed": not found["passed"], "verdicts": verdicts}


def instructions(library, chance):
    """A function executes 1% of the case's instructions more."""
    turns = 0.01 * level(library, USUAL, "instructions") / library.turn_instructions
    site = plant_loop(library, chance, turns)
    (case,) = gate(library, USUAL, "--metric", "instructions", "--explain", "0")["cases"]
    return {"site": site, "change": case["change"], "failed": case["verdict"] == "regressed"}


def memory(library, chance):
    """A case of 10 to 40 MB holds 10% more."""
    copies = chance.uniform(10e6, 40e6) / level(library, LARGE, "memory") * libraries.COPIES
    (library.folder / "copies").write_text(str(round(copies)))
    library.commit()
    site = next(site for site in library.sites if site.name == libraries.ENTRIES[library.name])
    library.insert(site, library.hold(round(measured(library, LARGE, "memory") / 10)))
    found = gate(library, LARGE, "--metric", "memory")
    (case,), lines = (
        found["cases"],
        [explanation["functions"][:1] for explanation in found["explanations"]],
    )
    named = any(
        (function["file"], function["line"]) == (site.file, site.body + 1)
        for top in lines
        for function in top
    )
    failed = case["verdict"] == "regressed"
    return {"base": case["base"], "change": case["change"], "failed": failed, "line_named": named}


TRIALS = {
    trial.__name__: trial
    for trial in (slowdown, identical, harmless, harmless_all, instructions, memory)
}


def run_trials(folder, minutes, names):
    """Give each trial to the kind, and then the library, that has had the fewest for its weight."""
    log, chance, deadline = (
        folder / "trials.jsonl",
        random.Random(),
        time.monotonic() + 60 * minutes,
    )
    rows = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    made = {name: libraries.make(folder, name) for name in libraries.NAMES if minutes}
    while time.monotonic() < deadline:
        done = Counter(row["trial"] for row in rows)
        trial = min(names, key=lambda name: done[name] / names.count(name))
        library = made[libraries.NAMES[done[trial] % len(made)]]
        started, row = time.monotonic(), TRIALS[trial](library, chance)
        library.restore()
        rows.append(
            {"trial": trial, "library": library.name, "seconds": time.monotonic() - started} | row
        )
        with log.open("a") as file:
            print(json.dumps(rows[-1]), file=file)
    return rows


def print_summary(rows):
    for name, trial in TRIALS.items():
        if not (its_rows := [row for row in rows if row["trial"] == name]):
            continue
        what = "blamed a function" if trial is identical else "failed"
        seconds = median(row["seconds"] for row in its_rows)
        print(f"{trial.__doc__} {len(its_rows)} trials, of {seconds:.0f} s:")
        print(f"  {what}: {sum(row['failed'] for row in its_rows)}")
        if changes := sorted(row["change"] for row in its_rows if row.get("change") is not None):
            spread = f"{changes[0]:+.1%} to {changes[-1]:+.1%}"
            print(f"  measured: {spread}, median {median(changes):+.1%}")
        if trial is memory:
            print(f"  its line is named: {sum(row['line_named'] for row in its_rows)}")
        if trial is slowdown:
            first, three = (sum(row["rank"] <= most for row in its_rows) for most in (1, 3))
            blamed = sum(row["rank"] == 1 and row["top"][0]["blamed"] for row in its_rows)
            print(f"  it is first: {first} (and blamed: {blamed}); in the first three: {three}")
            added = [row["added_seconds"] for row in its_rows if "added_seconds" in row] or [0]
            print(f"  seconds added to the gate: median {median(added):.0f}, most {max(added):.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument(
        "--trials", default=",".join(TRIALS), help="Name one twice for twice as many."
    )
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    os.environ["BENCHFLEET_HOME"] = str(options.folder / "home")
    print_summary(run_trials(options.folder, options.minutes, options.trials.split(",")))
