"""The views of Compare that set hardware side by side: machines, a feature, instruction sets."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import streamlit as st

from benchfleet.agent.errors import NothingToCompare
from benchfleet.agent.metrics import FIRST
from benchfleet.dashboard import charts, colours, controls, ratio_charts, tables
from benchfleet.dashboard.colours import NodeStyle
from benchfleet.dashboard.screens.families import families
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model.nodes import Node, NodeMode
from benchfleet.orchestrator.model.options import BUILT_IN, GateOptions
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.speeds import Scope, Speed
from benchfleet.orchestrator.model.verdicts import CaseVerdict
from benchfleet.orchestrator.reports.speeds import differences_table, speed_table
from benchfleet.orchestrator.reports.table import Table
from benchfleet.orchestrator.services import Lab

Known = Mapping[str, Node]

_CHARTED = 60  # More lines would slow the page.
_NEEDS_TWO = "benchfleet serve  # and `benchfleet agent` on another machine; or `benchfleet import`"
_USUAL_FAMILIES = ("matmul/gemm/f32", "bandwidth/read", "unary/sigmoid/f32")
_LOWEST = "each case's lowest"


def machines(lab: Lab, known: Known) -> None:
    if len(known) < 2:
        tables.nothing_yet("There is only one machine so far.", _NEEDS_TWO)
        return
    baseline, others, metric = _choose_machines(lab, known)
    if not others:
        st.info("Choose a machine to set against the baseline.")
        return
    shown, against = [known[name] for name in (baseline, *others)], f"against {baseline}"
    timed = lab.machines.latest([node.name for node in shown])
    latest = timed if metric == FIRST else lab.machines.latest([baseline, *others], metric)
    theirs = {(own.project, own.case) for own in latest if own.node != baseline}
    if not (
        common := [
            own for own in latest if own.node == baseline and (own.project, own.case) in theirs
        ]
    ):
        raise NothingToCompare("these machines have no case in common")
    note = "Geometric means over the cases that are ok on all these machines."
    title = f"speed {against}" if metric == FIRST else f"times as good as {baseline} in {metric}"
    ratios = lab.machines.against(latest, baseline)
    summary = speed_table(ratios, title, ("work", "node"), note, metric)
    palette = colours.by_node(known.values(), others)
    if summary.rows:  # It takes only cases on one thread or on all, with no other setting.
        _by_scope(summary, title, palette)
        with st.expander("As a table"):
            tables.show(summary, "speeds")
    facts = differences_table(shown, lab.machines.ceilings(shown, timed))
    _why(facts, timed, colours.by_node(known.values(), [baseline, *others]))

    def case_by_case(*patterns: str) -> Table[Speed]:
        verdicts, asked = list[CaseVerdict](), GateOptions(patterns=patterns, metrics=(metric,))
        for node in others:
            with suppress(NothingToCompare):  # Such a node is named under the chart.
                verdicts += lab.comparisons.compare("nodes", (baseline, node), asked).cases
        speeds = lab.comparisons.as_speeds(verdicts)
        return speed_table(speeds, "Case by case", ("case", "node"), metric=metric)

    st.subheader("Case by case")
    _cases(case_by_case(_family(lab, common)), others, title, palette)
    whole = f"{', '.join(others)} {against}"
    tables.offer_html(whole, lambda: [summary, facts, case_by_case()])


def _choose_machines(lab: Lab, known: Known) -> tuple[str, list[str], str]:
    before = st.query_params.get("baseline", "")

    def swap(address: controls.Parameters) -> None:
        """Where a compared machine becomes the baseline, the old baseline takes its place."""
        if "node" in address:
            address["node"] = [
                before if [own] == address["baseline"] else own for own in address["node"]
            ]

    in_service = [name for name, node in known.items() if node.mode != NodeMode.RETIRED]
    left, middle, right = st.columns([1, 2, 1])
    with left:
        usual = next(iter(in_service), None)
        before = baseline = controls.one_of("Baseline", "baseline", list(known), usual, adjust=swap)
    with middle:
        rest = [name for name in known if name != baseline]
        rest.sort(key=lambda name: (name not in in_service, known[name].cpu == known[baseline].cpu))
        firsts = {known[name].cpu: name for name in reversed(rest)}.values()
        unlike = sorted(firsts, key=rest.index)[:2]
        others = controls.some_of("Machines", "node", rest, unlike, "Choose some", ["cases"])
    with right:
        return baseline, others, controls.metric(lab.histories.further_metrics(), ["cases"])


def _cases(table: Table[Speed], others: Sequence[str], title: str, palette: NodeStyle) -> None:
    if table.rows:
        ratio_charts.speeds(table.rows[: _CHARTED * len(others)], title, palette)
        with st.expander("As a table, with the values"):
            tables.show(table, "cases")
    if lacking := [name for name in others if all(row.of != name for row in table.rows)]:
        st.caption(
            escape(f"None of these cases is ok on both the baseline and {', '.join(lacking)}.")
        )


def _why(facts: Table[str], latest: Sequence[Result], palette: NodeStyle) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        st.subheader("Why: what differs")
        tables.show(facts, "differences")
    with right:
        st.subheader("Read bandwidth, one core")
        reads = (own for own in latest if (own.project, own.params.get("op")) == (BUILT_IN, "read"))
        if plain := [result for result in reads if result.rates and "=" not in result.case]:
            charts.size_curves(plain, nodes=palette)
        else:
            tables.nothing_yet("They have no bandwidth curves.", "benchfleet run bandwidth/read")


def _by_scope(table: Table[Speed], title: str, palette: NodeStyle | None = None) -> None:
    for column, scope in zip(st.columns(2, gap="large"), Scope, strict=True):
        with column:
            st.subheader(scope.capitalize())
            if rows := [row for row in table.rows if row.scope == scope]:
                ratio_charts.speeds(rows, title, palette)
            else:
                st.caption("They share no case of this kind.")
    st.caption(escape(f"{table.notes[0]} Lines are 95% intervals."))


def _family(lab: Lab, common: Sequence[Result]) -> str:
    work = st.query_params.get("work", "matmul")
    fitting = families(own for own in common if lab.machines.work_of(own) == work)
    default = next((name for name in (*_USUAL_FAMILIES, *fitting) if name in fitting), None)
    with st.columns(3)[0]:
        return controls.one_of("Cases", "cases", families(common), default)


def feature(lab: Lab, known: Known) -> None:
    probed = [node for node in known.values() if node.features and node.mode != NodeMode.RETIRED]
    counts = Counter(name for node in probed for name in node.features)
    if not (parting := sorted(name for name, count in counts.items() if count < len(probed))):
        tables.nothing_yet("All machines so far have the same features.", _NEEDS_TWO)
        return
    left, middle, _ = st.columns(3)
    with left:
        chosen = controls.one_of("Feature", "feature", parting, "avx512f")
    with middle:
        metric = controls.metric(lab.histories.further_metrics())
    title = f"Nodes with {chosen} against those without"
    note = f"These machines differ in more than {chosen}: to see its own worth, compare "
    note += "instruction sets on one."
    speeds = lab.machines.by_feature(probed, chosen, metric)
    if not (table := speed_table(speeds, title, ("work", "feature"), note)).rows:
        raise NothingToCompare(f"nodes with {chosen} and without have no case in common")
    _by_scope(table, f"{'speed' if metric == FIRST else metric} with {chosen}")
    tables.show(replace(table, notes=()), "feature")
    tables.offer_html(title, lambda: [table])


def levels(lab: Lab, known: Known) -> None:
    left, middle, _ = st.columns(3)
    with left:
        node = known[controls.one_of("Machine", "on", list(known), clears=["level"])]
    if not (speeds := lab.machines.by_level(node)).rows:
        where = f" --on {shlex.quote(f'node={node.name}')}" if node.in_fleet else ""
        command = f"benchfleet run unary/sigmoid/f32/3840{where}"
        both = f"{command}\n{command} --isa scalar"
        tables.nothing_yet("No case has run at two levels here.", both)
        return
    with middle:
        measured = [_LOWEST, *dict.fromkeys(row.of for row in speeds.rows)]
        baseline = controls.one_of("Baseline", "level", measured, pinned=False)
    speeds = speeds if baseline == _LOWEST else lab.machines.by_level(node, baseline)
    title = f"Instruction sets on {node.name}"
    table: Table[Any] = speed_table(speeds, title, ("case", "level"))
    ratio_charts.speeds(table.rows[:_CHARTED], f"speed against {baseline}")
    tables.show(table, "levels")
    tables.offer_html(title, lambda: [table])
