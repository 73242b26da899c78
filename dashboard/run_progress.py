"""How far an open run has come, with the button that cancels it."""

from functools import partial

import streamlit as st

from benchfleet.dashboard import actions, tables
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model.runs import Run
from benchfleet.orchestrator.model.wording import joined
from benchfleet.orchestrator.reports.runs import run_page
from benchfleet.orchestrator.services import Lab

_BARS = 8  # The most nodes of a run that get one.


def card(lab: Lab, run: Run, locked: str | None) -> None:
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            what = joined(run.profile_of and f"profile of run {run.profile_of}", run.what, by=", ")
            tables.onward((f"Run {run.id}, {run.state}: {what}", run_page(run.id)))
            cancel = partial(_cancel, lab, run.id)
            st.button(
                "Cancel", f"cancel:{run.id}", help=locked, on_click=cancel, disabled=bool(locked)
            )
        for job in sorted(run.jobs, key=lambda job: job.state.ended)[:_BARS]:
            st.progress(float(job.share_done or 0), escape(f"{job.node}: {job.progress}"))
            if job.gate and job.gate.worst:
                st.error("  \n".join(map(escape, job.gate.worst)))
        if run.jobs[_BARS:]:
            ended = sum(job.state.ended for job in run.jobs)
            st.caption(f"{ended} of {len(run.jobs)} nodes have ended.")


def say_coordinator_is_down() -> None:
    st.error("The coordinator is down, so no node takes work. Start `benchfleet serve`.")


def _cancel(lab: Lab, run: int) -> None:
    def cancel() -> None:
        if not lab.runs.cancel(run, "from the dashboard"):
            actions.caution(f"Run {run} had already ended.")

    actions.perform(("cancel", run), cancel)
