"""Compare: machines, a feature, instruction sets, revisions or runs."""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import streamlit as st

from benchfleet.agent.errors import NothingToCompare
from benchfleet.agent.names import short_revision
from benchfleet.dashboard import charts, colours, controls, tables
from benchfleet.orchestrator.history import comparison
from benchfleet.orchestrator.records import BUILT_IN, CaseRecord, GateTerms, Latest, NodeRecord
from benchfleet.orchestrator.reports.markdown import escape
from benchfleet.orchestrator.reports.sheet import Sheet
from benchfleet.orchestrator.reports.units import natural_order
from benchfleet.orchestrator.store import latest, nodes, results, timeline
from benchfleet.orchestrator.store.database import Database, Transaction
from benchfleet.orchestrator.views import standings
from benchfleet.orchestrator.views.comparison import comparison_sheet, speed_sheet
from benchfleet.orchestrator.views.standings import Scope

_CHOICES, _CHARTED, _AT_ONCE, _ALL = 200, 60, 150, "all"
_NEEDS_TWO = "benchfleet serve  # and `benchfleet agent` on another machine; or `benchfleet import`"


def page(database: Database) -> None:
    st.title("Compare")
    views: dict[str, Callable[[Transaction, Sequence[NodeRecord]], None]] = {
        "machines": _machines,
        "a feature": _feature,
        "instruction sets": _levels,
        "revisions": partial(_stored, "revisions"),
        "runs": partial(_stored, "runs"),
    }
    with database.reading() as transaction:
        if not (known := nodes.list_nodes(transaction)):
            tables.nothing_yet("Nothing is measured yet.", "benchfleet run")
            return
        what = controls.switch(
            "What to compare", "what", list(views), "machines" if known[1:] else "runs"
        )
        try:
            views[what](transaction, known)
        except NothingToCompare as error:
            st.info(escape(f"Nothing to compare: {error}."))


def _machines(transaction: Transaction, known: Sequence[NodeRecord]) -> None:
    names = [node.name for node in known]
    if len(names) < 2:
        tables.nothing_yet("There is only one machine so far.", _NEEDS_TWO)
        return
    left, right = st.columns([1, 3])
    with left:
        baseline = controls.one_of("Baseline", "baseline", names)
    with right:
        own = next(it.cpu for it in known if it.name == baseline)
        rest = sorted((it for it in known if it.name != baseline), key=lambda it: it.cpu == own)
        unlike = list({it.cpu: it.name for it in reversed(rest)}.values())[::-1][:2]
        others = controls.some_of(
            "Machines", "node", [it.name for it in rest], unlike, "Choose some"
        )
    if not others:
        return
    chosen = [node for name in (baseline, *others) for node in known if node.name == name]
    found = latest.latest(transaction, [baseline, *others])
    summary, facts = (
        standings.against_baseline(found, baseline),
        standings.differences(chosen, found),
    )
    palette = colours.by_node(known, others)
    if not summary.rows:
        raise NothingToCompare("these machines have no case in common")
    _by_scope(summary, f"speed against {baseline}", palette)
    with st.expander("As a table"):
        tables.table(summary, "speeds")
    left, right = st.columns(2, gap="large")
    with left:
        st.subheader("Why: what differs")
        tables.table(facts, "differences")
    with right:
        st.subheader("Read bandwidth, one core")
        curves = results.find(
            transaction, ["bandwidth/read"], nodes=[baseline, *others], project=BUILT_IN
        )
        present = {(node.name, node.cpu) for node in chosen}
        if plain := [
            vars(it)
            for it in curves
            if it.rates and "=" not in it.case and (it.node, it.cpu) in present
        ]:
            charts.show(
                charts.size_curves(plain, nodes=colours.by_node(known, [baseline, *others]))
            )
        else:
            tables.nothing_yet("They have no bandwidth curves.", "benchfleet run bandwidth/read")
    st.subheader("Case by case")
    family = _family([one for one in found if one.node == baseline])
    compared = []
    for node in others:
        try:
            compared.append(
                comparison.compare(
                    transaction, "nodes", (baseline, node), [family], GateTerms.threshold
                )
            )
        except NothingToCompare as error:
            st.caption(escape(str(error)))
    cases = speed_sheet(
        [case for one in compared for case in one.cases], f"{family} against {baseline}"
    )
    if cases.rows:
        charts.show(
            charts.ratios(
                cases.rows[: _CHARTED * len(others)], "case", f"speed against {baseline}", palette
            )
        )
        with st.expander("As a table"):
            tables.table(cases, "cases")
    tables.offer_html(f"{', '.join(others)} against {baseline}", [summary, facts, cases])


