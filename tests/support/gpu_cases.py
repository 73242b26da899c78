"""Preparing a GPU case in this process, which also checks its result."""

from benchfleet.agent.machine.probe import allowed_cpus
from benchfleet.kernels import entry
from benchfleet.kernels.harness import allow_cpus


def checked(name):
    cpus = allowed_cpus()
    try:
        with entry.prepared(name, {"cpus": cpus[:2]}) as workload:
            assert workload.sample(2) > 0
            return workload
    finally:
        allow_cpus(cpus)
