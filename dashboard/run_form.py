"""Starting or scheduling a run, with a preview of the nodes that it would take."""

from dataclasses import replace

import streamlit as st

from benchfleet.agent.errors import BadInput
from benchfleet.dashboard import controls, tables
from benchfleet.orchestrator.model.options import (
    Profile,
    RunOptions,
)
from benchfleet.orchestrator.reports.markdown import escape
from benchfleet.orchestrator.reports.table import Table, field
from benchfleet.orchestrator.services import Lab


def form(lab: Lab, locked: str | None) -> None:
    on_fleet, (left, right) = lab.runs.on_fleet(), st.columns(2, gap="large")
    with left:
        asked = _options(on_fleet=on_fleet)
    with right:
        try:
            chosen = lab.runs.targets(asked)
        except BadInput as error:
            st.error(escape(str(error)))
            return
        if on_fleet:
            members = sum(node.in_fleet for node in lab.nodes.every())
            st.markdown(f"**It would run on {len(chosen)} of {members} nodes**")
            cpu = field("cpu_name", "cpu", wraps=True)
            tables.show(Table(chosen, [field("name", wraps=True), field("state"), cpu]))
        else:
            st.info(
                "There is no fleet, so it measures the dashboard's own machine. Schedules "
                "need `benchfleet serve`."
            )
    with left:
        if locked:
            st.caption(locked)
        elif st.button("Start now", type="primary"):
            st.query_params.from_dict({"run": str(lab.runs.start(asked))})
            st.rerun()
        if on_fleet and not (locked or controls.why_read_only(lab, "schedules")):
            _schedule(lab, asked)


def _options(*, on_fleet: bool) -> RunOptions:
    hint = "matmul/gemm bandwidth/read; or empty, for a profile"
    asked = RunOptions(patterns=tuple(controls.text("Cases", "cases", hint).split()))
    if not asked.patterns:
        asked = replace(asked, profile=controls.switch("Profile", "profile", list(Profile)))
    if not on_fleet:
        return asked
    selector = controls.text("Nodes", "on", "arch=aarch64,dotprod,rack=a; or empty, for all")
    wide, narrow = st.columns([2, 1])
    # It is kept out of the page's address, since it may be pasted with a token in it.
    url = wide.text_input("A project's git URL", placeholder="Empty, for the built-in suites")
    with narrow:
        branch = controls.text("Its branch", "branch", "HEAD") or None
    asked = replace(asked, selector=selector)
    return replace(asked, repository=url.strip(), branch=branch) if url.strip() else asked


def _schedule(lab: Lab, asked: RunOptions) -> None:
    with st.form("schedule"):
        columns = st.columns(3)
        name = columns[0].text_input("Schedule's name", placeholder="nightly")
        cron = columns[1].text_input("Cron", "30 2 * * *")
        zone = columns[2].text_input("Time zone", "UTC")
        if st.form_submit_button("Schedule"):
            lab.schedules.add(name.strip(), cron, zone.strip(), asked)
            st.query_params.from_dict({"show": "schedules"})
            st.rerun()
