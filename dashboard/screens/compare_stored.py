"""The views of Compare that set two revisions, or two runs, against each other."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter

import streamlit as st

from benchfleet.agent.errors import NothingToCompare
from benchfleet.agent.metrics import ALL, FIRST
from benchfleet.agent.names import short_revision
from benchfleet.dashboard import controls, ratio_charts, tables, visitors
from benchfleet.dashboard.screens.families import families, family_of
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.options import CompareOptions
from benchfleet.orchestrator.model.sides import Candidate, Choices
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Comparison, Verdict
from benchfleet.orchestrator.model.wording import counted, joined, name_some, percent
from benchfleet.orchestrator.reports.comparison import (
    comparison_table,
    remarks,
    tally,
    verdict_line,
)
from benchfleet.orchestrator.reports.sides import revision_label, run_label
from benchfleet.orchestrator.reports.table import Table
from benchfleet.orchestrator.services import Lab

_ALL_CASES = "all"
_FEW_REMARKS = 8  # More are folded away.
_LABELS = {"revision": revision_label, "run": run_label}


def view(what: str, lab: Lab) -> None:
    kind = what[:-1]
    asked = map(st.query_params.get, ("project", f"old_{kind}", f"new_{kind}"))
    if not (choices := lab.comparisons.choices(what, *asked)):
        command = "benchfleet run" if what == "runs" else "benchfleet run --revision HEAD~5..HEAD"
        tables.nothing_yet(f"It takes two {what} of one project, with results.", command)
        return
    old, new = _choose_sides(lab, kind, choices)
    if old == new:
        raise NothingToCompare(f"both sides are the same {kind}")
    # A run's number names its results whatever their project, but a revision's name does not.
    project = choices.project if what == "revisions" else None
    with st.spinner("Comparing every case on every machine"):
        whole = lab.comparisons.compare(what, (old.name, new.name), CompareOptions(project=project))
    _verdict(whole)
    table = comparison_table(whole, detailed=True)
    first, second = (f"{kind} {short_revision(side.name)}" for side in (old, new))
    _details(whole, table, what, f"change from {first}")
    sides = [f"From {kind} {_LABELS[kind](old)}", f"To {kind} {_LABELS[kind](new)}"]
    report = replace(table, title=verdict_line(whole), about=[*sides, *table.about])
    tables.offer_html(f"{', '.join(whole.projects)}: from {first} to {second}", lambda: [report])
    lines = [*table.about, *remarks(whole)]
    with st.expander("Dates, means, and what else differs", expanded=len(lines) <= _FEW_REMARKS):
        st.caption("  \n".join(map(escape, lines)))


def _choose_sides(lab: Lab, kind: str, choices: Choices) -> tuple[Candidate, Candidate]:
    left, middle, right = st.columns([1, 2, 2])
    with left:
        clears = (f"old_{kind}", f"new_{kind}", "on")
        controls.one_of("Project", "project", choices.projects, choices.project, clears=clears)
    forges = lab.histories.forges()

    def choose(label: str, parameter: str, default: str) -> Candidate:
        # An address may hold a short hash, which then stands for its revision in the list.
        given = st.query_params.get(parameter, "")
        spelling = {choices.full_names.get(given): given}
        by_name = {spelling.get(side.name, side.name): side for side in choices.candidates}
        labels = {name: _LABELS[kind](side) for name, side in by_name.items()}
        side = by_name[controls.one_of(label, parameter, [*by_name], default, labels.__getitem__)]
        runs = lab.runs.numbered([int(side.name)]) if kind == "run" else []
        commit = side.revision and f"revision {short_revision(side.revision)}"
        tables.onward(
            *((f"run {run.id}: {run.what}", links.page("runs", run=run.id)) for run in runs),
            (commit or "", forges.commit(side.project, side.revision)),
            (side.subject or "", None),
        )
        return side

    with middle:
        old = choose("From", f"old_{kind}", choices.old)
    with right:
        return old, choose("To", f"new_{kind}", choices.new)


def _verdict(whole: Comparison) -> None:
    """Show the verdict of the `compare` command, which no choice below it changes."""
    compared = [case for case in whole.cases if case.is_compared]
    machines = {case.node for case in compared}
    lines = [f"It covers every case and metric on {counted(len(machines), 'machine')}."]
    deciding = [case for case in compared if case.verdict == whole.verdict]
    if deciding and not whole.passed:
        nodes = list(dict.fromkeys(case.node for case in deciding))
        worst = deciding[0]
        is_measured = worst.verdict == Verdict.REGRESSED and worst.change is not None
        how = percent(worst.change, "{:+z.1%}") if is_measured else worst.reason
        where = joined(f"{worst.title} on {worst.node}", how, by=": ").partition("\n")[0]
        lines.append(f"The worst is {where}.")
        lines += [f"Also {whole.verdict} on {name_some(nodes[1:])}."] if nodes[1:] else []
    if whole.verdict in (Verdict.BROKEN, Verdict.REGRESSED):
        show = st.error
    elif not whole.passed:
        show = st.warning
    else:
        show = st.info if compared[0].verdict == Verdict.INCONCLUSIVE else st.success
    show(f"**{escape(verdict_line(whole))}**  \n{escape(' '.join(lines))}")
    if apart := sorted({case.node for case in whole.cases} - machines):
        st.caption(escape(f"Not compared, with no case on both sides: {name_some(apart)}."))


@st.fragment  # So that narrowing the view does not compare everything again.
@visitors.rechecked
def _details(whole: Comparison, table: Table[CaseVerdict], name: str, axis_title: str) -> None:
    with controls.defaults_in_address():
        cases = _narrow(whole)
        tables.show(replace(table, rows=cases, notes=(), routine=0), name, download=table)
        ratio_charts.changes(cases, axis_title)


def _narrow(whole: Comparison) -> Sequence[CaseVerdict]:
    """Let the user choose a part of the cases. By default, that is the part with the worst."""
    cases: Sequence[CaseVerdict] = whole.cases
    columns = iter(st.columns([1, 2, 1, 1] if whole.projects[1:] else [2, 2, 1]))
    if whole.projects[1:]:
        with next(columns):
            cases = _one_group("Cases of", "of", cases, attrgetter("project"))
    with next(columns):
        cases = _one_group("Machine", "on", cases, attrgetter("node"))
    with next(columns):
        names = list(dict.fromkeys([_ALL_CASES, *families(cases)]))
        family = controls.one_of("Cases", "only", names, pinned=False)
        cases = [case for case in cases if family in (_ALL_CASES, family_of(case))]
    with next(columns):
        further = sorted({case.metric.name for case in cases if not case.metric.is_first})
        metric = controls.metric(further, every=True)
    if metric == FIRST:
        return [case for case in cases if case.metric.is_first]
    return [case for case in cases if metric in (ALL, case.metric.name)]


def _one_group(
    label: str, parameter: str, cases: Sequence[CaseVerdict], key: Callable[[CaseVerdict], str]
) -> list[CaseVerdict]:
    """Offer groups of cases, from the worst to those in which nothing was compared."""
    groups = defaultdict(list)
    for case in sorted(cases, key=lambda case: not case.is_compared):
        groups[key(case)].append(case)
    labels = {name: f"{name}: {tally(members)}" for name, members in groups.items()}
    chosen = controls.one_of(label, parameter, [*groups], show=labels.__getitem__, pinned=False)
    return [case for case in cases if key(case) == chosen]
