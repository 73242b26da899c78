"""Checks: which part of which node is faulty?"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import streamlit as st

from benchfleet.agent.parts.messages import CURVE_FILE, MATRIX_FILE, Kind, PartReading
from benchfleet.dashboard import check_charts, controls, tables
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.checks import CHECKS, CheckVerdict, NodeCheck
from benchfleet.orchestrator.model.nodes import NodeMode
from benchfleet.orchestrator.model.wording import moment, name_some
from benchfleet.orchestrator.reports import checks
from benchfleet.orchestrator.services import Lab

_FEW_NODES = 12  # With more, a map gives the whole, and the table opens on those that are not ok.


def page(lab: Lab) -> None:
    st.title("Checks")
    known = {node.name: node for node in lab.nodes.every() if node.mode != NodeMode.RETIRED}
    if not (summaries := {name: one for name, one in lab.checks.latest().items() if name in known}):
        tables.nothing_yet("No node is checked yet.", "benchfleet check")
        return
    show_nodes(summaries)
    if never := [name for name, node in known.items() if node.in_fleet and name not in summaries]:
        st.caption(escape(f"Never checked: {name_some(never)}."))
    names = [name for name, _ in checks.worst_first(summaries)]
    heading, choice = st.columns([3, 1], vertical_alignment="bottom")
    with choice:
        node = controls.one_of("Node", "node", names)
    heading.subheader(escape(f"The parts of {node}"))
    _parts(lab, node, summaries[node])


def show_nodes(summaries: Mapping[str, NodeCheck]) -> None:
    counts, rows = Counter(one.verdict for one in summaries.values()), checks.worst_first(summaries)
    say = (
        st.error
        if counts[CheckVerdict.FAULTY]
        else st.warning
        if counts[CheckVerdict.UNKNOWN]
        else st.success
    )
    say(escape(checks.verdict_line(summaries)))
    table = checks.node_table(rows).linked("node", lambda row: links.page("checks", node=row[0]))
    if len(rows) > _FEW_NODES:
        check_charts.fleet(summaries)
        table = replace(
            table, routine=counts[CheckVerdict.OK], routine_title=f"{counts[CheckVerdict.OK]:,} ok"
        )
    tables.show(table, "checks")


def _parts(lab: Lab, node: str, summary: NodeCheck) -> None:
    findings = lab.checks.of_node(node, summary)
    faulty = [finding for finding in findings if finding.verdict == CheckVerdict.FAULTY]
    others = [finding for finding in findings if finding.verdict != CheckVerdict.FAULTY]
    cases = {finding.part: PartReading(finding.part, finding.test).case for finding in findings}
    table = checks.finding_table([*faulty, *checks.folded(others)]).linked(
        "test",
        lambda row: (
            links.page("history", project=CHECKS, case=cases[row.part], node=node)
            if row.part in cases and row.kind != Kind.NETWORK
            else None
        ),
    )
    tables.show(table, "parts", download=checks.finding_table(findings))
    last = f"Last checked {moment(summary.time)} UTC, in run {summary.run}"
    tables.onward(
        (last, links.page("runs", run=summary.run)),
        ("This machine", links.page("machine", node=node)),
    )
    left, right = st.columns(2, gap="large")
    with left:
        st.subheader("Latency between cores")
        if matrix := lab.checks.attached(
            node, PartReading(Kind.CORES, "latency").case, MATRIX_FILE
        ):
            check_charts.latencies(matrix["cpus"], matrix["nanoseconds"])
        else:
            st.caption("It takes two cores, on Linux.")
    with right:
        st.subheader("Soak")
        if curve := lab.checks.attached(
            node, PartReading(Kind.COOLING, "sustained").case, CURVE_FILE
        ):
            check_charts.soak(curve)
        else:
            tables.nothing_yet("It has had none.", "benchfleet check --soak 10m")
