"""`rank`: its command on fixed values, and its rule and winners on made-up ones."""

import math
import random

import pytest

from benchfleet.agent.engine.messages import CaseTiming, Failure, SuiteCase
from benchfleet.agent.measure.messages import Measurement, Reading, Status
from benchfleet.agent.metrics import TIME
from benchfleet.orchestrator.analysis import competitors, winners
from benchfleet.orchestrator.analysis.ranking import UntilRanked
from benchfleet.orchestrator.api import Client
from benchfleet.orchestrator.model.rankings import Ranked
from benchfleet.orchestrator.model.verdicts import GateSettings, Trial
from support.projects import fixed

VALUES = {"dot_a/8": 1.3, "dot_b/8": 1, "dot_auto/8": 1.01, "dot_c/8": 1.31, "other/8": 9}
VALUES |= {"dot_a/64": 2, "dot_b/64": 3, "dot_auto/64": 3, "dot_c/64": 6}


def test_entries_are_ranked_within_their_groups_and_a_poor_pick_fails(repo):
    project = repo(fixed(**VALUES))
    rows = project.json("rank", "fixed/dot_{}/*", "--chosen", "auto", status=1)
    assert [(row["group"], row["entry"], row["rank"]) for row in rows] == [
        *(("fixed/dot_{}/8", *place) for place in (("b", 1), ("auto", 1), ("a", 3), ("c", 3))),
        *(("fixed/dot_{}/64", *place) for place in (("a", 1), ("auto", 2), ("b", 2), ("c", 4))),
    ]
    assert [rows[2][name] for name in ("low", "change", "high")] == pytest.approx([0.3] * 3)
    shown = project.run("rank", "--run", 1, status=1).stdout
    assert "auto loses to a in fixed/dot_{}/64" in shown
    best = project.json("rank", "--run", 1, "--winners", status=1)
    assert [(row["winner"], row["ties"]) for row in best] == [("b", ["auto"]), ("a", [])]
    assert "the entries are" in project.run("rank", "--run", 1, "--chosen", "x", status=2).stderr
    with Client() as client:
        found = client.rank("fixed/dot_{}/8", folder=project.folder, chosen="auto")
    assert found and list(found.entries["entry"]) == ["b", "auto", "a", "c"]


def test_a_group_that_is_not_all_ranked_has_no_winner(repo):
    project = repo(fixed(dot_a=0, dot_b=5, sum_a=1, sum_b=2))
    assert project.json("rank", "fixed/dot_{}", "--winners", status=4) == []
    rows = project.json("rank", "fixed/sum_{}", "--budget", "0.001s", status=4)
    assert [row["rank"] for row in rows] == [None, None]


def test_variants_compete_where_the_pattern_has_no_mark(repo):
    variant = '[[variant]]\nname = "{0}"\nbuild = "sed -i s/,1,/,{0},/ values.csv"\n'
    project = repo(fixed(rest=variant.format(2) + variant.format(3), it=1))
    rows = project.json("rank", "fixed", "--variant", "all")
    assert [(row["group"], row["entry"], row["value"]) for row in rows] == [
        ("fixed/it", "2", 2),
        ("fixed/it", "3", 3),
    ]


def test_built_in_kernels_compete_by_level(repo):
    case = "unary/abs/f32/3840"
    rows = repo().json("rank", case, "--isa", "best,scalar", "--threshold", "10%")
    assert [(row["group"], row["rank"]) for row in rows] == [(case, 1), (case, 2)]
    assert (rows[1]["entry"], rows[1]["isa"]["set_by"]) == ("scalar", "compiler")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["fixed/dot_a/*"], 2, "nothing competes"),
        (["fixed/{}_{}"], 2, "at most one"),
        (["fixed/mul_{}/*"], 2, "no case matches fixed/mul_{}/*"),
        (["fixed/oth{}/*"], 4, "no group has two entries"),
        (["fixed/dot_{}/*", "--chosen", "best"], 2, 'no entry is named "best"'),
    ],
)
def test_a_ranking_of_nothing_does_not_pass(repo, arguments, status, message):
    assert message in repo(fixed(**VALUES)).run("rank", *arguments, status=status).stderr


