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
from benchfleet.dashboard.screens.families import family_of
from benchfleet.dashboard.screens.machine import broken_cases
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model.nodes import Node, NodeMode
from benchfleet.orchestrator.model.options import BUILT_IN, CompareOptions
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.speeds import Scope, Speed, Speeds
from benchfleet.orchestrator.model.verdicts import CaseVerdict
from benchfleet.orchestrator.model.wording import counted, joined, natural_order
from benchfleet.orchestrator.reports import dates
from benchfleet.orchestrator.reports.speeds import (
    Fact,
    basis_table,
    broken_table,
    differences_table,
    speed_table,
    without_ratio_table,
)
from benchfleet.orchestrator.reports.table import Table
from benchfleet.orchestrator.services import Lab

Known = Mapping[str, Node]

_CHARTED = 60  # More lines would slow the page.
_NEEDS_TWO = "benchfleet serve  # and `benchfleet agent` on another machine; or `benchfleet import`"
_USUAL_FAMILIES = ("matmul/gemm/f32", "bandwidth/read", "unary/sigmoid/f32")
_LOWEST = "each case's lowest"
_MEANS = "Geometric means over stated cases, at the latest revision shared with the baseline."


def machines(lab: Lab, known: Known) -> None:
    if len(known) < 2:
        tables.nothing_yet("There is only one machine so far.", _NEEDS_TWO)
        return
    baseline, others, metric = _choose_machines(lab, known)
    if not others:
        st.info("Choose a machine to set against the baseline.")
        return
    shown, against = [known[name] for name in (baseline, *others)], f"against {baseline}"
    found = lab.machines.compare(shown[0], shown[1:], metric)
    broken = broken_table(found.broken)
    if broken.rows:
        broken_cases(f"These machines have {counted(len(broken.rows), 'broken result')}.", broken)
    if not found.shared:
        raise NothingToCompare("these machines have no case in common")
    title = f"speed {against}" if metric == FIRST else f"times as good as {baseline} in {metric}"
    summary = speed_table(found.speeds, title, ("work", "node"), _MEANS, metric)
    palette = colours.by_node(known.values(), others)
    if summary.rows:
        _by_scope(summary, title, palette)
        with st.expander("As a table"):
            tables.show(summary, "speeds")
    _basis(found.speeds)
    facts = differences_table(shown, found)
    _why(facts, found.compared, colours.by_node(known.values(), [baseline, *others]))

    def verdicts(project: str | None = None, *patterns: str) -> list[CaseVerdict]:
        cases, asked = (
            list[CaseVerdict](),
            CompareOptions(patterns=patterns, metrics=(metric,), project=project),
        )
        for node in others:
            with suppress(NothingToCompare):  # Such a node is named under the chart.
                cases += lab.comparisons.compare("nodes", (baseline, node), asked).cases
        return cases

    def ratios(cases: Sequence[CaseVerdict]) -> Table[Speed]:
        speeds = lab.comparisons.as_speeds(cases)
        return speed_table(speeds, "Case by case", ("case", "node"), metric=metric)

    def report() -> list[Table[Any]]:
        first = replace(summary, about=dates.measured_by_node(found.compared))
        basis, cases = basis_table(found.speeds.standings), verdicts()
        rest: list[Table[Any]] = [basis, broken, facts, ratios(cases), without_ratio_table(cases)]
        return [first, *(table for table in rest if table.rows)]

    st.subheader("Case by case")
    of_family = verdicts(*_family(lab, found.shared))
    _cases(ratios(of_family), others, title, palette)
    if (without_ratio := without_ratio_table(of_family)).rows:
        tables.show(without_ratio)
    tables.offer_csv("cases", lambda: Table(verdicts(), [], CaseVerdict))
    tables.offer_html(f"{', '.join(others)} {against}", report)


def _choose_machines(lab: Lab, known: Known) -> tuple[str, list[str], str]:
    before = st.query_params.get("baseline", "")

    def swap(address: controls.Parameters) -> None:
        """Where a compared machine becomes the baseline, the old baseline takes its place."""
        if "node" in address:
            address["node"] = [
                before if [name] == address["baseline"] else name for name in address["node"]
            ]

    left, middle, right = st.columns([1, 2, 1])
    with right:
        metric = controls.metric(lab.histories.further_metrics())
    usual_baseline, partners = None, list[str]()
    if before not in known or not known.keys() & set(st.query_params.get_all("node")):
        usual_baseline, partners = lab.machines.usual_comparison(known, before, metric) or (
            None,
            [],
        )
    with left:
        baseline = controls.one_of("Baseline", "baseline", list(known), usual_baseline, adjust=swap)
    before = baseline
    with middle:
        rest = [name for name in known if name != baseline]
        others = controls.some_of("Machines", "node", rest, partners, "Choose some")
    if not (others or partners) and "node" not in st.query_params:
        raise NothingToCompare(f"no other machine has measured any of the cases of {baseline}")
    return baseline, others, metric


