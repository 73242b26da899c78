"""From a schedule's results to a culprit: real git, coordinator and tasks, on made-up values."""

import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator import jobs
from benchfleet.orchestrator.fleet import schedules
from benchfleet.orchestrator.model.orders import NewRun, NewSchedule
from benchfleet.orchestrator.services import webhook
from benchfleet.orchestrator.services.investigations import screening
from benchfleet.orchestrator.store import leases, runs
from benchfleet.orchestrator.store.database import Database
from support.in_process import RealNode, as_json
from support.marks import sqlite_only_in_full
from support.projects import Repo, values
from support.simulation import (
    AVX2,
    AVX512,
    SimulatedCluster,
    coordinator_of,
    finish,
    lab_of,
    machine,
    read,
    steps,
    submit,
)

# A value is that of the commit, times a factor that the node has in a file.
CONFIG = """project = "demo"
build = "test ! -e broken"
[[suite]]
name = "fixed"
kind = "report"
command = "sh report.sh {output}"
"""
REPORT = """file=values.csv; [ -e "$KIND.csv" ] && file=$KIND.csv
awk -F, -v OFS=, -v by="$(cat "$FACTOR")" 'NR > 1 {$2 *= by} 1' "$file" > "$1"
"""


class Chip(RealNode):
    """A node that really runs its rounds, and claims another cpu."""

    def __init__(self, folder, name, features):
        self.factor, self.machine = folder / f"{name}.factor", machine(f"Chip {name}", features)
        self.factor.write_text("1")
        variables = {"PATH": os.environ["PATH"], "KIND": name, "FACTOR": str(self.factor)}
        super().__init__(NodeSettings(name, cache=str(folder / name), variables=variables))

    def answer(self, task, *arguments):
        found = replace(super().answer(task, *arguments), machine=self.machine)
        return replace(found, noise=None, environment={}) if arguments else found


class Followed:
    def __init__(self, database, folder, on="node=wide", **chips):
        self.database, self.lab = database, lab_of(database)
        files = {"benchfleet.toml": CONFIG, "report.sh": REPORT, "values.csv": values(a=1, b=1)}
        self.repo, self._days = Repo(folder / "repo", files), count(1)
        self.nodes = {name: Chip(folder, name, features) for name, features in chips.items()}
        self.cluster = SimulatedCluster(**self.nodes)
        with database.writing() as transaction:
            leases.take(transaction, leases.FLEET, "a test", 3600)
        self.restart()
        asked = NewRun(repository=self.repo.folder.as_uri(), branch="main", selector=on)
        self.lab.schedules.add(NewSchedule("nightly", "@daily", run=asked))

    def restart(self):
        self.coordinator = coordinator_of(self.database, self.cluster)
        steps(self.coordinator, 2)

    def harmless(self, commits=1):
        return [self.repo.commit({"notes": os.urandom(4).hex()}) for _ in range(commits)][-1]

    def change(self, message="Slow it", **cases):
        return self.repo.commit({"values.csv": values(**{"a": 1, "b": 1} | cases)}, message)

    def nights(self, nights=1):
        for _ in range(nights):
            moment = datetime(2100, 1, 1, tzinfo=UTC) + timedelta(days=next(self._days))
            schedules.fire_due(self.database, jobs.load, moment)
            self.lab.serving.fetch_waiting()
            self.lab.detection.after_run(self.finish_newest().id)

    def finish_newest(self):
        return finish(self.database, self.coordinator, self.lab.runs.recent(1)[0].id)

    def investigate(self, budget=3600, most=200):
        for _ in range(most):
            self.lab.investigations.advance(budget)
            if not self.lab.runs.unfinished():
                self.lab.investigations.advance(budget)
            if not (waiting := self.lab.runs.unfinished()):
                break
            for run in waiting:
                finish(self.database, self.coordinator, run.id)
        return self.lab.alerts.ranked(every=True).alerts


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/lab.db"


@pytest.fixture
def lab(url, tmp_path):
    with Database(url) as database:
        yield Followed(database, tmp_path, wide=AVX512)


@pytest.fixture
def by_history_alone(monkeypatch):
    monkeypatch.setattr(screening, "queue_next", lambda lab: None)


def revisions(alert):
    return [culprit.revision for culprit in alert.investigation.culprits]