@pytest.mark.parametrize(
    ("pattern", "case", "place"),
    [
        ("n/dot_{}", "n/dot_avx2/64", ("n/dot_{}/64", "avx2")),
        ("n/*_{}/*", "n/dot_f32_neon/8/isa=neon", ("n/dot_f32_{}/8/isa=neon", "neon")),
        ("t/test_dot[{}-*]", "t/test_dot[simd-9]", ("t/test_dot[{}-9]", "simd")),
        ("n/{}/64", "n/a/b/64", None),
    ],
)
def test_the_mark_parts_a_name_into_its_group_and_its_entry(pattern, case, place):
    assert competitors.places(pattern, {case: ("", "")}, "avx2").get(case) == place


def ranks_of(costs, chance, breaks=lambda name: False):
    """Follow the rule on processes that are each off by about 2%, and now and then by far more."""

    def measured(case):
        noise = chance.gauss(0, 0.02) + (chance.random() < 0.03) * 0.4
        return Measurement(case.name, [Reading(TIME, [[costs[case.name] * math.exp(noise)]])])

    def timing(request, replicates):
        for side, case in enumerate(request.sides):
            if case and breaks(case.name):
                return CaseTiming(request, failure=Failure(side, Status.FAILED, "it crashed"))
        found = [[measured(case) for case in request.sides if case] for _ in range(replicates)]
        return CaseTiming(request, found, seconds=0.01)

    trials = {name: Trial(name, None, SuiteCase(name, "s"), tests=len(costs)) for name in costs}
    rule = UntilRanked(trials, dict.fromkeys(costs, "group"), GateSettings())
    while wave := rule.next_wave(1, 0):
        rule.record([timing(request, wave[0].replicates) for request in wave[0].requests])
    rows = [row(name) for name in costs]
    return {row.entry: row.rank for row in winners.ranks(rows, list(rule.trials.values()), 0.02)}


def row(entry, rank=None, cpu="x", node=None, change=0):
    names = {"group": "group", "entry": entry, "case": entry, "node": node or cpu}
    return Ranked(**names, cpu=cpu, rank=rank, change=change, metric=TIME)


@pytest.mark.parametrize("seed", range(10))
def test_equal_entries_tie_and_a_slower_one_does_not(seed):
    costs = {"slow": 2, "near": 1.08, **{f"equal{number}": 1 for number in range(5)}}
    found = ranks_of(costs, random.Random(seed))
    assert found == dict.fromkeys(costs, 1) | {"near": 6, "slow": 7}


def test_another_leads_once_the_leader_has_crashed():
    calls = []

    def breaks(name):
        calls.append(name)
        return name == "best" and calls.count(name) > 3

    found = ranks_of({"best": 1, "good": 2, "poor": 3}, random.Random(0), breaks)
    assert found == {"best": None, "good": 1, "poor": 2}


def test_winners_are_as_few_as_ties_allow_and_told_apart_by_features():
    avx2 = {"sse4.2", "avx", "avx2"}
    features = {"zen3": avx2, "haswell": avx2, "zen5": avx2 | {"avx512f", "avx512bw"}}
    rows = [row("wide", 1, "zen5"), row("narrow", 2, "zen5"), row("narrow", 1, "haswell")]
    rows += [row("unrolled", 1, "zen3", change=-0.01), row("narrow", 1, "zen3")]
    found = {
        row.cpu: (row.winner, row.has, row.lacks) for row in winners.winners(rows, features, None)
    }
    narrow = "narrow", [], ["avx512f"]
    assert found == {"zen5": ("wide", ["avx512f"], []), "zen3": narrow, "haswell": narrow}


def test_winners_say_where_features_do_not_tell_and_where_nodes_disagree():
    rows = [row("a", 1, "x"), row("b", 1, "y", "y1"), row("b", 2, "y", "y2", 0.03)]
    rows += [row("a", 2, "y", "y1", 0.2), row("a", 1, "y", "y2")]
    _, found = winners.winners(rows, {"x": {"avx2"}, "y": {"avx2"}}, None)
    assert (found.winner, found.separated, found.agreed) == ("b", False, False)