def _by_scope(sheet: Sheet, title: str, palette: object = None) -> None:
    for column, scope in zip(st.columns(2, gap="large"), Scope, strict=True):
        with column:
            st.subheader(scope.capitalize())
            if rows := [row for row in sheet.rows if row["scope"] == scope]:
                charts.show(charts.ratios(rows, "work", title, palette))
    st.caption(escape(f"{sheet.notes[0]} Lines are 95% intervals."))


def _family_of(case: CaseRecord) -> str:
    """The cases that differ only in size and settings; or a project's suite."""
    depth = (3 if "dtype" in case.params else 2) if case.project == BUILT_IN else 1
    return "/".join(case.name.split("/")[:depth])


def _family(found: Sequence[Latest]) -> str:
    sizes = Counter(_family_of(one.case) for one in found)
    work = st.query_params.get("work", "matmul")
    fitting = {_family_of(one.case) for one in found if standings.work_of(one.case) == work}
    usual = (
        it for it in ("matmul/gemm/f32", "bandwidth/read", "unary/sigmoid/f32") if it in fitting
    )
    default = next(usual, min(fitting, default=None))
    with st.columns(3)[0]:
        return controls.one_of("Cases", "cases", sorted(sizes, key=natural_order), default)


def _feature(transaction: Transaction, known: Sequence[NodeRecord]) -> None:
    probed = [node for node in known if node.features]
    counts = Counter(feature for node in probed for feature in node.features)
    if not (parting := sorted(it for it, count in counts.items() if count < len(probed))):
        tables.nothing_yet("All machines so far have the same features.", _NEEDS_TWO)
        return
    with st.columns(3)[0]:
        feature = controls.one_of("Feature", "feature", parting, "avx512f")
    sheet = standings.by_feature(
        probed, latest.latest(transaction, [it.name for it in probed]), feature
    )
    if not sheet.rows:
        raise NothingToCompare(f"nodes with {feature} and without have no case in common")
    _by_scope(sheet, f"speed with {feature}")
    tables.table(replace(sheet, notes=()), "feature")
    tables.offer_html(str(sheet.title), [sheet])


def _levels(transaction: Transaction, known: Sequence[NodeRecord]) -> None:
    with st.columns(3)[0]:
        name = controls.one_of("Machine", "on", [node.name for node in known])
    node = next(it for it in known if it.name == name)
    sheet = standings.by_level(node, latest.latest(transaction, [name]))
    if not sheet.rows:
        where = f" --on {shlex.quote(f'node={name}')}" * node.in_fleet
        command = f"benchfleet run unary/sigmoid/f32/3840{where}"
        tables.nothing_yet(
            "No case has run at two levels here.", f"{command}\n{command} --isa scalar"
        )
        return
    charts.show(charts.levels(sheet.rows[:_CHARTED]))
    tables.table(sheet, "levels")
    tables.offer_html(str(sheet.title), [sheet])


def _stored(what: str, transaction: Transaction, known: Sequence[NodeRecord]) -> None:
    lister = timeline.measured_runs if what == "runs" else timeline.measured_revisions
    newest = [str(it) for it in lister(transaction, _CHOICES)]
    if len(newest) < 2:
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
    run = controls.as_number(second) if what == "runs" else None
    if not (measured := timeline.cases_measured(transaction, run=run, revision=second)):
        raise NothingToCompare(f"{what[:-1]} {second} has no results")
    with columns[2]:
        name = controls.one_of("Machine", "on", sorted(measured))
    with columns[3]:
        cases = {case.id: case for case in latest.list_cases(transaction)}
        families = sorted({_family_of(cases[it]) for it in measured[name]}, key=natural_order)
        default = _ALL if len(measured[name]) <= _AT_ONCE else families[0]
        family = controls.one_of("Cases", "only", [_ALL, *families], default)
    patterns = [] if family == _ALL else [family]
    compared = comparison.compare(
        transaction, what, (first, second), patterns, GateTerms.threshold, [name]
    )
    sides = f"{short_revision(second)} against {short_revision(first)}"
    title = f"{what[:-1].capitalize()} {sides}, on {name}"
    speeds, verdicts = speed_sheet(compared.cases, title), comparison_sheet(compared)
    if speeds.rows:
        worst = sorted(speeds.rows, key=lambda row: row["value"])[:_CHARTED]
        charts.show(
            charts.ratios(worst, "case", f"speed against {what[:-1]} {short_revision(first)}")
        )
    tables.table(verdicts, what)
    tables.offer_html(title, [speeds, replace(verdicts, title="Verdicts")])
