"""The limit on one pair of processes, which holds whatever a benchmark's settings are."""

from dataclasses import replace

from benchfleet.agent.projects import passes
from benchfleet.agent.projects.messages import CaseRequest, ProjectRound
from benchfleet.agent.projects.round import time_round
from support.rounds import Rounds

SUITE = 'project = "demo"\n[[suite]]\nname = "s"\nkind = "command"\ncommand = "sleep 1000"\n'


def test_a_pair_that_would_overrun_the_budget_is_ended_and_is_not_called_broken(repo, monkeypatch):
    monkeypatch.setattr(passes, "_LEAST_PAIR_LIMIT", 0.2)
    rounds = Rounds(repo({"benchfleet.toml": SUITE}))
    request = replace(CaseRequest(tuple(side["s/wall"] for side in rounds.cases)), budget=0.3)
    (timing,) = time_round(rounds.node, ProjectRound(rounds.recipes, (request,))).content
    assert timing.failure.unmeasured and "--budget" in timing.failure.reason
    assert "still running on" in timing.failure.reason
