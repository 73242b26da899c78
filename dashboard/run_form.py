"""Starting or scheduling a run, with a preview of the nodes that it would take.

All its fields are in one form, so a button gets them as they are typed, with or without Enter.
"""

from dataclasses import replace
from functools import partial

import streamlit as st

from benchfleet.agent.errors import BadInput
from benchfleet.dashboard import actions, controls, tables
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model.options import Profile, RunOptions
from benchfleet.orchestrator.reports.table import Table, field
from benchfleet.orchestrator.services import Lab

# The git URL is kept out of the page's address, since it may be pasted with a token in it.
_IN_ADDRESS = ("cases", "profile", "on", "branch")


def form(lab: Lab, locked: str | None) -> None:
    on_fleet, (left, right) = lab.runs.on_fleet(), st.columns(2, gap="large")
    with left, st.form("run", border=False):
        _fields(on_fleet=on_fleet)
        with st.container(horizontal=True):
            # Enter presses a form's first button, so that one changes nothing.
            st.form_submit_button("Preview", on_click=_to_address)
            if not locked:
                st.form_submit_button("Start now", type="primary", on_click=partial(_start, lab))
        if locked:
            st.caption(locked)
        elif on_fleet and not controls.why_read_only(lab, "schedules"):
            columns = st.columns(3)
            columns[0].text_input("Schedule's name", placeholder="nightly", key="form:name")
            columns[1].text_input("Cron", "30 2 * * *", key="form:cron")
            columns[2].text_input("Time zone", "UTC", key="form:zone")
            st.form_submit_button("Schedule", on_click=partial(_schedule, lab))
    with right:
        _preview(lab, on_fleet=on_fleet)


def _fields(*, on_fleet: bool) -> None:
    def text(label: str, name: str, hint: str) -> None:
        st.text_input(label, st.query_params.get(name, ""), placeholder=hint, key=f"form:{name}")

    text("Cases", "cases", "matmul/gemm bandwidth/read; or empty, for a profile")
    profile = controls.asked("profile", list(Profile))
    label = "Profile, if no cases are given"
    st.segmented_control(label, list(Profile), default=profile, required=True, key="form:profile")
    if on_fleet:
        text("Nodes", "on", "arch=aarch64,dotprod,rack=a; or empty, for all")
        wide, narrow = st.columns([2, 1])
        hint = "Empty, for the built-in suites"
        wide.text_input("A project's git URL", placeholder=hint, key="form:url")
        with narrow:
            text("Its branch", "branch", "HEAD")


def _typed(name: str) -> str:
    return str(st.session_state.get(f"form:{name}") or "").strip()


def _options() -> RunOptions:
    asked = RunOptions(patterns=tuple(_typed("cases").split()), selector=_typed("on"))
    asked = asked if asked.patterns else replace(asked, profile=Profile(_typed("profile")))
    if url := _typed("url"):
        return replace(asked, repository=url, branch=_typed("branch") or None)
    return asked


def _to_address() -> None:
    typed = {name: _typed(name) for name in _IN_ADDRESS if _typed(name)}
    st.query_params.from_dict({"show": "new run", **typed})


def _start(lab: Lab) -> None:
    asked = _options()
    actions.perform(("start", repr(asked)), lambda: {"run": str(lab.runs.start(asked))})


def _schedule(lab: Lab) -> None:
    asked, (name, cron, zone) = _options(), map(_typed, ("name", "cron", "zone"))

    def add() -> actions.Address:
        _, obstacle = lab.schedules.add(name, cron, zone, asked)
        actions.caution(obstacle and f"As things stand, it would do nothing: {obstacle}")
        return {"show": "schedules", "schedule": name}

    actions.perform(("schedule", name, cron, zone, repr(asked)), add)


def _preview(lab: Lab, *, on_fleet: bool) -> None:
    try:
        chosen = lab.runs.targets(asked := _options())
    except BadInput as error:
        st.error(escape(str(error)))
        return
    if not on_fleet:
        st.info(
            "There is no fleet, so it measures the dashboard's own machine. Schedules "
            "need `benchfleet serve`."
        )
        return
    members = sum(node.in_fleet for node in lab.nodes.every())
    which = escape(f"With the nodes {asked.selector}" if asked.selector else "With no selector")
    st.markdown(f"**{which}, it would run on {len(chosen)} of {members} nodes**")
    columns = [
        field("name", wraps=True),
        field("condition", "state"),
        field("cpu_name", "cpu", wraps=True),
    ]
    tables.show(Table(chosen, columns), "nodes")
