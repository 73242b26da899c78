"""The views of Compare that set two revisions, or two runs, against each other on one machine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import streamlit as st

from benchfleet.agent.errors import NothingToCompare
from benchfleet.agent.metrics import ALL
from benchfleet.agent.names import short_revision
from benchfleet.dashboard import controls, ratio_charts, tables
from benchfleet.dashboard.screens.families import families
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.options import GateOptions
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.wording import joined, moment, name_some
from benchfleet.orchestrator.reports.comparison import comparison_table
from benchfleet.orchestrator.services import Lab

_CHOICES, _AT_ONCE = 200, 150  # More than these would slow the page.
_TRIED = 10  # So many earlier ones are looked at, for a default that has a case in common.
_EVERY = "all"

Reader = Callable[[str], Sequence[Result]]


def view(what: str, lab: Lab, known: Mapping[str, Node]) -> None:
    if len(newest := lab.comparisons.choices(what, _CHOICES)) < 2:
        command = "benchfleet run" if what == "runs" else "benchfleet run --revision HEAD~5..HEAD"
        tables.nothing_yet(f"It takes two {what} with results.", command)
        return
    read, kind = cache(partial(lab.comparisons.results_of, what)), what[:-1]
    first, second = _choose_sides(lab, kind, newest, read)
    names = [f"{kind} {short_revision(name)}" for name in (first, second)]
    if not (common := _in_common(read(first), read(second))):
        nodes = (name_some(sorted({own.node for own in read(name)})) for name in (first, second))
        where = " and ".join(map(" is from ".join, zip(names, nodes, strict=True)))
        raise NothingToCompare(f"no case has run on one machine in both ({where})")
    node, asked = _choose_cases(common)
    forges = lab.histories.forges()
    for side, name in (("From", first), ("To", second)):
        own = next(result for result in read(name) if result.node == node)
        commit = own.revision and f"revision {short_revision(own.revision)}"
        tables.onward(
            (side, None),
            (f"run {own.run}", links.page("runs", run=own.run)),
            (commit or "", forges.commit(own.project, own.revision)),
            (f"{moment(own.measured_at)} UTC", None),
        )
    compared = lab.comparisons.compare(what, (first, second), asked)
    tables.show(comparison_table(compared, detailed=True), what)
    ratio_charts.changes(compared.cases, f"change from {names[0]}")
    whole = partial(lab.comparisons.compare, what, (first, second), replace(asked, patterns=()))
    title = f"From {names[0]} to {names[1]}, on {node}"
    tables.offer_html(title, lambda: [comparison_table(whole(), detailed=True)])


def _choose_sides(lab: Lab, kind: str, newest: Sequence[str], read: Reader) -> tuple[str, str]:
    old, new = f"old_{kind}", f"new_{kind}"
    choices = list(dict.fromkeys([*newest, *filter(None, map(st.query_params.get, (old, new)))]))
    show = _run_labels(lab, choices) if kind == "run" else short_revision
    (left, right), clears = st.columns(2), ("on", "only", "metric")
    with right:
        second = controls.one_of("To", new, choices, newest[0], show, clears=clears)
    with left:
        if not (usual := st.query_params.get(old)):
            earlier = [*choices[choices.index(second) + 1 :], *newest]
            earlier = [name for name in earlier if name != second][:_TRIED]
            usual = next(
                (own for own in earlier if _in_common(read(own), read(second))), earlier[0]
            )
        return controls.one_of("From", old, choices, usual, show, clears=clears), second


def _run_labels(lab: Lab, choices: Sequence[str]) -> Callable[[str], str]:
    runs = lab.runs.numbered([int(name) for name in choices if name.isdecimal() and len(name) < 10])
    labels = {
        str(run.id): joined(run.id, moment(run.created_at), run.schedule, run.what, by=" · ")
        for run in runs
    }
    return lambda name: labels.get(name, name)


def _in_common(old: Sequence[Result], new: Sequence[Result]) -> list[Result]:
    """Return the new side's results on the machines where the two sides share a case."""
    before = {(own.node, own.project, own.case) for own in old}
    nodes = {own.node for own in new if (own.node, own.project, own.case) in before}
    return [own for own in new if own.node in nodes]


def _choose_cases(measured: Sequence[Result]) -> tuple[str, GateOptions]:
    left, middle, right = st.columns(3)
    with left:
        nodes = sorted({result.node for result in measured})
        node = controls.one_of("Machine", "on", nodes, clears=["only", "metric"])
    own = [result for result in measured if result.node == node]
    with middle:
        names = families(own)
        default = _EVERY if len(own) <= _AT_ONCE else names[0]
        family = controls.one_of("Cases", "only", [_EVERY, *names], default)
    with right:
        further = sorted({result.metric.name for result in own if not result.metric.is_first})
        metric = controls.metric(further, every=True)
    patterns, metrics = () if family == _EVERY else (family,), () if metric == ALL else (metric,)
    return node, GateOptions(patterns=patterns, only_nodes=(node,), metrics=metrics)
