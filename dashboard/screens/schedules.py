"""The Runs page's list of schedules, with their buttons."""

from collections.abc import Mapping
from functools import partial

import streamlit as st

from benchfleet.dashboard import actions, controls, live, run_form, tables
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model.runs import Schedule
from benchfleet.orchestrator.reports.runs import schedule_table
from benchfleet.orchestrator.services import Lab

_LIST_WIDTH = 170  # Pixels. On a phone, the buttons fit beside it.


def view(lab: Lab, locked: str | None) -> None:
    locked = locked or controls.why_read_only(lab, "schedules")
    if "add" in st.query_params and not locked:
        run_form.new_schedule(lab)
        return
    found, coordinator_is_down = live.follow(
        lambda: (lab.schedules.every(), lab.runs.coordinator_is_down()), live.SELDOM
    )
    if locked:
        st.caption(locked)
    else:
        open_form = partial(st.query_params.from_dict, run_form.NEW_SCHEDULE)
        st.button("Add a schedule", type="primary", on_click=open_form)
    if not found:
        st.info("There are no schedules. A schedule queues a run at set times, such as each night.")
        return
    if coordinator_is_down or not lab.runs.on_fleet():
        st.warning("No schedule fires until `benchfleet serve` is running.")
    tables.show(schedule_table(found), "schedules")
    if not locked:
        _buttons(lab, {schedule.name: schedule for schedule in found})


def _buttons(lab: Lab, found: Mapping[str, Schedule]) -> None:
    # A callback holds the name that was on the page when its button was drawn.
    with st.container(horizontal=True, vertical_alignment="bottom"):
        with st.container(width=_LIST_WIDTH):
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
