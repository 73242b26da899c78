"""Profiles Python's time, by py-spy and by the sampler in agent/workers/stack_sampler.py.

py-spy sees native frames, but it may not be allowed to attach, as on macOS without root. And it
counts the time in which other programs held the CPU, which inflates the functions that compute
against those that sleep. The sampler inside the process has neither fault, and no native frames.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from benchfleet.agent.node import NodeSettings
from benchfleet.agent.profilers import py_spy, whole_program
from benchfleet.agent.profilers.stacks import SAMPLES, Frame, Profile, Run, Stack

PROBE = "stack_sampler.Stacks"
_NAME = "benchfleet's sampler"
_NOTABLE_SLEEP = 0.05  # A share of a call's time. With less, py-spy's shares are right enough.
_SLEEPER = 0.25  # A function that sleeps for this share of its time gets the sampler's figure.

_Function = tuple[str, str | None]


class Sampled(NamedTuple):
    """The seconds that the sampler inside a process found for each stack."""

    running: Profile
    asleep: Profile

    @classmethod
    def of(cls, probed: Sequence[Any]) -> "Sampled":
        running, asleep = [], []
        for frames, running_seconds, asleep_seconds in probed:
            if stack := tuple(Frame(name, file, line or None) for name, file, line in frames):
                running.append((stack, running_seconds))
                asleep.append((stack, asleep_seconds))
        return cls(Profile.of(_NAME, SAMPLES, running), Profile.of(_NAME, SAMPLES, asleep))


def combined(
    spy: Callable[[], Profile],
    sample: Callable[[], Sampled],
    asleep: float,
    *,
    sleep_counts: bool = True,
) -> Profile:
    """Return the best profile that can be had of calls which sleep for the share `asleep`."""
    try:
        spied = spy()
    except py_spy.Unavailable:
        spied = Profile(_NAME, SAMPLES, {})
    if spied.stacks and asleep < _NOTABLE_SLEEP:
        return spied
    sampled = sample()
    # A signal cuts a sleep in native code short, so the share comes from undisturbed calls.
    share = asleep if sleep_counts else 0
    parts = [*_scaled(sampled.running.stacks, 1 - share), *_scaled(sampled.asleep.stacks, share)]
    inside = Profile.of(_NAME, SAMPLES, parts)
    if not (spied.stacks and inside.stacks):
        return spied if spied.stacks else inside
    return _with_shares_of(inside, _sleepers(sampled), spied)


def _scaled(stacks: Mapping[Stack, float], total: float) -> list[tuple[Stack, float]]:
    present = sum(stacks.values())
    return [(stack, weight * total / present) for stack, weight in stacks.items()]


def _by_function(profile: Profile) -> dict[_Function, dict[Stack, float]]:
    """Group stacks by their innermost Python function, which both profilers see."""
    groups = defaultdict[_Function, dict[Stack, float]](dict)
    for stack, weight in profile.stacks.items():
        in_python = (frame for frame in reversed(stack) if (frame.file or "").endswith(".py"))
        groups[next(in_python, stack[-1])[:2]][stack] = weight
    return groups


def _sleepers(sampled: Sampled) -> set[_Function]:
    running = _by_function(sampled.running)
    return {
        function
        for function, stacks in _by_function(sampled.asleep).items()
        if (seconds := sum(stacks.values()))
        > _SLEEPER * (seconds + sum(running[function].values()))
    }


def _with_shares_of(inside: Profile, sleepers: set[_Function], spied: Profile) -> Profile:
    """Return py-spy's stacks, with the sampler's share for each function that sleeps."""
    shares, groups, stacks = _by_function(inside), _by_function(spied), []
    for function in sleepers:
        share = shares.pop(function, {})
        stacks += _scaled(groups.pop(function, share), sum(share.values()))
    rest = {
        stack: weight for group in (groups or shares).values() for stack, weight in group.items()
    }
    stacks += _scaled(rest, inside.total - sum(weight for _, weight in stacks))
    return replace(spied, stacks=Profile.of("", "", stacks).stacks)


def of_command(
    node: NodeSettings, run: Run, command: Sequence[str], scratch: Path, usage: Mapping[str, float]
) -> Profile:
    """Profile a whole Python program. `usage` has the parts of its time in an ordinary run."""

    def sample() -> Sampled:
        processes = whole_program.observe(run, command, scratch, PROBE)
        return Sampled.of([stack for process in processes for stack in process])

    running = usage["user"] + usage["system"]
    asleep = max(0, 1 - running / max(usage["seconds"] - usage["waited"], 1e-9))
    return combined(lambda: py_spy.record(node, run, command, scratch), sample, asleep)
