"""Fleet: is the lab healthy, and which machine is fastest at what?"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import streamlit as st

from benchfleet.dashboard import colours, controls, tables
from benchfleet.dashboard.screens import machine
from benchfleet.orchestrator.analysis.standings import Standing
from benchfleet.orchestrator.records import Mode, NodeRecord
from benchfleet.orchestrator.reports.markdown import escape
from benchfleet.orchestrator.reports.sheet import Column, Row, Sheet, field
from benchfleet.orchestrator.reports.units import percent, times
from benchfleet.orchestrator.store import alerts, latest, nodes
from benchfleet.orchestrator.store.alerts import AlertRecord
from benchfleet.orchestrator.store.database import Database
from benchfleet.orchestrator.views import alerts as alert_view
from benchfleet.orchestrator.views import fleet, health, links
from benchfleet.orchestrator.views.standings import Scope, left_out_note, name_some, standings

_CARDS, _ALERTS, _TROUBLES = 5, 4, 4


def page(database: Database) -> None:
    st.title("Fleet")
    with database.reading() as transaction:
        known = nodes.list_nodes(transaction)
        if not known:
            tables.nothing_yet("Nothing is measured yet.", "benchfleet run")
            return
        found = latest.latest(transaction)
        rows = fleet.node_rows(transaction, known, found)
        troubles = health.fleet_troubles(transaction, rows)
        active = alerts.list_alerts(transaction, active=True)
        left, right = st.columns(2, gap="large")
        with left:
            _health(known, troubles, {result.node for result in found})
        with right:
            _alerts([it for it in alert_view.worst_first(active) if alert_view.needs_attention(it)])
        st.subheader("Which machine is fastest" if known[1:] else "This machine")
        shown, scope = _filter(known) if known[1:] else ({known[0].name}, Scope.CORE)
        by_work = standings([result for result in found if result.node in shown], scope)
        stands = {work: standing for work, standing in by_work.items() if standing.scores}
        _winners(stands, shown)
        if len(shown) > 1 and (left_out := left_out_note(by_work)):
            st.caption(escape(left_out))
        if len(known) == 1:
            machine.headlines(machine.rows_of(transaction, known[0])[1])
    tables.table(_sheet([row for row in rows if row["name"] in shown], stands, scope), "fleet")


def _health(
    known: Sequence[NodeRecord], troubles: Sequence[health.Trouble], measured: Collection[str]
) -> None:
    st.subheader("Is the lab healthy")
    serving = [node for node in known if node.in_fleet and node.mode != Mode.RETIRED]
    online = f"{sum(node.online for node in serving)} of {len(serving)} nodes are online."
    summary = online if serving else "No node is in a fleet."
    if drained := [node.name for node in serving if node.mode == Mode.DRAINED]:
        summary += escape(f" Drained: {name_some(drained)}.")
    if not troubles:
        waiting = [
            node.name for node in known if node.mode != Mode.RETIRED and node.name not in measured
        ]
        if waiting:
            st.info(f"Nothing is measured yet on {escape(name_some(waiting))}. {summary}")
        else:
            st.success(f"Yes, nothing needs attention. {summary}")
        return
    st.warning(f"{len(troubles)} to look at. {summary}")
    link = Column("what", lambda row: row["what"], wraps=True, link=lambda row: row["page"])
    tables.table(
        Sheet([vars(it) for it in troubles[:_TROUBLES]], [replace(link, title="")]),
        "",
        download=False,
    )
    if rest := troubles[_TROUBLES:]:
        with st.expander(f"{len(rest)} more"):
            tables.table(Sheet([vars(it) for it in rest], [link]), "troubles")


def _alerts(waiting: Sequence[AlertRecord]) -> None:
    st.subheader("What got slower")
    if not waiting:
        st.success("No alert is open.")
        return
    st.warning(f"{len(waiting)} open alert{'s' * (len(waiting) > 1)}. The worst come first.")
    rows = [alert_view.outline(alert) for alert in waiting[:_ALERTS]]
    what = Column(
        "",
        lambda row: row["summary"],
        wraps=True,
        link=lambda row: links.page("regressions", alert=row["id"]),
    )
    when = Column("", lambda row: f"{row['time']:%Y-%m-%d}", right=True)
    tables.table(Sheet(rows, [what, when]), "", download=False)


def _filter(known: Sequence[NodeRecord]) -> tuple[set[str], Scope]:
    def labels(node: NodeRecord) -> set[str]:
        return {f"{key}={value}" for key, value in node.labels.items()}

    columns = st.columns([2, 2, 2, 2])
    with columns[0]:
        scope = controls.switch("Speed", "scope", list(Scope))
    with columns[1]:
        arches = controls.some_of(
            "Architecture", "arch", sorted({it.arch for it in known if it.arch})
        )
    with columns[2]:
        features = controls.some_of(
            "Has features", "feature", sorted({f for it in known for f in it.features})
        )
    with columns[3]:
        wanted = controls.some_of(
            "Has labels", "label", sorted({one for it in known for one in labels(it)})
        )
    shown = {
        it.name
        for it in known
        if (not arches or it.arch in arches)
        and it.features >= set(features)
        and labels(it) >= set(wanted)
    }
    if not shown:
        st.info("No node matches all of that.")
    return shown, scope


def _compared(stands: Standing, node: str, work: str) -> str:
    """Against the median machine; or, for that one, against the fastest of the rest."""
    ranked = sorted(stands.scores, key=stands.scores.__getitem__)
    middle = ranked[(len(ranked) - 1) // 2]
    other = middle if middle != node else next(it for it in reversed(ranked) if it != node)
    return links.page("compare", baseline=other, node=node, work=work)


def _winners(stands: Mapping[str, Standing], machines: set[str]) -> None:
    shown = list(stands.items())[:_CARDS]
    columns = st.columns(len(shown)) if shown else ()
    for column, (work, standing) in zip(columns, shown, strict=True):
        best = max(standing.scores, key=standing.scores.__getitem__)
        with column.container(border=True, gap=None):
            st.metric(escape(f"Fastest at {work}"), escape(best))
            text = f"{times(standing.scores[best])} the median machine. Why?"
            tables.onward((text, _compared(standing, best, work)))
            if missing := sorted(machines.difference(standing.scores)):
                st.caption(escape(f"Not ranked: {name_some(missing)}"))


def _sheet(rows: Sequence[Row], stands: Mapping[str, Standing], scope: Scope) -> Sheet:
    def heat(work: str) -> Column:
        def score(row: Row) -> float | None:
            return stands[work].scores.get(row["name"])

        return Column(
            work,
            lambda row: times(score(row)),
            right=True,
            link=lambda row: _compared(stands[work], row["name"], work) if score(row) else None,
            tint=lambda row: colours.tint(score(row)),
        )

    rows = [
        {**row, "speed": {work: it.scores.get(row["name"]) for work, it in stands.items()}}
        for row in rows
    ]
    if stands and rows[5:]:
        with st.columns(4)[0]:
            order = controls.one_of("Sort by", "sort", ["name", *stands])
        rows.sort(key=lambda row: -(row["speed"].get(order) or 0))
    columns = [
        Column(
            "node",
            lambda row: row["name"],
            wraps=True,
            link=lambda row: links.page("machine", node=row["name"]),
        ),
        Column(
            "state",
            lambda row: row["state"],
            tint=lambda row: f"{colours.WORSE}44" if row["state"] == "offline" else None,
        ),
        field("cpu_name", "cpu", wraps=True),
        field("core_types", "cores"),
        Column("gpus", lambda row: ", ".join(row["gpus"]), wraps=True),
        Column(
            "noise",
            lambda row: percent(row["noise"] and row["noise"]["jitter"], "±{:.1%}"),
            right=True,
        ),
        Column(
            "last run",
            lambda row: row["last_run"] and f"{row['last_run_at']:%Y-%m-%d}",
            link=lambda row: row["last_run"] and links.page("runs", run=row["last_run"]),
        ),
        *map(heat, stands),
    ]
    counts = "; ".join(
        f"{work} {len(it.cases)} ({it.left_out} left out)" for work, it in stands.items()
    )
    note = (
        f"Speed {scope} against the median machine: above 1× and blue is faster. Each is a "
        f"geometric mean over the cases that are ok on all machines with a figure: {counts}."
    )
    return Sheet(rows, columns, [note] * bool(stands))
