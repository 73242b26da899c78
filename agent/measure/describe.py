"""Describes a node: its machine, and the interpreter, libraries and GPUs that its workers have."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import cache

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.machine.model import Machine
from benchfleet.agent.machine.probe import probe
from benchfleet.agent.measure.gpus import with_adapters
from benchfleet.agent.measure.kernel_workers import inherited_variables, start_worker
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.measure.worker_facts import worker_facts
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.workers import built_in

_PROBE_SECONDS = 120  # Only a hung worker takes so long.


def without_worker_facts(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the facts that matter to results in which benchfleet's own kernels had no part."""
    ours = ("python", "kernels", "software adapter", *built_in.LIBRARIES)
    return {name: fact for name, fact in environment.items() if name not in ours}


def describe(node: NodeSettings, *, fresh_gpus: bool = False) -> Machine:
    if node.target:
        from benchfleet.agent.boards.board import board_of

        return board_of(node).machine
    try:
        with ExitStack() as stack:
            worker = cache(lambda: stack.enter_context(closing(start_worker(node))))
            facts = worker_facts(
                node, inherited_variables(node), lambda: worker().ask("probe", _PROBE_SECONDS)
            )
            return with_adapters(probe(facts, node.cpus), node, worker, fresh=fresh_gpus)
    except (Refused, OSError) as error:
        raise BenchfleetError(f"cannot start a worker with {node.python}: {error}") from None
