"""One run as it goes on: its progress, verdicts, profiles, jobs, results and logs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import streamlit as st

from benchfleet.agent.metrics import ALL
from benchfleet.agent.names import short_revision
from benchfleet.dashboard import controls, live, ratio_charts, run_progress, tables
from benchfleet.dashboard.screens import checks, rankings
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.model.options import ResultQuery
from benchfleet.orchestrator.model.runs import CHECK, MEASURE, PROFILE, RANK, Run, RunState
from benchfleet.orchestrator.model.verdicts import Comparison
from benchfleet.orchestrator.model.wording import joined, moment
from benchfleet.orchestrator.reports import flame_graph, profiles
from benchfleet.orchestrator.reports.comparison import comparison_table
from benchfleet.orchestrator.reports.explanations import function_table
from benchfleet.orchestrator.reports.results import result_table
from benchfleet.orchestrator.reports.runs import (
    job_table,
    job_table_with_logs,
    related_runs,
    run_page,
)
from benchfleet.orchestrator.services import Lab

_RESULTS, _A_PAGE, _LOG_CHARACTERS = 5000, 300, 20_000  # The most shown.
_LOG_LINES, _LOG_HEIGHT = 12, 300  # A longer log scrolls, in a box of so many pixels.
_LIST_WIDTH = 360  # Pixels.


def view(lab: Lab, number: int, locked: str | None) -> None:
    def read() -> tuple[list[Run], bool]:
        return lab.runs.with_profiles(number), lab.runs.coordinator_is_down()

    st.title(f"Run {number}")
    # A gate is profiled only after it has ended, so an ended run is followed too.
    (run, *profile_runs), coordinator_is_down = live.follow(read)
    forges = lab.histories.forges()
    _heading(lab.gates.with_verdict(run), forges)
    with st.container():  # What follows keeps its place, and so how far it is scrolled.
        for part in (run, *profile_runs):
            if not part.state.ended:
                if coordinator_is_down and not part.local:
                    run_progress.say_coordinator_is_down()
                run_progress.card(lab, part, locked)
            elif part.state != RunState.DONE:
                which = "It" if part is run else f"Its profile, run {part.id},"
                ending = "was cancelled" if part.state == RunState.CANCELLED else "failed"
                st.error(f"{which} {ending}.")
                st.code(part.reason or "", language=None, wrap_lines=True)
        if run.has_verdicts and run.state.ended:
            _gate(lab.gates.judge(run.id))
        elif run.kind == RANK and run.state.ended:
            rankings.draw(lab, run.id)
        elif run.kind == CHECK and run.state.ended:
            checks.show_nodes(lab.checks.of_run(run.id).nodes)
        elif run.kind == PROFILE:
            _profiles(lab.explanations.stored(run.id))
        elif (run.kind, run.state) == (MEASURE, RunState.DONE):
            _shortfall(lab, run)
    node = _jobs(lab, run) if run.jobs else None
    with st.container():
        _results(lab, run, node, forges)
    if node:
        _log(lab, run, node)


def _heading(run: Run, forges: links.Forges) -> None:
    commits = {
        f"Revision {short_revision(revision)}": links.commit(run.web_address, revision)
        or forges.commit(run.project, revision)
        for revision in run.revisions
    }
    related = {words.capitalize(): run_page(other) for other, words in related_runs(run).items()}
    tables.onward(("← All runs", "runs"), *related.items(), *commits.items())
    asked = joined(
        f"asked for {moment(run.created_at)} UTC",
        run.submitted_by and f"by {run.submitted_by}",
        run.schedule and f"by the schedule {run.schedule}",
        by=" ",
    )
    st.caption(escape(joined(run.kind, run.condition, asked, run.what, by=" · ")))


def _shortfall(lab: Lab, run: Run) -> None:
    if shortfall := lab.runs.shortfall([run]):
        headline, _, output = str(shortfall).partition("\n")
        st.error(escape(f"It did not measure all that was asked: {headline}"))
        if output:
            st.code(output, language=None, wrap_lines=True)


def _gate(found: Comparison) -> None:
    verdicts = comparison_table(found, detailed=True)
    (st.success if found.passed else st.error)(escape(str(verdicts.title)))
    tables.show(verdicts, "gate")
    ratio_charts.changes(found.cases, "change from base to head")
    for heading, output in verdicts.outputs:
        st.caption(escape(heading))
        st.code(output, language=None, wrap_lines=True)
    _profiles(found.explanations)
    tables.offer_html(f"Run {found.run}", lambda: [verdicts])


def _profiles(explanations: Sequence[Explanation]) -> None:
    for number, found in enumerate(explanations, 1):
        table, name = function_table(found), f"profile-{found.run}-{number}"
        st.subheader(escape(f"Profile of {table.title}"))
        st.html(flame_graph.fragment(found) or "<p></p>")
        st.caption(flame_graph.caption(found))
        tables.show(table)
        with st.container(horizontal=True):
            if found.functions:
                tables.offer_csv(name, partial(replace, table, rows=found.functions))
            if found.stacks:
                tables.download("Folded stacks", partial(profiles.folded, found), f"{name}.folded")
                for_speedscope = partial(profiles.speedscope, found)
                tables.download("For speedscope", for_speedscope, f"{name}.speedscope.json")


def _jobs(lab: Lab, run: Run) -> str:
    """Draw the jobs, and return the node whose results and log are wanted."""
    nodes = [job.node for job in run.jobs]
    failed = next((job.node for job in run.jobs if job.state == RunState.FAILED), None)
    with st.container():
        st.subheader("Jobs")
        tables.show(job_table(run))
        tables.offer_csv("jobs", lambda: job_table_with_logs(lab.runs.get(run.id, with_logs=True)))
        if not nodes[1:]:
            return controls.asked("node", nodes)
        with st.container(width=_LIST_WIDTH):
            return controls.one_of("Results and log of", "node", nodes, failed, pinned=False)


def _results(lab: Lab, run: Run, node: str | None, forges: links.Forges) -> None:
    if not (found := lab.results.first_of_run(run.id, node, _RESULTS)):
        return
    heading = "Results" if run.state.ended else "Results so far"
    st.subheader(escape(joined(heading, node, by=" on ")))
    table = result_table(found).linked(
        "case", lambda row: links.history(row, node=row.node) if row.in_history else None
    )
    table = table.linked(
        "revision",
        lambda row: (
            links.commit(run.web_address, row.revision) or forges.commit(row.project, row.revision)
        ),
    )
    tables.show(replace(table, rows=controls.one_page(found, _A_PAGE, "results_page")))
    if len(found) == _RESULTS:
        st.caption(f"The page stops at {_RESULTS:,} results. The CSV file has them all.")
    tables.offer_csv(
        "results",
        lambda: result_table(lab.results.find(ResultQuery(metrics=(ALL,), run=run.id)).rows),
        "CSV of every node" if run.jobs[1:] else "CSV",
    )


def _log(lab: Lab, run: Run, node: str) -> None:
    read = partial(lab.runs.log, run.id, node)
    with st.container():
        st.subheader(escape(f"Log of {node}"))
        log = read() if run.state.ended else live.follow(read)
        with st.container(
            height=_LOG_HEIGHT if log.count("\n") > _LOG_LINES else "content",
            border=False,
            autoscroll=True,
        ):
            st.code(log[-_LOG_CHARACTERS:] or "Nothing yet.", language=None, wrap_lines=True)
        if len(log) > _LOG_CHARACTERS:
            st.caption(f"This is its end. The rest is in: `benchfleet runs show {run.id}`")
