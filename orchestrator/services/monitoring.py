"""How the queue and the fleet stand, for a monitoring system."""

from collections import Counter

from benchfleet.orchestrator.model.monitoring import Figures
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.store import counts, investigations, jobs, leases, nodes
from benchfleet.orchestrator.store.database import now


class Monitoring(Service):
    def coordinator_is_up(self) -> bool:
        with self._database.reading() as transaction:
            return leases.holder(transaction, leases.FLEET) is not None

    def figures(self) -> Figures:
        open_alerts, is_up = len(self._lab.alerts.find("open")), self.coordinator_is_up()
        with self._database.reading() as transaction:
            waiting, moment = jobs.open_jobs(transaction, None), now(transaction)
            waits = ((moment - job.served_at).total_seconds() for job in waiting)
            fleet = (node for node in nodes.list_nodes(transaction) if node.in_fleet)
            return Figures(
                runs=counts.runs_by_kind_and_state(transaction),
                open_jobs=Counter(job.node for job in waiting),
                longest_wait=max(waits, default=0),
                start_waits=tuple(counts.start_waits(transaction)),
                nodes=Counter(str(node.state) for node in fleet),
                failed_jobs=counts.failed_jobs_by_node(transaction),
                lost_rounds=counts.lost_rounds(transaction),
                open_alerts=open_alerts,
                investigation_seconds=investigations.seconds_in_last_day(transaction),
                coordinator_is_up=is_up,
            )