@sqlite_only_in_full
def test_the_morning_after_an_alert_names_the_commit_and_the_cpus(
    database, database_url, tmp_path, monkeypatch
):
    posted = []
    monkeypatch.setenv(webhook.VARIABLE, "http://127.0.0.1:9/unused")
    monkeypatch.setattr(webhook, "_post", lambda _, message: posted.append(message["text"]))
    lab = Followed(database, tmp_path, wide=AVX512, narrow=AVX2)
    lab.nights()
    lab.harmless(2)
    slow = lab.repo.commit({"wide.csv": values(a=1.12, b=1)}, "Use <wider> vectors")
    lab.harmless(2)
    lab.nights()
    lab.investigate()
    (alert,) = as_json("alerts", "--db", database_url)
    told = f'{slow[:12]} by T, "Use <wider> vectors": fixed/a +12.0% on cpus with avx512f, '
    assert (alert["cause"], alert["evidence"]) == ("code", f"{told}unchanged on the others")
    (culprit,) = alert["investigation"]["culprits"]
    assert [(cpu["node"], cpu["verdict"]) for cpu in culprit["cpus"]] == [
        ("wide", "regressed"),
        ("narrow", "unchanged"),
    ]
    for _ in range(2):
        webhook.announce(database, lab.lab.alerts)
    assert len(posted) == 1 and f"{slow[:12]} by T" in posted[0] and "&lt;wider&gt;" in posted[0]


@pytest.mark.full
def test_every_culprit_of_a_range_is_found_though_serve_restarts(lab):
    lab.nights()
    lab.harmless()
    first = lab.change(a=1.2)
    lab.harmless(2)
    second = lab.change(a=1.3)
    other_case = lab.change(a=1.3, b=1.1)
    lab.nights()
    lab.investigate(most=3)
    lab.lab.investigations.advance(3600)
    steps(lab.coordinator, 2)  # A round is under way.
    lab.restart()
    (alert,) = lab.investigate()
    assert revisions(alert) == [first, second, other_case]
    asked = [run.id for run in lab.lab.runs.recent(200) if run.kind == "bisect"]
    assert sorted(asked) == alert.investigation.run_ids


@pytest.mark.full
def test_a_commit_that_does_not_build_is_named_beside_the_culprit(lab):
    lab.nights()
    lab.harmless()
    broken = lab.repo.commit({"broken": ""})
    slow = lab.repo.commit({"broken": None, "values.csv": values(a=1.5, b=1)})
    lab.nights()
    (alert,) = lab.investigate()
    (culprit,) = alert.investigation.culprits
    assert (culprit.revision, culprit.untested) == (slow, (broken,))
    assert "or 1 commit just before it" in alert.cause.evidence


@pytest.mark.full
def test_a_culprit_is_found_on_a_merged_branch(lab):
    lab.nights()
    lab.repo.git("checkout", "-b", "side")
    slow = lab.change(a=1.5)
    lab.repo.commit({"side": "notes"})
    lab.repo.git("checkout", "main")
    lab.harmless()
    lab.repo.git("merge", "--no-ff", "side", "--message", "Merge")
    lab.nights()
    assert revisions(*lab.investigate()) == [slow]


def slow_for_three_nights(lab):
    for factor in ("1", "1.3"):
        lab.nodes["wide"].factor.write_text(factor)
        for _ in range(3):
            lab.harmless()
            lab.nights()


@pytest.mark.full
def test_the_machine_is_blamed_if_the_old_commit_has_become_slower(lab, by_history_alone):
    slow_for_three_nights(lab)
    (alert,) = lab.investigate()
    assert (alert.state, alert.cause.kind, revisions(alert)) == ("open", "machine", [])
    assert "has itself changed by +30.0% on wide" in alert.cause.evidence


@pytest.mark.full
def test_an_alert_that_does_not_reproduce_is_closed_with_the_evidence(lab, by_history_alone):
    slow_for_three_nights(lab)
    lab.nodes["wide"].factor.write_text("1")
    (alert,) = lab.investigate()
    assert (alert.state, alert.cause.kind) == ("dismissed", "noise")
    (note,) = alert.notes
    assert note["author"] == "benchfleet"
    assert all(f"fixed/{case} is +0.0%" in note["text"] for case in "ab")
    lab.lab.alerts.update(alert.id, "open", None)  # A person's decision stands.
    assert lab.investigate()[0].state == "open"


