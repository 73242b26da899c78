"""Runs: the queue, each run's logs and report, and schedules."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import streamlit as st

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.metrics import ALL
from benchfleet.agent.names import short_revision
from benchfleet.dashboard import actions, controls, ratio_charts, run_form, tables
from benchfleet.dashboard.screens import schedules
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.model.options import Selection
from benchfleet.orchestrator.model.runs import Run, RunState
from benchfleet.orchestrator.model.verdicts import Comparison
from benchfleet.orchestrator.model.wording import joined, moment
from benchfleet.orchestrator.reports import flame_graph, profiles
from benchfleet.orchestrator.reports.comparison import comparison_table
from benchfleet.orchestrator.reports.explanations import function_table
from benchfleet.orchestrator.reports.results import result_table
from benchfleet.orchestrator.reports.runs import job_table, run_table
from benchfleet.orchestrator.services import Lab

_REFRESH_SECONDS = 3
_RUNS, _BARS, _RESULTS, _LOG_CHARACTERS = 50, 8, 5000, 20_000  # The most shown.


def page(lab: Lab) -> None:
    locked = controls.why_read_only(lab, "runs")
    if (number := controls.number_in_url("run")) is not None:
        _one(lab, lab.runs.get(number, with_logs=True), locked)
        return
    st.title("Runs")
    views = {"queue": _overview, "schedules": schedules.view, "new run": run_form.form}
    views[controls.switch("Show", "show", list(views), clears=["remove"])](lab, locked)


def _link(run: Run) -> str:
    return links.page("runs", run=run.id)


def _overview(lab: Lab, locked: str | None) -> None:
    recent = lab.runs.recent(_RUNS, judged=True)
    _live(lab, _states(lab.runs.unfinished()), locked, every_run=True)
    if not recent:
        tables.nothing_yet("There are no runs yet.", "benchfleet run")
        return
    st.subheader("Latest runs")
    tables.show(run_table(recent).linked("id", _link).linked("what", _link), "runs")


def _states(runs: Sequence[Run]) -> dict[int, RunState]:
    return {run.id: run.state for run in runs}


@st.fragment(run_every=_REFRESH_SECONDS)
def _live(lab: Lab, shown: dict[int, RunState], locked: str | None, *, every_run: bool) -> None:
    """Redraw the open runs; and the whole page, once they or their states have changed."""
    try:
        waiting = [run for run in lab.runs.unfinished() if every_run or run.id in shown]
        if _states(waiting) != shown:
            st.rerun()
        if (every_run or not waiting[0].local) and lab.runs.coordinator_is_down():
            st.error("The coordinator is down, so no node takes work. Start `benchfleet serve`.")
        for run in waiting[::-1][:_BARS]:
            _progress(lab, run, locked)
    except BenchfleetError as error:
        st.error(escape(str(error)))
        return
    if every_run and not 0 < len(waiting) <= _BARS:
        more = f"And {len(waiting) - _BARS} more."
        st.caption(more if waiting else "Nothing is queued or running.")


def _progress(lab: Lab, run: Run, locked: str | None) -> None:
    with st.container(border=True):
        left, right = st.columns([6, 1], vertical_alignment="center")
        with left:
            tables.onward((f"Run {run.id}, {run.state}: {run.what}", _link(run)))
        if right.button("Cancel", key=f"cancel:{run.id}", disabled=bool(locked), help=locked):
            actions.perform(("cancel", run.id), partial(_cancel, lab, run.id))
            st.rerun()
        for job in sorted(run.jobs, key=lambda job: job.state.ended)[:_BARS]:
            # A gate does not know how many rounds are left, so its bar shows a few more.
            done = job.rounds_done / (job.rounds_total or job.rounds_done + 3)
            st.progress(done, escape(f"{job.node}: {job.progress}"))
        if run.jobs[_BARS:]:
            ended = sum(job.state.ended for job in run.jobs)
            st.caption(f"{ended} of {len(run.jobs)} nodes have ended.")


def _cancel(lab: Lab, run: int) -> None:
    lab.runs.cancel(run, "from the dashboard")


def _one(lab: Lab, run: Run, locked: str | None) -> None:
    st.title(f"Run {run.id}")
    run, forges = lab.gates.with_verdict(run), lab.histories.forges()

    def commit(revision: str | None, project: str = run.project) -> str | None:
        return links.commit(run.web_address, revision) or forges.commit(project, revision)

    commits = ((f"Revision {short_revision(name)}", commit(name)) for name in run.revisions)
    tables.onward(("← All runs", "runs"), *commits)
    queued = f"asked for {moment(run.created_at)} UTC"
    st.caption(escape(joined(run.kind, run.condition, queued, run.what, by=" · ")))
    if not run.state.ended:
        _live(lab, _states([run]), locked, every_run=False)
    elif run.state != RunState.DONE:
        st.error(f"It {'was cancelled' if run.state == RunState.CANCELLED else 'failed'}.")
        st.code(run.reason or "", language=None, wrap_lines=True)
    if run.has_verdicts and run.state.ended:
        _gate(lab.gates.judge(run.id))
    elif run.state.ended:
        _profiles(lab.explanations.stored(run.id))
    asked = Selection(metrics=(ALL,))
    if logs := {job.node: job.log or "" for job in run.jobs}:
        st.subheader("Jobs")
        tables.show(replace(job_table(run), notes=()), "jobs")
        with st.columns(3)[0]:
            node = controls.one_of(
                "Log and results of", "node", list(logs), clears=["results_page"], pinned=False
            )
        height = min(300, 60 + 22 * logs[node].count("\n"))
        st.code(logs[node][-_LOG_CHARACTERS:] or "Nothing yet.", language=None, height=height)
        asked = replace(asked, only_nodes=(node,))
    if found := lab.results.find(asked, run.id, most=_RESULTS).rows:
        st.subheader("Results")
        table = result_table(found).linked("case", lambda row: links.history(row, node=row.node))
        tables.show(
            table.linked("revision", lambda row: commit(row.revision, row.project)), "results"
        )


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
        table = function_table(found)
        st.subheader(escape(f"Profile of {table.title}"))
        st.html(flame_graph.fragment(found) or "<p></p>")
        st.caption(flame_graph.caption(found))
        tables.show(table)
        if found.stacks:
            with st.container(horizontal=True):
                name = f"profile-{found.run}-{number}"
                tables.download("Folded stacks", partial(profiles.folded, found), f"{name}.folded")
                for_speedscope = partial(profiles.speedscope, found)
                tables.download("For speedscope", for_speedscope, f"{name}.speedscope.json")
