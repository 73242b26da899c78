"""Runs: the queue and the latest runs. Its other views are one run, schedules and a new run."""

import streamlit as st

from benchfleet.agent.errors import BadInput
from benchfleet.dashboard import controls, live, run_form, run_progress, tables
from benchfleet.dashboard.screens import one_run, schedules
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.reports.runs import run_table
from benchfleet.orchestrator.services import Lab

_RUNS, _OPEN_RUNS = 50, 8  # The most in the list, and the most with bars of their progress.


def page(lab: Lab) -> None:
    locked = controls.why_read_only(lab, "runs")
    if (number := _run_in_address("run")) is not None:
        one_run.view(lab, number, locked)
        return
    st.title("Runs")
    views = {"queue": _overview, "schedules": schedules.view, "new run": run_form.new_run}
    shown = controls.switch("Show", "show", list(views), clears=["remove", "add", "before"])
    views[shown](lab, locked)


def _run_in_address(name: str) -> int | None:
    if (number := controls.number_in_url(name)) is None and (text := st.query_params.get(name)):
        raise BadInput(f'"{text}" is not a run\'s number')
    return number


def _overview(lab: Lab, locked: str | None) -> None:
    activity, open_runs = live.follow(lambda: (lab.runs.activity(), lab.runs.unfinished()))
    with st.container():  # What follows keeps its place, however many runs are open.
        if activity.coordinator_is_down:
            run_progress.say_coordinator_is_down()
        for run in open_runs[::-1][:_OPEN_RUNS]:
            run_progress.card(lab, run, locked)
        if not open_runs:
            st.caption("Nothing is queued or running.")
        elif more := len(open_runs[_OPEN_RUNS:]):
            st.caption(f"And {more} more.")
    if activity.newest_run is None:
        tables.nothing_yet("There are no runs yet.", "benchfleet run")
        return
    before = _run_in_address("before")
    found = lab.runs.recent(_RUNS + 1, before, judged=True)
    st.subheader(f"Runs before run {before}" if before else "Latest runs")
    tables.show(run_table(found[:_RUNS]))
    newer = [("← Latest runs", "runs")] if before else []
    older = [("Older runs →", links.page("runs", before=found[-2].id))] if found[_RUNS:] else []
    tables.onward(*newer, *older)
    tables.offer_csv("runs", lambda: run_table(lab.runs.recent(None)), "CSV of every run")