@pytest.mark.full
def test_an_alert_closes_when_the_level_is_back_and_only_while_it_is(lab, by_history_alone):
    lab.nights(3)
    lab.change(a=1.5)
    lab.nights(3)
    assert lab.investigate()[0].state == "open"
    fix = lab.change(a=1)
    lab.nights()
    (alert,) = lab.investigate()
    assert (alert.state, alert.investigation.restored_by) == ("fixed", fix)
    lab.change(a=1.5)
    lab.nights()
    assert [alert.state for alert in lab.investigate(budget=1e-6)] == ["open"]  # Without a check.
    assert [alert.state for alert in lab.investigate()] == ["open"]


@pytest.mark.full
def test_a_regression_under_the_gates_threshold_is_not_taken_for_noise(lab, by_history_alone):
    lab.repo.commit({"benchfleet.toml": f'{CONFIG}[gate]\nthreshold = "10%"\n'})
    lab.nights(3)
    slow = lab.change(a=1.08)
    lab.nights(3)
    (alert,) = lab.investigate()
    assert (alert.state, revisions(alert)) == ("open", [slow])
    lab.lab.imports.delete_runs([4])  # The first slow night.
    lab.nights()
    assert [alert.state for alert in lab.lab.alerts.find()] == ["open"]


@pytest.mark.full
def test_one_node_neither_clears_nor_restores_another(url, tmp_path, by_history_alone):
    with Database(url) as database:
        lab = Followed(database, tmp_path, "", wide=AVX512, narrow=AVX2)
        lab.nights(3)
        slow = lab.repo.commit({"narrow.csv": values(a=1.15, b=1)})
        lab.nodes["wide"].factor.write_text("1.3")
        lab.nights(3)
        lab.nodes["wide"].factor.write_text("1")
        (alert,) = lab.investigate()
        assert (alert.state, revisions(alert)) == ("open", [slow])
        lab.harmless()
        lab.nights()
        assert lab.investigate()[0].state == "open"
        lab.repo.commit({"narrow.csv": None})
        lab.nights()
        assert lab.investigate()[0].state == "fixed"


@pytest.mark.full
def test_a_dependency_that_changed_makes_no_commit_guilty(lab, by_history_alone):
    config = CONFIG.replace("test ! -e broken", "cp $FACTOR built")
    report = REPORT.replace('"$FACTOR"', "built")
    lab.repo.commit({"benchfleet.toml": config, "report.sh": report})
    slow_for_three_nights(lab)
    (alert,) = lab.investigate()
    assert (alert.cause.kind, revisions(alert)) == ("machine", [])


@pytest.mark.full
@pytest.mark.parametrize("deleted", [False, True])
def test_a_cancelled_question_is_asked_again(lab, by_history_alone, deleted):
    lab.nights(3)
    slow = lab.change(a=1.5)
    lab.nights(3)
    lab.lab.investigations.advance(3600)
    (open_run,) = lab.lab.runs.unfinished()
    lab.lab.runs.cancel(open_run.id)
    if deleted:
        lab.lab.imports.delete_runs([open_run.id])  # The next run gets its id.
    else:
        assert "cancelled" in lab.investigate()[0].investigation.summary
    lab.nights()
    assert revisions(*lab.investigate()) == [slow]


@pytest.mark.full
def test_nothing_is_started_past_the_budget_or_on_a_busy_node(lab, by_history_alone):
    slow_for_three_nights(lab)
    assert lab.investigate(budget=0)[0].investigation is None
    (alert,) = lab.investigate(budget=1e-6)  # The first run uses it up.
    assert len(alert.investigation.runs) == 1 and "budget" in alert.investigation.summary
    lab.nodes["wide"].held = True
    submit(lab.database, jobs.KernelRun(patterns=("unary/abs/f32/3840",)))
    steps(lab.coordinator, 2)
    lab.lab.investigations.advance(3600)
    assert "wide is busy" in lab.lab.alerts.get(alert.id).investigation.summary


@pytest.mark.full
def test_a_persons_run_goes_first_and_a_dismissal_stops_the_work(lab, by_history_alone):
    slow_for_three_nights(lab)
    lab.lab.investigations.advance(3600)
    (open_run,) = lab.lab.runs.unfinished()
    request = lab.lab.runs.request_of(1)
    finish(lab.database, lab.coordinator, submit(lab.database, request))
    assert lab.lab.runs.get(open_run.id).jobs[0].rounds_done == 0
    with lab.database.writing() as transaction:
        runs.end_abandoned(transaction)  # No command waits for it, and none needs to.
    assert not lab.lab.runs.get(open_run.id).state.ended
    lab.lab.alerts.update(1, "dismissed", None)
    lab.lab.investigations.advance(3600)
    assert read(lab.database, runs.get, open_run.id).state == "cancelled"
