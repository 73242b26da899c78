"""The Runs page's list of schedules, with their buttons."""

from functools import partial

import streamlit as st

from benchfleet.dashboard import actions, controls, tables
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model.runs import Schedule
from benchfleet.orchestrator.reports.runs import schedule_table
from benchfleet.orchestrator.services import Lab


def view(lab: Lab, locked: str | None) -> None:
    if not (found := {schedule.name: schedule for schedule in lab.schedules.every()}):
        command = 'benchfleet schedule add nightly --cron "30 2 * * *"'
        tables.nothing_yet("There are no schedules.", command)
        return
    tables.show(schedule_table(list(found.values())), "schedules")
    if locked := locked or controls.why_read_only(lab, "schedules"):
        st.caption(locked)
        return
    # A callback holds the name that was on the page when its button was drawn.
    with st.container(horizontal=True, vertical_alignment="bottom"):
        chosen = found[controls.one_of("Schedule", "schedule", list(found), clears=["remove"])]
        label = "Resume" if chosen.paused else "Pause"
        st.button(label, key=f"{label}:{chosen.name}", on_click=partial(_toggle, lab, chosen))
        ask = partial(st.query_params.update, remove=chosen.name)
        st.button("Remove", key=f"ask:{chosen.name}", on_click=ask)
    if (name := st.query_params.get("remove")) == chosen.name:
        st.warning(
            escape(f'Remove the schedule "{name}", which runs {chosen.what}? Its runs stay.')
        )
        with st.container(horizontal=True):
            st.button("Keep it", on_click=_keep)
            remove = partial(_remove, lab, chosen.name)
            st.button("Yes, remove it", key=f"remove:{name}", type="primary", on_click=remove)


def _keep() -> None:
    st.query_params.pop("remove", None)


def _toggle(lab: Lab, schedule: Schedule) -> None:
    def toggle() -> None:
        lab.schedules.set_paused(schedule.name, paused=not schedule.paused)

    actions.perform(("pause", schedule.name, schedule.paused), toggle)


def _remove(lab: Lab, name: str) -> None:
    def remove() -> actions.Address:
        lab.schedules.remove(name)
        return {"show": "schedules"}

    actions.perform(("remove", name), remove)
