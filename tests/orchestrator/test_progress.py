"""What somebody who waits for a gate is told."""

from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.orchestrator.analysis.judging import with_verdict
from benchfleet.orchestrator.analysis.progress import progress_of
from benchfleet.orchestrator.cli import progress
from benchfleet.orchestrator.model import public
from benchfleet.orchestrator.model.progress import GateProgress
from benchfleet.orchestrator.model.runs import Job, Run, RunState
from benchfleet.orchestrator.model.verdicts import GateSettings, Pair, Trial
from support import projects


def trial(name, pairs=0, ratio=0.0):
    """Return a trial whose pairs took a second each."""
    case, pair = SuiteCase(name, "s"), Pair(ratio, (1, 1 + ratio))
    measured = Trial(name, case, case, pairs=(pair,) * pairs, seconds=pairs)
    return with_verdict(measured, GateSettings())


def running(gate):
    job = Job(1, 1, "vm", RunState.RUNNING, None, 1, None, gate=gate)
    created = datetime(2026, 1, 1, tzinfo=UTC)
    return Run(1, "gate", RunState.RUNNING, None, "demo", {}, False, None, created, None, (job,))


@pytest.mark.parametrize(
    ("pairs", "spent", "budget", "said"),
    [
        ((0, 0), 0, None, "0 of 2 cases decided; at most 10 min left"),
        ((6, 2, 0), 8, None, "1 of 3 cases decided; about 10 s left, at most 11 min"),
        ((6, 2, 0), 4, None, "1 of 3 cases decided; about 5 s left, at most 11 min"),  # Two lanes.
        ((6, 2, 0), 2400, None, "1 of 3 cases decided; about 50 min left, at most 60 min"),
        ((6, 2, 0), 8, 11, "1 of 3 cases decided; at most 3 s left"),
        ((6, 2, 0), 8, 5, "1 of 3 cases decided; the budget is spent"),
        ((6, 6), 12, None, "2 of 2 cases decided"),
    ],
)
def test_the_time_left_is_an_estimate_within_the_budget(pairs, spent, budget, said):
    trials = [trial(f"s/{number}", count) for number, count in enumerate(pairs)]
    assert str(progress_of(trials, GateSettings(budget=budget), spent)) == said


def test_only_a_regression_that_is_certain_and_not_allowed_is_named():
    trials = [trial("s/sure", 20, 0.4), trial("s/early", 2, 0.4), trial("s/allowed", 20, 0.4)]
    found = progress_of(trials, GateSettings(allow=("s/allowed",)), 42)
    assert (found.regressed, found.worst) == (1, ("s/sure regressed by +49.2%",))
    assert public.from_json(Run, public.to_json(running(found))).jobs[0].gate == found


def test_a_log_gets_each_regression_at_once_and_no_flood_of_counts(monkeypatch, capsys):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    with progress.RunProgress() as watch:
        for clock.now in range(600):
            gate = GateProgress(clock.now, 600, 600 - clock.now)
            if clock.now >= 500:
                gate = replace(gate, regressed=1, worst=("s/a regressed by +9.0%",))
            watch(running(gate))
            if clock.now == 500:
                early = capsys.readouterr().err
    assert "vm: s/a regressed by +9.0%\n" in early
    log = early + capsys.readouterr().err
    assert log.count("regressed by") == 1 and 10 < log.count("cases decided") < 40


def test_a_gate_tells_its_command_and_later_readers(tmp_path):
    project = projects.Repo(tmp_path / "demo", projects.fixed(a=1, b=1))
    project.write({"values.csv": projects.values(a=2, b=1)})
    said = project.run("gate", "--base", "main", "--explain", "0", status=1).stderr
    assert "fixed/a regressed by +100.0%" in said
    assert "2 of 2 cases decided, 1 regressed" in project.run("runs", "show", 1).stdout
    (job,) = project.json("runs", "show", 1)["jobs"]
    assert (job["cases_decided"], job["cases_total"], job["seconds_left"]) == (2, 2, None)
