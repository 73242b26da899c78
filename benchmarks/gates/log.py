"""Keeps trials in a JSON-lines file, and prints the figures that they give."""

import json
import sys
from collections import defaultdict
from typing import NamedTuple


class Log:
    def __init__(self, path):
        self._path = path
        path.touch()

    def trials(self, series, **facts):
        """Return a series' trials that have these facts."""
        wanted = {"series": series, **facts}.items()
        every = map(json.loads, self._path.read_text().splitlines())
        return [trial for trial in every if wanted <= trial.items()]

    def grouped(self, series, *keys):
        """Return a series' trials by their values for some keys."""
        groups = defaultdict(list)
        for trial in self.trials(series):
            groups[tuple(trial[key] for key in keys)].append(trial)
        return groups

    def due(self, series, count, **facts):
        """Return the numbers of the trials that a series lacks, if it is to have so many."""
        return range(len(self.trials(series, **facts)), count)

    def add(self, series, trial, **facts):
        with self._path.open("a") as file:
            print(json.dumps({"series": series, **facts, **trial}), file=file)
        shown = {key: trial[key] for key in ("seconds", "status", "failed") if key in trial}
        print(series, *facts.values(), shown, trial.get("error", ""), file=sys.stderr)


class Figure(NamedTuple):
    what: str
    result: str
    target: str = ""
    met: bool = True
    enough: bool = True  # There are as many trials as the target is about.


def print_table(figures):
    print("| what | result | target | |\n| --- | --- | --- | --- |")
    for what, result, target, met, enough in figures:
        mark = "MISSED" if not met else "" if enough else "too few trials"
        print(f"| {what} | {result} | {target} | {mark} |")
