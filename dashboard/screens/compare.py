"""Compare: machines, a feature, instruction sets, revisions or runs."""

import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from benchfleet.agent.errors import NothingToCompare
from benchfleet.agent.names import short_revision
from benchfleet.dashboard import charts, colours, controls, tables
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.options import (
    BUILT_IN,
    GateOptions,
)
from benchfleet.orchestrator.model.results import Result, Series
from benchfleet.orchestrator.model.speeds import Scope, Speed
from benchfleet.orchestrator.model.wording import (
    natural_order,
)
from benchfleet.orchestrator.reports.comparison import comparison_table
from benchfleet.orchestrator.reports.markdown import escape
from benchfleet.orchestrator.reports.speeds import differences_table, speed_table
from benchfleet.orchestrator.reports.table import Table
from benchfleet.orchestrator.services import Lab

_CHOICES, _CHARTED, _AT_ONCE = 200, 60, 150  # More than these would slow the page.
_ALL = "all"
_NEEDS_TWO = "benchfleet serve  # and `benchfleet agent` on another machine; or `benchfleet import`"
_USUAL_FAMILIES = ("matmul/gemm/f32", "bandwidth/read", "unary/sigmoid/f32")

Known = Mapping[str, Node]


def page(lab: Lab) -> None:
    st.title("Compare")
    views: dict[str, Callable[[Lab, Known], None]] = {
        "machines": _machines,
        "a feature": _feature,
        "instruction sets": _levels,
        "revisions": partial(_stored, "revisions"),
        "runs": partial(_stored, "runs"),
    }
    if not (known := {node.name: node for node in lab.nodes.every()}):
        tables.nothing_yet("Nothing is measured yet.", "benchfleet run")
        return
    usual = "machines" if len(known) > 1 else "runs"
    try:
        views[controls.switch("What to compare", "what", list(views), usual)](lab, known)
    except NothingToCompare as error:
        st.info(escape(f"Nothing to compare: {error}."))


def _machines(lab: Lab, known: Known) -> None:
    if len(known) < 2:
        tables.nothing_yet("There is only one machine so far.", _NEEDS_TWO)
        return
    left, right = st.columns([1, 3])
    with left:
        baseline = controls.one_of("Baseline", "baseline", list(known))
    with right:
        rest = [name for name in known if name != baseline]
        rest.sort(key=lambda name: known[name].cpu == known[baseline].cpu)
        unlike = list({known[name].cpu: name for name in reversed(rest)}.values())[::-1][:2]
        if not (others := controls.some_of("Machines", "node", rest, unlike, "Choose some")):
            return
    latest, against = lab.machines.latest([baseline, *others]), f"against {baseline}"
    note = "Geometric means over the cases that are ok on all these machines."
    speeds = lab.machines.against(latest, baseline)
    summary = speed_table(speeds, f"Speed {against}", ("work", "node"), note)
    if not summary.rows:
        raise NothingToCompare("these machines have no case in common")
    _by_scope(summary, f"speed {against}", palette := colours.by_node(known.values(), others))
    with st.expander("As a table"):
        tables.show(summary, "speeds")
    shown = [known[name] for name in (baseline, *others)]
    facts = differences_table(shown, lab.machines.ceilings(shown, latest))
    _why(facts, latest, colours.by_node(known.values(), [baseline, *others]))
    st.subheader("Case by case")
    family, verdicts = _family(lab, [own for own in latest if own.node == baseline]), list[Any]()
    for node in others:
        try:
            asked = GateOptions(patterns=(family,))
            verdicts += lab.comparisons.compare("nodes", (baseline, node), asked).cases
        except NothingToCompare as error:
            st.caption(escape(str(error)))
    speeds = lab.comparisons.as_speeds(verdicts)
    cases = speed_table(speeds, f"{family} {against}", ("case", "node"))
    if cases.rows:
        charted = cases.rows[: _CHARTED * len(others)]
        charts.show(charts.ratios(charted, f"speed {against}", palette))
        with st.expander("As a table"):
            tables.show(cases, "cases")
    tables.offer_html(f"{', '.join(others)} {against}", [summary, facts, cases])


def _why(facts: Table[str], latest: Sequence[Result], palette: object) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        st.subheader("Why: what differs")
        tables.show(facts, "differences")
    with right:
        st.subheader("Read bandwidth, one core")
        reads = (own for own in latest if (own.project, own.params.get("op")) == (BUILT_IN, "read"))
        if plain := [result for result in reads if result.rates and "=" not in result.case]:
            charts.show(charts.size_curves(plain, nodes=palette))
        else:
            tables.nothing_yet("They have no bandwidth curves.", "benchfleet run bandwidth/read")


