"""This machine as a cluster of one node, whose tasks run in a child process. It needs no Ray."""

import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager
from functools import partial

from benchfleet.agent.cluster.task_process import ProcessEnded, TaskProcess
from benchfleet.agent.cluster.task_server import TaskFailed, run_on
from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator.fleet import standby
from benchfleet.orchestrator.fleet.cluster import Lost, Ticket

_MEMBER = "local"


class LocalCluster:
    """It has one task at a time, since that is all that a coordinator gives a node."""

    def __init__(self, node: NodeSettings, process: TaskProcess) -> None:
        self._node, self.process = node, process
        self._running: futures.Future[object] | None = None

    def members(self) -> dict[str, str]:
        return {_MEMBER: self._node.name}

    def start(self, member: str, task: Callable[..., object], *arguments: object) -> Ticket:
        assert member == _MEMBER and not self._running
        if self.process.closed:
            self.process = TaskProcess()
        self._running = self.process.submit(partial(run_on, self._node, task, *arguments))
        return self._running

    def collect(self, timeout: float) -> dict[Ticket, object]:
        if not (ticket := self._running):
            time.sleep(timeout)
            return {}
        if not futures.wait([ticket], timeout).done:
            self.process.kill_if_stuck()
            return {}
        self._running = None
        try:
            answer = ticket.result()
        except ProcessEnded:
            return {ticket: Lost(f"the task's process {self.process.how_it_ended()}")}
        return {ticket: Lost(answer.cause) if isinstance(answer, TaskFailed) else answer}

    def cancel(self, ticket: Ticket) -> None:
        if ticket is self._running:
            self.stop()

    def stop(self) -> None:
        """End the task that is running, if there is one."""
        if self._running:
            self._running = None
            self.process.close()


@contextmanager
def local_cluster(node: NodeSettings) -> Iterator[LocalCluster]:
    cluster = LocalCluster(node, standby.take())
    try:
        yield cluster
    finally:
        cluster.stop()
        standby.give_back(cluster.process)
