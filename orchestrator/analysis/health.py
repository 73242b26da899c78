"""What in a lab needs attention, each with what to do about it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from benchfleet.agent.measure.messages import Status
from benchfleet.orchestrator.model import links
from benchfleet.orchestrator.model.nodes import Check, Level, NodeMode, NodeStatus
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.runs import Run, RunState
from benchfleet.orchestrator.model.wording import moment

_RECENT = timedelta(days=1)  # Most schedules have fired again by then.
_BUSY = 0.25  # Of a node's CPUs, in its usual round.
_MANY_DOUBTFUL = 0.25  # Of a node's latest values.


def obstacles(nodes: Sequence[NodeStatus], *, is_fleet: bool, down: bool) -> Iterator[Check]:
    """Yield what keeps the fleet, or one of its nodes, from taking work."""

    def failed(what: str, advice: str, page: str | None = None) -> Check:
        return Check("fleet", Level.FAILED, what, advice, page)

    if down:
        yield failed("The coordinator is down, so no node takes work", "start `benchfleet serve`")
        return
    states = {"online" if node.state in ("standby", "waiting") else node.state for node in nodes}
    if NodeMode.DRAINED in states and "online" not in states:
        which = "Every node that is not offline" if "offline" in states else "Every node"
        advice = "bring one back with `benchfleet nodes resume`"
        yield failed(f"{which} is drained, so none takes work", advice)
    elif states == {NodeMode.RETIRED} or (is_fleet and not states & {"online", "offline"}):
        what = "The fleet has no node in service, so nothing is measured"
        yield failed(what, "add a machine with `benchfleet nodes add`")
    for node in (node for node in nodes if node.state == "offline"):
        seen = f"last seen {moment(node.seen_at)} UTC" if node.seen_at else "and has never joined"
        what = f"{node.name} is offline, {f'as {node.absence.reason}' if node.absence else seen}"
        advice = "start its agent, or retire it with `benchfleet nodes retire`"
        if node.added_as and not node.seen_at:
            advice = f"`benchfleet nodes add {node.added_as}` says why; `nodes remove` takes it out"
        yield failed(what, advice, links.page("machine", node=node.name))


def poor_nodes(nodes: Sequence[NodeStatus], latest: Sequence[Result]) -> Iterator[Check]:
    """Yield a warning for each way in which a node that is not retired does poorly."""
    by_node = defaultdict(list)
    for result in latest:
        by_node[result.node].append(result)
    for node in (node for node in nodes if node.mode != NodeMode.RETIRED):
        for what, advice in _faults(node, by_node[node.name]):
            page = links.page("machine", node=node.name)
            yield Check("fleet", Level.WARNING, f"{node.name} {what}", advice, page)


def _faults(node: NodeStatus, latest: Sequence[Result]) -> Iterator[tuple[str, str]]:
    fine = [result for result in latest if result.status == Status.OK]
    reasons, examine = "`benchfleet results` gives the reasons", "run `benchfleet doctor` on it"
    if node.mode == NodeMode.DRAINED and node.is_offline:
        advice = "start its agent, or retire it with `benchfleet nodes retire`"
        yield f"is drained and offline, last seen {moment(node.seen_at)} UTC", advice
    if broken := sum(result.status.broken for result in latest):
        yield f"has broken results: {broken} of its latest {len(latest)}", reasons
    elif latest and not fine:
        yield "has skipped every case, so it has no figures", reasons
    if (doubtful := sum(bool(result.warning) for result in fine)) >= max(
        1, _MANY_DOUBTFUL * len(fine)
    ):
        advice = f"{examine}, and measure again"
        yield f"has doubtful results: {doubtful} of its latest {len(latest)}", advice
    for kind, standing in node.check.kinds.items() if node.check else ():
        if standing.has_failed:
            yield (
                f"could not test its {kind}: {standing.reason}",
                f"see `benchfleet check --run {standing.run}`",
            )
    for fault in node.check.faults if node.check else ():
        advice = f"mend it, and run `benchfleet check --on node={node.name}`"
        yield f"{'was drained for' if node.drained_for else 'has'} a fault in {fault}", advice
    if (
        node.noise
        and node.state == "online"
        and (taken := node.noise.load + node.noise.steal) > _BUSY
    ):
        yield f"loses {taken:.0%} of its CPUs to other work", examine


def failed_schedules(recent: Sequence[Run], now: datetime) -> Iterator[Check]:
    for run in recent:
        if run.schedule and run.state == RunState.FAILED and run.created_at > now - _RECENT:
            what = f"Run {run.id} of {run.schedule} failed: {run.reason}".partition("\n")[0]
            advice = f"see `benchfleet runs show {run.id}`"
            yield Check("fleet", Level.WARNING, what, advice, links.page("runs", run=run.id))
