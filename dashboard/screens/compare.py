"""Compare: machines, a feature, instruction sets, rankings, revisions or runs."""

from collections.abc import Callable

import streamlit as st

from benchfleet.agent.errors import NothingToCompare
from benchfleet.dashboard import controls, tables
from benchfleet.dashboard.screens import compare_hardware, compare_stored, rankings
from benchfleet.dashboard.screens.compare_hardware import Known
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.services import Lab


def page(lab: Lab) -> None:
    st.title("Compare")
    views: dict[str, Callable[[Lab, Known], None]] = {
        "machines": compare_hardware.machines,
        "a feature": compare_hardware.feature,
        "instruction sets": compare_hardware.levels,
        "rankings": lambda lab, _: rankings.view(lab),
        "revisions": lambda lab, _: compare_stored.view("revisions", lab),
        "runs": lambda lab, _: compare_stored.view("runs", lab),
    }
    if not (known := {node.name: node for node in lab.nodes.every()}):
        tables.nothing_yet("Nothing is measured yet.", "benchfleet run")
        return
    usual = "runs"
    if st.query_params.get("what") not in views:
        comparable = lab.comparisons.first_comparable()
        usual = "machines" if comparable == "nodes" else comparable or usual
    of_one_view = ("on", "only", "metric", "ranking")
    what = controls.switch(
        "What to compare", "what", list(views), usual, clears=of_one_view, pinned=True
    )
    try:
        views[what](lab, known)
    except NothingToCompare as error:
        st.info(escape(f"Nothing to compare: {error}."))
