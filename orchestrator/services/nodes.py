"""The lab's nodes: their state, their health, and taking them out of service."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from benchfleet.agent.cluster.settings import NAME
from benchfleet.agent.errors import BadInput
from benchfleet.agent.measure.messages import Noise
from benchfleet.orchestrator.analysis import health
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.model.nodes import FleetStatus, Node, NodeMode, NodeStatus
from benchfleet.orchestrator.model.runs import RunState
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.store import checks, jobs, leases, nodes, runs
from benchfleet.orchestrator.store.database import now

_RECENT_ROUNDS, _RECENT_RUNS = 10, 20  # That tell a node's usual noise, and whether schedules fail.


class Nodes(Service):
    def every(self) -> list[Node]:
        with self._database.reading() as transaction:
            return nodes.list_nodes(transaction)

    def status(self, on: str = "") -> FleetStatus:
        """Return how the nodes that match a selector are doing, and what needs attention."""
        known, latest = self.every(), self._lab.machines.latest()
        rows = []
        with self._database.reading() as transaction:
            checked = checks.latest(transaction)
            killed = runs.abandoned(transaction, local_only=True)
            alive = (run for run in runs.list_open(transaction) if run.id not in killed)
            waiting = (job for run in alive for job in run.jobs)
            in_order = sorted(waiting, key=lambda job: (job.state == RunState.RUNNING, -job.id))
            current = {job.node: job for job in in_order if not job.state.ended}
            ran = {(result.node, result.run) for result in latest}
            started = runs.start_times(transaction, list({run for _, run in ran}))
            last = dict(sorted(ran, key=lambda pair: started[pair[1]]))
            for node in selector.choose(on, known):
                noise = _usual(jobs.past_noise(transaction, node.name, _RECENT_ROUNDS))
                row = NodeStatus(**vars(node), noise=noise, job=current.get(node.name))
                if run := last.get(node.name):
                    row = replace(row, last_run=run, last_run_at=started[run])
                rows.append(replace(row, check=checked.get(node.name)))
            down, is_fleet = leases.coordinator_is_down(transaction), leases.is_fleet(transaction)
            recent = runs.list_runs(transaction, _RECENT_RUNS, with_jobs=False)
            problems = list(health.obstacles(rows, is_fleet=is_fleet, down=down))
            problems += health.poor_nodes(rows, latest)
            problems += health.failed_schedules(recent, now(transaction))
        return FleetStatus(rows, problems, down, latest)

    def listing(self, on: str = "") -> list[NodeStatus]:
        return list(self.status(on).nodes)

    def set_mode(self, names: Sequence[str], mode: NodeMode) -> None:
        with self._database.writing() as transaction:
            for name in names:
                if not nodes.list_nodes(transaction, name):
                    raise BadInput(f'there is no node "{name}" (see: benchfleet nodes)')
                nodes.set_mode(transaction, name, mode)


def read_labels(texts: Sequence[str]) -> dict[str, str]:
    labels = {}
    for text in texts:
        key, _, value = (part.strip() for part in text.partition("="))
        if not (NAME.fullmatch(key) and value and "," not in value):
            raise BadInput(f'--label "{text}" is not KEY=VALUE, with no comma')
        if key.lower() in selector.BUILT_IN_KEYS:
            raise BadInput(f'--label "{text}": selectors already know every node\'s {key}')
        labels[key] = value
    return labels


def _usual(past: Sequence[Noise]) -> Noise | None:
    if not past:
        return None
    signs = ("load", "steal", "jitter")
    return Noise(*(median(getattr(noise, sign) for noise in past) for sign in signs))
