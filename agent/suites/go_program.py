"""The command that runs a Go test program, and the runs that it reports."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from benchfleet.agent.suites.served_pace import Run
from benchfleet.agent.suites.served_program import Event

TIME_UNIT = "ns/op"

_RATE_UNIT = "MB/s"
_OF_MEMORY = ("B/op", "allocs/op")
_SPECIAL = re.compile(r"[][\\.+*?()|{}^$]")


class Program(NamedTuple):
    path: str
    arguments: Sequence[str]  # The suite's.
    threads: int

    def command(self, *options: str) -> list[str]:
        """Return a command for one call of each benchmark, unless the options say otherwise."""
        usual = {"run": "^$", "bench": ".", "benchtime": "1x", "count": 1, "v": "false"}
        usual |= {"cpu": self.threads}
        ours = [*(f"-test.{key}={value}" for key, value in usual.items()), *options]
        # The last of two flags counts, but Go reads none after a word that is not a flag.
        return [self.path, *ours, *self.arguments, *ours]

    def command_for(self, name: str, length: str, *options: str) -> list[str]:
        parts = ("^" + _SPECIAL.sub(r"\\\g<0>", part) + "$" for part in name.split("/"))
        return self.command(f"-test.bench={'/'.join(parts)}", f"-test.benchtime={length}", *options)


def figures_of(event: Event) -> dict[str, float]:
    """Return a run's figures by unit, as Go would print them, and in that order."""
    calls, seconds = max(1, event["calls"]), max(event["seconds"], 1e-9)
    figures = {
        TIME_UNIT: seconds / calls * 1e9,
        _RATE_UNIT: max(0, event["bytes"]) * calls / seconds / 1e6,
        **{unit: float(value) for unit, value in sorted(event["reported"].items())},
    }
    for unit, total in zip(_OF_MEMORY, (event["allocated"], event["allocations"]), strict=True):
        figures[unit] = figures.pop(unit, total // calls)
    hidden = [unit for unit in (TIME_UNIT, _RATE_UNIT) if not figures[unit]]
    return {unit: value for unit, value in figures.items() if unit not in hidden}


def first_unit(event: Event) -> str | None:
    """Return the unit of a benchmark's time; or, if it hides that, of its first other figure."""
    return next((unit for unit in figures_of(event) if unit not in _OF_MEMORY), None)


def read_run(event: Event, unit: str) -> Run:
    """Return a run of a benchmark whose first figure has that unit."""
    figures, calls = figures_of(event), max(1, event["calls"])
    call_seconds = figures.get(TIME_UNIT, 0) * 1e-9 or max(event["seconds"], 1e-9) / calls
    rate = figures.get(_RATE_UNIT, 0) * 1e6 if unit == TIME_UNIT else 0
    return Run(
        calls,
        event["seconds"],
        event["wall"],
        call_seconds,
        event["cpu"],
        event["waited"],
        figure=figures.get(unit, math.nan),
        counters={key: figures[key] for key in figures if key not in (TIME_UNIT, _RATE_UNIT)},
        work={"bytes/s": rate * call_seconds} if rate else {},
        allocations=event["allocations"],
    )
