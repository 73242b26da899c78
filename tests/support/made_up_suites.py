"""A gate's real loop and stopping rule, on suites whose timings are made up and take no time."""

import random
from dataclasses import dataclass, replace
from types import SimpleNamespace
from unittest import mock

from benchfleet.agent.engine import replicates, turns
from benchfleet.agent.engine.experiment import Lane, run_experiment
from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.machine.probe import allowed_cpus
from benchfleet.agent.measure.messages import Measurement
from benchfleet.agent.metrics import MEAN
from benchfleet.orchestrator.analysis import judging, outcome, pass_rules
from benchfleet.orchestrator.analysis.stopping import UntilDecided
from benchfleet.orchestrator.model.verdicts import GateSettings, Trial


@dataclass
class Process:
    """What a made-up case knows of the process that it runs in."""

    is_head: bool
    is_first: bool  # Its side was started before the other.
    is_shared: bool
    earlier_cases: int
    chance: random.Random


class MadeUpSuite:
    """Each case is a function of a `Process`. It returns a call's seconds, or more in a dict."""

    together = takes_all_turns = False

    def __init__(self, cases, is_head, lane):
        self._cases, self._is_head, self._lane = cases, is_head, lane
        self._is_shared = self._is_first = False
        self._earlier_cases = 0

    def keep_to(self, cpu):
        self._is_shared = cpu is not None

    def begin_replicate(self, cases, seed, metric):
        self._lane.starts += 1
        self._is_first, self._earlier_cases = self._lane.starts % 2 == 1, 0

    def prepare(self, case, metric):
        facts = self._is_head, self._is_first, self._is_shared, self._earlier_cases
        found = self._cases[case.name](Process(*facts, self._lane.chance))
        found = found if isinstance(found, dict) else {"time": found}
        self._earlier_cases += 1
        self._time = found.pop("time")
        self._mean = found.pop("mean", self._time)
        first_call = found.pop("first_call", self._time)
        self._lane.clock.now += first_call
        facts = {"first_call": first_call, "until_first_call": first_call, "can_share": True}
        self.observed = Measurement(**facts | found)

    def sample(self, case, metric):
        self._lane.clock.now += max(self._time, 0.01)
        return [self._mean if metric == MEAN else self._time]

    def turns_for(self, metric):
        return 1

    def position(self, case):
        return ()

    def close(self):
        self._earlier_cases = 0
        return ""

    def _nothing(self, *arguments):
        pass

    release = end_replicate = stop_at = _nothing


def gate(cases, seed=0, lanes=1, watch_mean=False, **settings):
    """Return the gate's `outcome`, its `cases` and `trials` by name, and its `seconds`."""
    clock, settings = SimpleNamespace(now=0.0), GateSettings(**settings)
    made = []
    for number in range(lanes):
        lane = SimpleNamespace(starts=0, clock=clock, chance=random.Random(f"{seed} {number}"))
        sides = [{"s": MadeUpSuite(cases, is_head, lane)} for is_head in (False, True)]
        made.append(Lane(allowed_cpus()[0], sides))
    blank = Trial("", None, None, tests=len(cases), watch_mean=watch_mean)
    listed = (SuiteCase(name, "s") for name in cases)
    opened = (replace(blank, case=case.name, base=case, head=case) for case in listed)
    trials = {trial.key: judging.with_verdict(trial, settings) for trial in opened}
    made_up_time = SimpleNamespace(monotonic=lambda: clock.now)
    with (
        mock.patch.object(turns, "time", made_up_time),
        mock.patch.object(replicates, "time", made_up_time),
        mock.patch.object(replicates, "random", random.Random(seed)),
    ):
        while (rule := UntilDecided(trials, settings, clock.now, round_seconds=10)).cases:
            run_experiment(rule, made, made_up_time.monotonic)
    verdicts = pass_rules.apply(judging.verdicts(list(trials.values())), settings)
    return SimpleNamespace(
        outcome=outcome.conclude(verdicts),
        cases={case.case: case for case in verdicts},
        trials={trial.case: trial for trial in trials.values()},
        seconds=clock.now,
    )
