"""A real cluster: the one place that drives Ray."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from benchfleet.agent.cluster.access import NAME_LABEL, Access
from benchfleet.agent.cluster.daemons import Daemons
from benchfleet.agent.errors import BenchfleetError
from benchfleet.orchestrator.fleet.cluster import Lost, Ticket


def load_ray(access: Access) -> Any:
    """Import Ray, which must not happen before its environment is set."""
    os.environ.pop("RAY_AUTH_TOKEN", None)
    os.environ.update(access.environment())
    import ray

    # Even with log_to_driver off, Ray prints its daemons' stack traces among our data on stdout.
    ray._private.worker._worker_logs_enabled = False
    # Ray would tell the cluster our command line, and fails if a file's name in it is not UTF-8.
    ray._private.utils.get_entrypoint_name = lambda: "benchfleet"
    return ray


class RayCluster:
    def __init__(self, ray: Any, daemons: Daemons) -> None:
        self._ray, self._daemons = ray, daemons
        self._remotes: dict[Callable[..., object], Any] = {}
        self._pending: set[Ticket] = set()

    def members(self) -> dict[str, str]:
        if not self._daemons.running:  # Asking a dead head would block until Ray ends this process.
            raise BenchfleetError("Ray's daemons on this machine have died")
        alive = {node["NodeID"]: node["Labels"] for node in self._ray.nodes() if node["Alive"]}
        return {
            member: labels[NAME_LABEL] for member, labels in alive.items() if NAME_LABEL in labels
        }

    def start(self, member: str, task: Callable[..., object], *arguments: object) -> Ticket:
        if task not in self._remotes:
            self._remotes[task] = self._ray.remote(max_retries=0, num_cpus=1)(task)
        # Unlike a label, which would wait for ever, this fails once the node is gone.
        there = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(member, False)
        ticket: Ticket = self._remotes[task].options(scheduling_strategy=there).remote(*arguments)
        self._pending.add(ticket)
        return ticket

    def collect(self, timeout: float) -> dict[Ticket, object]:
        if not self._pending:
            time.sleep(timeout)
            return {}
        pending = list(self._pending)
        self._ray.wait(pending, timeout=timeout)
        ready, _ = self._ray.wait(pending, num_returns=len(pending), timeout=0)
        self._pending.difference_update(ready)
        return {ticket: self._answer(ticket) for ticket in ready}

    def _answer(self, ticket: Ticket) -> object:
        errors = self._ray.exceptions
        try:
            return self._ray.get(ticket, timeout=10)
        except errors.RayTaskError as error:
            return Lost(f"{type(error.cause).__name__}: {error.cause}")
        except errors.WorkerCrashedError:
            return Lost("Ray's worker died")
        except errors.RayError as error:
            return Lost(f"the node went away ({type(error).__name__})")

    def cancel(self, ticket: Ticket) -> None:
        self._pending.discard(ticket)
        self._ray.cancel(ticket, force=True)  # Nothing gentler stops native code.


@contextmanager
def connect(ray: Any, daemons: Daemons) -> Iterator[RayCluster]:
    """Drive the cluster that these daemons belong to."""
    address, on_terminate = daemons.address(), signal.getsignal(signal.SIGTERM)
    try:
        ray.init(
            address,
            _node_ip_address=daemons.host,
            _temp_dir=str(daemons.folder),
            # Otherwise Ray's workers import from our working folder, which is the user's project.
            job_config=ray.job_config.JobConfig(_client_job=True),
            log_to_driver=False,
            logging_level=logging.CRITICAL,
        )
    except ConnectionError as error:
        raise BenchfleetError(f"cannot reach Ray at {address}: {error}") from error
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)  # Ray put in its own.
    try:
        yield RayCluster(ray, daemons)
    finally:
        ray.shutdown()
