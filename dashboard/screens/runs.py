"""Runs: the queue, each run's logs and report, and schedules."""

from dataclasses import replace

import streamlit as st

from benchfleet.agent.errors import BenchfleetError
from benchfleet.dashboard import charts, colours, controls, run_form, tables
from benchfleet.orchestrator.fleet import client, schedules
from benchfleet.orchestrator.gate.verdicts import judge_gate
from benchfleet.orchestrator.records import RunRecord, State
from benchfleet.orchestrator.reports.markdown import escape
from benchfleet.orchestrator.reports.sheet import Row
from benchfleet.orchestrator.reports.units import moment
from benchfleet.orchestrator.store import nodes, results, runs
from benchfleet.orchestrator.store import schedules as stored
from benchfleet.orchestrator.store.database import Database, Transaction
from benchfleet.orchestrator.views import fleet, links
from benchfleet.orchestrator.views import results as view
from benchfleet.orchestrator.views.comparison import comparison_sheet, passes, speed_sheet

_REFRESH, _BARS, _CHARTED, _LOG_CHARACTERS = 3, 8, 40, 20_000


def page(database: Database) -> None:
    locked = controls.why_read_only(database, "runs")
    if (number := controls.number_in_url("run")) is not None:
        _one(database, number, locked)
        return
    st.title("Runs")
    views = {"queue": _overview, "schedules": _schedules, "new run": run_form.form}
    views[controls.switch("Show", "show", list(views))](database, locked)


def _overview(database: Database, locked: str | None) -> None:
    with database.reading() as transaction:
        recent, waiting = runs.list_runs(transaction, 50), runs.list_open(transaction)
    _live(database, [run.id for run in waiting], locked, every_run=True)
    if not recent:
        tables.nothing_yet("There are no runs yet.", "benchfleet run")
        return
    st.subheader("Latest runs")
    sheet = fleet.run_sheet(recent)

    def link(row: Row) -> str:
        return links.page("runs", run=row["id"])

    columns = [
        replace(it, link=link, wraps=it.title == "what") if it.title in ("id", "what") else it
        for it in sheet.columns
    ]
    tables.table(replace(sheet, columns=columns), "runs")


@st.fragment(run_every=_REFRESH)
def _live(database: Database, shown: list[int], locked: str | None, *, every_run: bool) -> None:
    """Redrawn by itself. Once other runs are open than those shown, so is the whole page."""
    try:
        with database.reading() as transaction:
            waiting = [it for it in runs.list_open(transaction) if every_run or it.id in shown]
        if [run.id for run in waiting] != shown:
            st.rerun()
        for run in waiting[::-1][:_BARS]:
            _progress(database, run, locked)
    except BenchfleetError as error:
        st.error(escape(str(error)))
        return
    if every_run and not 0 < len(waiting) <= _BARS:
        st.caption(
            f"And {len(waiting) - _BARS} more." if waiting else "Nothing is queued or running."
        )


def _progress(database: Database, run: RunRecord, locked: str | None) -> None:
    with st.container(border=True):
        left, right = st.columns([6, 1], vertical_alignment="center")
        with left:
            tables.onward(
                (
                    f"Run {run.id}, {run.state}: {fleet.describe_request(run.request)}",
                    links.page("runs", run=run.id),
                )
            )
        if right.button("Cancel", key=f"cancel:{run.id}", disabled=bool(locked), help=locked):
            client.cancel(database, run.id, "from the dashboard")
            st.rerun()
        for job in sorted(run.jobs, key=lambda job: job.state.ended)[:_BARS]:
            done = job.rounds_done / (job.rounds_total or job.rounds_done + 3)
            st.progress(done, escape(f"{job.node}: {fleet.job_status(job)}"))
        if run.jobs[_BARS:]:
            st.caption(
                f"{sum(it.state.ended for it in run.jobs)} of {len(run.jobs)} nodes have ended."
            )


def _one(database: Database, number: int, locked: str | None) -> None:
    with database.reading() as transaction:
        run = runs.get(transaction, number)
        st.title(f"Run {run.id}")
        tables.onward(("← All runs", "runs"))
        what = run.request.file or fleet.describe_request(run.request)
        st.caption(
            escape(f"{run.kind} · {run.state} · queued {moment(run.created_at)} UTC · {what}")
        )
        if not run.state.ended:
            _live(database, [run.id], locked, every_run=False)
        elif run.state != State.DONE:
            st.error(f"It {'was cancelled' if run.state == State.CANCELLED else 'failed'}.")
            st.code(run.reason or "", language=None, wrap_lines=True)
        if run.request.gate and run.state.ended:
            _gate(transaction, run)
        jobs = fleet.job_sheet(transaction, run)
        node = None
        if run.jobs:
            st.subheader("Jobs")
            tables.table(replace(jobs, notes=()), "jobs")
            with st.columns(3)[0]:
                node = controls.one_of("Log and results of", "node", [job.node for job in run.jobs])
            log = next(row["log"] for row in jobs.rows if row["node"] == node)
            st.code(
                log[-_LOG_CHARACTERS:] or "Nothing yet.",
                language=None,
                height=min(300, 60 + 22 * log.count("\n")),
            )
        if found := results.find(
            transaction, run=run.id, nodes=[node] if node else None, most=5000
        ):
            st.subheader("Results")
            tables.table(view.result_sheet(view.result_rows(transaction, found)), "results")


def _gate(transaction: Transaction, run: RunRecord) -> None:
    found = judge_gate(transaction, run)
    sheet = comparison_sheet(found)
    (st.success if passes(found) else st.error)(escape(str(sheet.title)))
    speeds = speed_sheet(found.cases, str(sheet.title))
    if worst := sorted(speeds.rows, key=lambda row: row["value"])[:_CHARTED]:
        palette = colours.by_node(nodes.list_nodes(transaction), {job.node for job in run.jobs})
        charts.show(charts.ratios(worst, "case", "head's speed against base", palette))
    tables.table(sheet, "gate")
    for heading, output in sheet.outputs:
        st.caption(escape(heading))
        st.code(output, language=None)
    tables.offer_html(f"Run {run.id}", [speeds, replace(sheet, title="Verdicts")])


def _schedules(database: Database, locked: str | None) -> None:
    with database.reading() as transaction:
        found = stored.list_schedules(transaction)
    if not found:
        tables.nothing_yet(
            "There are no schedules.", 'benchfleet schedule add nightly --cron "30 2 * * *"'
        )
        return
    tables.table(fleet.schedule_sheet(found), "schedules")
    if locked := locked or controls.why_read_only(database, "schedules"):
        st.caption(locked)
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = controls.one_of("Schedule", "schedule", [it.name for it in found])
        paused = not next(it.next_at for it in found if it.name == name)
        toggled, removed = st.button("Resume" if paused else "Pause"), st.button("Remove")
    if toggled or removed:
        with database.writing() as transaction:
            if removed:
                stored.remove(transaction, name)
                st.query_params.pop("schedule", None)
            else:
                schedules.set_paused(transaction, name, paused=not paused)
        st.rerun()
