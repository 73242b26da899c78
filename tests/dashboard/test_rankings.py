"""A fleet's ranking, from simulated nodes to its heat maps."""

import pytest
import streamlit as st

from benchfleet.agent import tasks
from benchfleet.agent.engine.messages import CaseTiming
from benchfleet.agent.measure.messages import Measurement, Reading, RoundReport
from benchfleet.agent.metrics import TIME
from benchfleet.orchestrator.jobs.ranking import KernelRanking
from support import simulation
from support.in_process import as_json
from support.pages import page, words

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
PATTERN = "unary/abs/f32"


class Node(simulation.SimulatedNode):
    """Its best level is the fastest, but for the smallest size, where sse4.2 is."""

    def answer(self, task, *arguments):
        if task is tasks.introduce:
            return super().answer(task, *arguments)
        rule = arguments[1].rule
        while wave := rule.next_wave(1, 0):
            rule.record([self._pairs(request, wave[0].replicates) for request in wave[0].requests])
        return RoundReport(rule, self.machine, self.noise, 0.1, 0)

    def _pairs(self, request, replicates):
        def measured(name):
            lower = {"sse4.2": 0.8 if "/3840" in name else 3, "avx2": 1.5}
            return Measurement(name, [Reading(TIME, [[lower.get(name.partition("isa=")[2], 1)]])])

        sides = [measured(case.name) for case in request.sides if case]
        return CaseTiming(request, [sides] * replicates, 0.01)


def rank_on_two_cpus(database):
    machines = {"new": ("New <b>", simulation.AVX512), "old": ("Old", simulation.AVX2)}
    nodes = {name: Node(simulation.machine(*cpu, cores=1)) for name, cpu in machines.items()}
    coordinator = simulation.coordinator_of(database, simulation.SimulatedCluster(**nodes))
    simulation.steps(coordinator, 3)
    request = KernelRanking(competitors=PATTERN, patterns=(PATTERN,), isa=("all",))
    simulation.finish(database, coordinator, simulation.submit(database, request))


def test_each_cpu_has_its_winners_in_json_and_on_both_pages(database, database_url, monkeypatch):
    monkeypatch.setenv("BENCHFLEET_DB", database_url)
    st.cache_resource.clear()
    assert not page("compare", what="rankings").get("vega_lite_chart")
    rank_on_two_cpus(database)
    winners = as_json("rank", "--run", 1, "--winners")
    found = {("3840" in row["group"], *row["nodes"], row["winner"], *row["has"]) for row in winners}
    assert found == {
        (True, "new", "sse4.2"),
        (True, "old", "sse4.2"),
        (False, "new", "avx512", "avx512f"),
        (False, "old", "avx2"),
    }
    for app in (page("compare", what="rankings"), page("runs", run="1")):
        assert len(app.get("vega_lite_chart")) == 2 and "The winner on each CPU" in words(app)
    st.cache_resource.clear()
