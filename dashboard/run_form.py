"""Starting or scheduling a run, with a preview of the nodes that it would take."""

from dataclasses import replace

import streamlit as st

from benchfleet.agent.errors import BadInput
from benchfleet.dashboard import controls, tables
from benchfleet.orchestrator.fleet import client, detached, planning, schedules
from benchfleet.orchestrator.projects import following
from benchfleet.orchestrator.records import Profile, Request
from benchfleet.orchestrator.reports.markdown import escape
from benchfleet.orchestrator.reports.sheet import Sheet, field
from benchfleet.orchestrator.store import leases, nodes
from benchfleet.orchestrator.store.database import Database


def form(database: Database, locked: str | None) -> None:
    with database.reading() as transaction:
        on_fleet = leases.is_fleet(transaction)
        members = [node for node in nodes.list_nodes(transaction) if node.in_fleet]
    left, right = st.columns(2, gap="large")
    with left:
        request = _request(on_fleet=on_fleet)
    with right:
        try:
            following.check(request)
            planning.check(request)
            chosen = planning.targets(request, members) if on_fleet else []
        except BadInput as error:
            st.error(escape(str(error)))
            return
        if on_fleet:
            st.markdown(f"**It would run on {len(chosen)} of {len(members)} nodes**")
            rows = [{"name": it.name, "state": it.state, "cpu": it.cpu_name} for it in chosen]
            tables.table(
                Sheet(rows, [field("name", wraps=True), field("state"), field("cpu", wraps=True)]),
                "",
                download=False,
            )
        else:
            st.info(
                "There is no fleet, so it measures the dashboard's own machine. Schedules "
                "need `benchfleet serve`."
            )
    with left:
        if locked:
            st.caption(locked)
        elif st.button("Start now", type="primary"):
            run = (
                client.submit(database, request)
                if on_fleet
                else detached.start_here(database, request)
            )
            st.query_params.from_dict({"run": str(run)})
            st.rerun()
        if on_fleet and not (locked or controls.why_read_only(database, "schedules")):
            _schedule(database, request)


def _request(*, on_fleet: bool) -> Request:
    patterns = controls.text(
        "Cases", "cases", "matmul/gemm bandwidth/read; or empty, for a profile"
    )
    request = Request(tuple(patterns.split()))
    if not patterns:
        request = replace(request, profile=controls.switch("Profile", "profile", list(Profile)))
    if not on_fleet:
        return request
    selector = controls.text("Nodes", "on", "arch=aarch64,dotprod,rack=a; or empty, for all")
    wide, narrow = st.columns([2, 1])
    with wide:
        # Kept out of the page's address, since one may be pasted with a token in it.
        url = st.text_input(
            "A project's git URL", placeholder="Empty, for the built-in suites"
        ).strip()
    with narrow:
        branch = controls.text("Its branch", "branch", "HEAD")
    return replace(
        request, selector=selector, repository=url or None, branch=(url and branch) or None
    )


def _schedule(database: Database, request: Request) -> None:
    with st.form("schedule"):
        columns = st.columns(3)
        name = columns[0].text_input("Schedule's name", placeholder="nightly")
        cron = columns[1].text_input("Cron", "30 2 * * *")
        zone = columns[2].text_input("Time zone", "UTC")
        if st.form_submit_button("Schedule"):
            with database.writing() as transaction:
                schedules.add(transaction, name.strip(), cron, zone.strip(), request)
            st.query_params.from_dict({"show": "schedules"})
            st.rerun()