def _basis(speeds: Speeds) -> None:
    if speeds.standings:
        with st.expander("What each speed is measured on", expanded=not speeds.rows):
            tables.show(basis_table(speeds.standings), "ranked-cases")


def _cases(table: Table[Speed], others: Sequence[str], title: str, palette: NodeStyle) -> None:
    if table.rows:
        ratio_charts.speeds(table.rows[: _CHARTED * len(others)], title, palette)
        with st.expander("As a table, with the values"):
            tables.show(table, "family")
    if lacking := [name for name in others if all(row.of != name for row in table.rows)]:
        st.caption(escape(f"None of these cases gives a ratio for {', '.join(lacking)}."))


def _why(facts: Table[Fact], latest: Sequence[Result], palette: NodeStyle) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        st.subheader("Why: what differs")
        tables.show(facts, "differences")
    with right:
        st.subheader("Read bandwidth, one core")
        reads = (row for row in latest if (row.project, row.params.get("op")) == (BUILT_IN, "read"))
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
                st.caption("They do not share the cases that this needs.")
    st.caption(escape(f"{table.notes[0]} Lines are 95% intervals."))


def _family(lab: Lab, shared: Sequence[Result]) -> tuple[str, str]:
    """Offer the families of the shared cases, and return the chosen one after its project."""
    several = len({result.project for result in shared}) > 1

    def name(result: Result) -> str:
        is_named = several and result.project != BUILT_IN
        return joined(is_named and result.project, family_of(result), by=": ")

    by_name = {name(result): (result.project, family_of(result)) for result in shared}
    work = st.query_params.get("work", "matmul")
    measured = [result for result in shared if result.value]
    fitting = [result for result in measured if lab.machines.work_of(result) == work] or measured
    names = sorted(set(map(name, fitting)), key=natural_order)
    default = next((usual for usual in (*_USUAL_FAMILIES, *names) if usual in names), None)
    with st.columns(3)[0]:
        choices = sorted(by_name, key=natural_order)
        return by_name[controls.one_of("Cases", "cases", choices, default)]


def feature(lab: Lab, known: Known) -> None:
    probed = [node for node in known.values() if node.features and node.mode != NodeMode.RETIRED]
    counts = Counter(name for node in probed for name in node.features)
    if not (parting := sorted(name for name, count in counts.items() if count < len(probed))):
        tables.nothing_yet("All machines so far have the same features.", _NEEDS_TWO)
        return
    left, middle, _ = st.columns(3)
    with middle:
        metric = controls.metric(lab.histories.further_metrics())
    latest = lab.machines.latest([node.name for node in probed], metric)
    standings = lab.machines.rankings(latest, *Scope)
    telling = lab.machines.telling_features(standings, probed)
    with left:
        usual = "avx512f" if "avx512f" in telling else next(iter(telling), None)
        chosen = controls.one_of("Feature", "feature", parting, usual)
    title = f"Nodes with {chosen} against those without"
    note = f"These machines differ in more than {chosen}: to see its own worth, compare "
    note += "instruction sets on one."
    speeds = lab.machines.by_feature(standings, probed, chosen)
    if not (table := speed_table(speeds, title, ("work", "feature"), note)).rows:
        _basis(speeds)
        raise NothingToCompare(f"no ranking has both a node with {chosen} and one without")
    _by_scope(table, f"{'speed' if metric == FIRST else metric} with {chosen}")
    tables.show(replace(table, notes=()), "feature")
    _basis(speeds)
    dated = replace(table, about=dates.measured_by_node(latest))
    tables.offer_html(title, lambda: [dated, basis_table(standings)])


def levels(lab: Lab, known: Known) -> None:
    left, middle, _ = st.columns(3)
    with left:
        candidates = [] if st.query_params.get("on") in known else lab.machines.nodes_with_levels()
        usual = next((name for name in candidates if _has_levels(lab, known[name])), None)
        node = known[controls.one_of("Machine", "on", list(known), usual)]
    latest = lab.machines.latest([node.name])
    if not (speeds := lab.machines.by_level(node, latest)).rows:
        where = f" --on {shlex.quote(f'node={node.name}')}" if node.in_fleet else ""
        command = f"benchfleet run unary/sigmoid/f32/3840{where}"
        both = f"{command}\n{command} --isa scalar"
        tables.nothing_yet("No case has run at two levels here.", both)
        return
    with middle:
        measured = [_LOWEST, *dict.fromkeys(row.of for row in speeds.rows)]
        baseline = controls.one_of("Baseline", "level", measured, pinned=False)
    speeds = speeds if baseline == _LOWEST else lab.machines.by_level(node, latest, baseline)
    title = f"Instruction sets on {node.name}"
    table: Table[Any] = speed_table(speeds, title, ("case", "level"))
    ratio_charts.speeds(table.rows[:_CHARTED], f"speed against {baseline}")
    tables.show(table, "levels")
    tables.offer_html(title, lambda: [replace(table, about=dates.measured_by_node(latest))])


def _has_levels(lab: Lab, node: Node) -> bool:
    return bool(lab.machines.by_level(node, lab.machines.latest([node.name])).rows)
