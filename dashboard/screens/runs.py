"""Runs: the queue, each run's logs and report, and schedules."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import streamlit as st

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.metrics import ALL
from benchfleet.dashboard import charts, colours, controls, run_form, tables
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.model.options import Selection
from benchfleet.orchestrator.model.runs import Run, RunState
from benchfleet.orchestrator.model.verdicts import Comparison
from benchfleet.orchestrator.model.wording import joined, moment
from benchfleet.orchestrator.reports import flame_graph, profiles
from benchfleet.orchestrator.reports.comparison import comparison_table
from benchfleet.orchestrator.reports.explanations import function_table
from benchfleet.orchestrator.reports.markdown import escape
from benchfleet.orchestrator.reports.results import result_table
from benchfleet.orchestrator.reports.runs import job_table, run_table, schedule_table
from benchfleet.orchestrator.reports.speeds import speed_table
from benchfleet.orchestrator.services import Lab

_REFRESH_SECONDS = 3
_RUNS, _BARS, _CHARTED, _RESULTS, _LOG_CHARACTERS = 50, 8, 40, 5000, 20_000  # The most shown.


def page(lab: Lab) -> None:
    locked = controls.why_read_only(lab, "runs")
    if (number := controls.number_in_url("run")) is not None:
        _one(lab, lab.runs.get(number, with_logs=True), locked)
        return
    st.title("Runs")
    views = {"queue": _overview, "schedules": _schedules, "new run": run_form.form}
    views[controls.switch("Show", "show", list(views))](lab, locked)


def _link(run: Run) -> str:
    return links.page("runs", run=run.id)


def _overview(lab: Lab, locked: str | None) -> None:
    recent = lab.runs.recent(_RUNS)
    _live(lab, [run.id for run in lab.runs.unfinished()], locked, every_run=True)
    if not recent:
        tables.nothing_yet("There are no runs yet.", "benchfleet run")
        return
    st.subheader("Latest runs")
    tables.show(run_table(recent).linked("id", _link).linked("what", _link), "runs")


@st.fragment(run_every=_REFRESH_SECONDS)
def _live(lab: Lab, shown: list[int], locked: str | None, *, every_run: bool) -> None:
    """Redraw the open runs; and the whole page, once they are others than those shown."""
    try:
        waiting = [run for run in lab.runs.unfinished() if every_run or run.id in shown]
        if [run.id for run in waiting] != shown:
            st.rerun()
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
            lab.runs.cancel(run.id, "from the dashboard")
            st.rerun()
        for job in sorted(run.jobs, key=lambda job: job.state.ended)[:_BARS]:
            # A gate does not know how many rounds are left, so its bar shows a few more.
            done = job.rounds_done / (job.rounds_total or job.rounds_done + 3)
            st.progress(done, escape(f"{job.node}: {job.progress}"))
        if run.jobs[_BARS:]:
            ended = sum(job.state.ended for job in run.jobs)
            st.caption(f"{ended} of {len(run.jobs)} nodes have ended.")


def _one(lab: Lab, run: Run, locked: str | None) -> None:
    st.title(f"Run {run.id}")
    tables.onward(("← All runs", "runs"))
    queued = f"queued {moment(run.created_at)} UTC"
    st.caption(escape(joined(run.kind, run.state, queued, run.what, by=" · ")))
    if not run.state.ended:
        _live(lab, [run.id], locked, every_run=False)
    elif run.state != RunState.DONE:
        st.error(f"It {'was cancelled' if run.state == RunState.CANCELLED else 'failed'}.")
        st.code(run.reason or "", language=None, wrap_lines=True)
    if run.has_verdicts and run.state.ended:
        _gate(lab, lab.gates.judge(run.id))
    elif run.state.ended:
        _profiles(lab.explanations.stored(run.id))
    asked = Selection(metrics=(ALL,))
    if logs := {job.node: job.log or "" for job in run.jobs}:
        st.subheader("Jobs")
        tables.show(replace(job_table(run), notes=()), "jobs")
        with st.columns(3)[0]:
            node = controls.one_of("Log and results of", "node", list(logs))
        height = min(300, 60 + 22 * logs[node].count("\n"))
        st.code(logs[node][-_LOG_CHARACTERS:] or "Nothing yet.", language=None, height=height)
        asked = replace(asked, only_nodes=(node,))
    if found := lab.results.find(asked, run.id, most=_RESULTS).rows:
        st.subheader("Results")
        tables.show(result_table(found), "results")


def _gate(lab: Lab, found: Comparison) -> None:
    verdicts, speeds = comparison_table(found), lab.comparisons.as_speeds(found.cases)
    (st.success if found.passed else st.error)(escape(title := str(verdicts.title)))
    if worst := sorted(speeds.rows, key=lambda row: row.value)[:_CHARTED]:
        palette = colours.by_node(lab.nodes.every(), {case.node for case in found.cases})
        charts.show(charts.ratios(worst, "head's speed against base", palette))
    tables.show(verdicts, "gate")
    for heading, output in verdicts.outputs:
        st.caption(escape(heading))
        st.code(output, language=None, wrap_lines=True)
    _profiles(found.explanations)
    drawn = speed_table(speeds, title, ("case", "node"))
    tables.offer_html(f"Run {found.run}", [drawn, replace(verdicts, title="Verdicts")])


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


def _schedules(lab: Lab, locked: str | None) -> None:
    if not (found := {schedule.name: schedule for schedule in lab.schedules.every()}):
        command = 'benchfleet schedule add nightly --cron "30 2 * * *"'
        tables.nothing_yet("There are no schedules.", command)
        return
    tables.show(schedule_table(list(found.values())), "schedules")
    if locked := locked or controls.why_read_only(lab, "schedules"):
        st.caption(locked)
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        chosen = found[controls.one_of("Schedule", "schedule", list(found))]
        if st.button("Resume" if chosen.paused else "Pause"):
            lab.schedules.set_paused(chosen.name, paused=not chosen.paused)
            st.rerun()
        if st.button("Remove"):
            lab.schedules.remove(chosen.name)
            st.query_params.pop("schedule", None)
            st.rerun()
