"""The limit on one pair of processes, which holds whatever a benchmark's settings are."""

from dataclasses import replace

from benchfleet.agent.engine import turns
from benchfleet.agent.engine.messages import CaseRequest
from support.rounds import Rounds

SUITE = 'project = "demo"\n[[suite]]\nname = "s"\nkind = "command"\ncommand = "sleep 1000"\n'


def test_a_pair_that_would_overrun_the_budget_is_ended_and_is_not_called_broken(repo, monkeypatch):
    monkeypatch.setattr(turns, "_LEAST_LIMIT", 0.2)
    rounds = Rounds(repo({"benchfleet.toml": SUITE}))
    request = replace(CaseRequest(tuple(side["s/wall"] for side in rounds.cases)), budget=0.3)
    (timing,) = rounds.measure(request)
    assert timing.failure.unmeasured and "--budget" in timing.failure.reason
    assert "still running on" in timing.failure.reason
