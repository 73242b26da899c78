"""Prepares and checks any case that names a device."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

from benchfleet.kernels.case import Case
from benchfleet.kernels.gpu import bandwidth, gemm, maps, pytorch, split, tensor
from benchfleet.kernels.gpu.device import open_device
from benchfleet.kernels.gpu.names import CPU
from benchfleet.kernels.harness import Placement, Team, Workload, allow_cpus
from benchfleet.kernels.matmul.layout import Layout
from benchfleet.kernels.matmul.operands import Operands
from benchfleet.kernels.matmul.prepare_matmul import multiplier
from benchfleet.kernels.vector.dtypes import F32
from benchfleet.kernels.vector.target import Target

_SUITES = {"bandwidth": bandwidth, "unary": maps, "quantize": maps, "tensor": tensor}


@contextmanager
def prepared(case: Case, placement: Placement) -> Iterator[Workload]:
    """A driver's threads, and those that feed a device, may use any of the placement's CPUs."""
    names, unpin = case.settings.device.split("+"), partial(allow_cpus, placement.cpus)
    unpin()
    devices = {name: open_device(name) for name in names if name != CPU}
    if case.suite in _SUITES:
        yield Workload(_SUITES[case.suite].prepare(case, *devices.values()))
        return
    own = placement if CPU in names else replace(placement, cpus=placement.cpus[:1])
    with closing(Team(own)) as team, ThreadPoolExecutor(len(names), initializer=unpin) as feeders:
        operands = Operands.of(case, team)
        members: dict[str, split.Member] = {}
        if CPU in names:
            members[CPU] = partial(multiplier, Layout.best(Target.of_process(), F32), team=team)
        else:
            unpin()
        if case.op == "batched":
            members |= {name: partial(gemm.with_transfers, it) for name, it in devices.items()}
            yield split.prepare(operands, members, feeders)
            return
        if case.op == "torch":
            sample = pytorch.product(pytorch.device_of(*names), operands)
        else:
            sample = gemm.resident(devices[names[0]], operands)
        operands.check()
        yield Workload(sample)
