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
from benchfleet.kernels.matmul.prepare_matmul import gemm_sampler
from benchfleet.kernels.vector.dtypes import F32
from benchfleet.kernels.vector.target import Target

_SUITES = {"bandwidth": bandwidth, "unary": maps, "quantize": maps, "tensor": tensor}


@contextmanager
def prepared(case: Case, placement: Placement) -> Iterator[Workload]:
    """Prepare and check a case. The threads that drive a device may use any placement CPU."""
    names, unpin = case.settings.device.split("+"), partial(allow_cpus, placement.cpus)
    unpin()
    devices = {name: open_device(name) for name in names if name != CPU}
    if case.suite in _SUITES:
        yield Workload(_SUITES[case.suite].prepare(case, *devices.values()))
        return
    host = placement if CPU in names else replace(placement, cpus=placement.cpus[:1])
    with closing(Team(host)) as team, ThreadPoolExecutor(len(names), initializer=unpin) as pool:
        operands = Operands.of(case, team)
        members: dict[str, split.Member] = {}
        if CPU in names:
            members[CPU] = partial(gemm_sampler, Layout.best(Target.of_process(), F32), team=team)
        else:
            unpin()
        if case.op == "batched":
            members |= {name: partial(gemm.with_transfers, gpu) for name, gpu in devices.items()}
            yield split.prepare(operands, members, pool)
            return
        if case.op == "torch":
            sample = pytorch.product(pytorch.device_of(*names), operands)
        else:
            sample = gemm.resident(devices[names[0]], operands)
        operands.check()
        yield Workload(sample)