def _by_scope(table: Table[Speed], title: str, palette: object = None) -> None:
    for column, scope in zip(st.columns(2, gap="large"), Scope, strict=True):
        with column:
            st.subheader(scope.capitalize())
            if rows := [row for row in table.rows if row.scope == scope]:
                charts.show(charts.ratios(rows, title, palette))
    st.caption(escape(f"{table.notes[0]} Lines are 95% intervals."))


def _family_of(series: Series) -> str:
    """Return the prefix of cases that differ only in size and settings; or a project's suite."""
    depth = (3 if "dtype" in series.params else 2) if series.project == BUILT_IN else 1
    return "/".join(series.case.split("/")[:depth])


def _family(lab: Lab, latest: Sequence[Result]) -> str:
    work = st.query_params.get("work", "matmul")
    fitting = {_family_of(result) for result in latest if lab.machines.work_of(result) == work}
    default = next((name for name in (*_USUAL_FAMILIES, *sorted(fitting)) if name in fitting), None)
    families = sorted(set(map(_family_of, latest)), key=natural_order)
    with st.columns(3)[0]:
        return controls.one_of("Cases", "cases", families, default)


def _feature(lab: Lab, known: Known) -> None:
    probed = [node for node in known.values() if node.features]
    counts = Counter(feature for node in probed for feature in node.features)
    if not (parting := sorted(name for name, count in counts.items() if count < len(probed))):
        tables.nothing_yet("All machines so far have the same features.", _NEEDS_TWO)
        return
    with st.columns(3)[0]:
        feature = controls.one_of("Feature", "feature", parting, "avx512f")
    title = f"Nodes with {feature} against those without"
    note = f"These machines differ in more than {feature}: to see its own worth, compare "
    note += "instruction sets on one."
    table = speed_table(lab.machines.by_feature(probed, feature), title, ("work", "feature"), note)
    if not table.rows:
        raise NothingToCompare(f"nodes with {feature} and without have no case in common")
    _by_scope(table, f"speed with {feature}")
    tables.show(replace(table, notes=()), "feature")
    tables.offer_html(title, [table])


def _levels(lab: Lab, known: Known) -> None:
    with st.columns(3)[0]:
        node = known[controls.one_of("Machine", "on", list(known))]
    title = f"Instruction sets on {node.name}"
    if not (table := speed_table(lab.machines.by_level(node), title, ("case", "level"))).rows:
        where = f" --on {shlex.quote(f'node={node.name}')}" if node.in_fleet else ""
        command = f"benchfleet run unary/sigmoid/f32/3840{where}"
        both = f"{command}\n{command} --isa scalar"
        tables.nothing_yet("No case has run at two levels here.", both)
        return
    charts.show(charts.levels(table.rows[:_CHARTED]))
    tables.show(table, "levels")
    tables.offer_html(title, [table])


def _stored(what: str, lab: Lab, known: Known) -> None:
    if len(newest := lab.comparisons.choices(what, _CHOICES)) < 2:
        command = "benchfleet run" if what == "runs" else "benchfleet run --revision HEAD~5..HEAD"
        tables.nothing_yet(f"It takes two {what} with results.", command)
        return
    old, new = (f"{side}_{what[:-1]}" for side in ("old", "new"))
    choices = list(dict.fromkeys([*newest, *filter(None, map(st.query_params.get, (old, new)))]))
    columns = st.columns(4)
    with columns[0]:
        first = controls.one_of("From", old, choices, newest[1], short_revision)
    with columns[1]:
        second = controls.one_of("To", new, choices, newest[0], short_revision)
    measured = lab.comparisons.results_of(what, second)
    with columns[2]:
        node = controls.one_of("Machine", "on", sorted({result.node for result in measured}))
    with columns[3]:
        own = [result for result in measured if result.node == node]
        families = sorted(set(map(_family_of, own)), key=natural_order)
        default = _ALL if len(own) <= _AT_ONCE else families[0]
        family = controls.one_of("Cases", "only", [_ALL, *families], default)
    asked = GateOptions(patterns=() if family == _ALL else (family,), only_nodes=(node,))
    compared, against = lab.comparisons.compare(what, (first, second), asked), short_revision(first)
    title = f"{what[:-1].capitalize()} {short_revision(second)} against {against}, on {node}"
    speeds = speed_table(lab.comparisons.as_speeds(compared.cases), title, ("case", "node"))
    if worst := sorted(speeds.rows, key=lambda row: row.value)[:_CHARTED]:
        charts.show(charts.ratios(worst, f"speed against {what[:-1]} {against}"))
    tables.show(verdicts := comparison_table(compared), what)
    tables.offer_html(title, [speeds, replace(verdicts, title="Verdicts")])
