"""The interface through which a worker runs the built-in suites."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from benchfleet.kernels import catalog

if TYPE_CHECKING:
    from benchfleet.kernels.harness import Workload


def adapters() -> list[dict[str, Any]]:
    """Describe this machine's GPU adapters, which needs wgpu."""
    from benchfleet.kernels.gpu.cards import list_cards

    return [vars(adapter) for adapter, _ in list_cards()]


@contextmanager
def prepared(
    name: str, placement: dict[str, Any], there: tuple[Any, Any] | None = None
) -> Iterator["Workload"]:
    """Compile a case, fill its buffers, and check its output. `there` is a target's `Program`."""
    from benchfleet.kernels.harness import (  # Late: only a case needs Numba.
        Placement,
        Team,
        warm_up,
    )

    case = catalog.parse(name)
    if case.on_device:
        from benchfleet.kernels.gpu import prepare_gpu

        with prepare_gpu.prepared(case, Placement(**placement)) as workload:
            yield workload
        return
    using: AbstractContextManager[Team]
    if there:
        from benchfleet.kernels.remote.program import Program
        from benchfleet.kernels.remote.team import RemoteTeam

        using = RemoteTeam(Placement(**placement), Program(*there)).in_use()
    else:
        using = closing(Team(Placement(**placement)))
    with using as team:
        module = import_module(f"benchfleet.kernels.{case.suite}.prepare_{case.suite}")
        workload = module.prepare(case, team)
        # A product's time does not depend on what the check left in the caches.
        if case.suite != "matmul":
            warm_up(workload.sample)
        yield workload
