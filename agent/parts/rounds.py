"""The rounds of a check."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil

from benchfleet.agent.cluster import ports
from benchfleet.agent.machine.linux import Linux
from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.describe import describe
from benchfleet.agent.measure.host_lock import host_lock
from benchfleet.agent.measure.messages import RoundReport, Status
from benchfleet.agent.measure.noise import NoiseWatch
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.parts import network
from benchfleet.agent.parts.inspection import Inspection
from benchfleet.agent.parts.messages import Kind, LinkRequest, PartReading, PartsFound, PartsRequest

_LOOKS = 3  # Spread over the round, so that a passing disturbance meets only some.
_PAUSE_SECONDS = 0.2
_BUSY_CPUS = 0.35  # That other programs keep at work, in the usual one of our pauses.
_BUSY_LOAD, _BUSY_STEAL = 0.25, 0.1  # Over the whole round.


def test_parts(node: NodeSettings, asked: PartsRequest) -> RoundReport[PartsFound]:
    if node.target:
        reason = "a target's parts are not checked"
        skipped = PartReading(Kind.CORES, "count", status=Status.SKIPPED, reason=reason)
        return RoundReport(PartsFound([skipped]), describe(node), None, 0, time.time())
    with host_lock():
        started, clock, machine = time.time(), time.monotonic(), describe(node)
        watch, pauses = NoiseWatch(node.cpus), [_busy_cpus()]
        with closing(Inspection(node, machine)) as inspection:
            for steps in _steps(inspection, asked):
                for step in steps:
                    step()
                pauses.append(_busy_cpus())
        noise, others = watch.result(), sorted(pauses)[len(pauses) // 2]
        if others > _BUSY_CPUS or noise.load > _BUSY_LOAD:
            inspection.doubt_all("other programs were using the CPUs")
        elif noise.steal > _BUSY_STEAL:
            inspection.doubt_all(f"the hypervisor took {noise.steal:.0%} of the CPUs")
    found = PartsFound(
        inspection.readings, inspection.attachments, ports.for_links(), _is_virtual(machine)
    )
    return RoundReport(found, machine, noise, time.monotonic() - clock, started, inspection.log)


def _steps(inspection: Inspection, asked: PartsRequest) -> list[list[Callable[[], None]]]:
    """Return what to do, in groups between which the machine is left idle for a moment."""
    if Kind.COOLING in asked.kinds:
        return [[partial(inspection.soak, asked.soak_seconds)]]
    each_time: dict[Kind, Callable[[], None]] = {
        Kind.CORE: inspection.cores,
        Kind.CORES: inspection.core_links,
        Kind.MEMORY: inspection.memory,
        Kind.DISK: partial(inspection.disk, asked.disk_folder),
    }
    once = {Kind.CORE: inspection.answers, Kind.MEMORY: inspection.memory_contents}
    looks = [[each_time[kind] for kind in asked.kinds] for _ in range(_LOOKS)]
    for look, kind in zip(looks, once, strict=False):
        look += [once[kind]] if kind in asked.kinds else []
    return looks


def _busy_cpus() -> float:
    """Return the CPUs that are at work while we pause. Any one of them shares caches and memory."""
    before, start = psutil.cpu_times(), time.monotonic()
    time.sleep(_PAUSE_SECONDS)
    after = psutil.cpu_times()
    spent = (getattr(after, name) - getattr(before, name) for name in ("user", "nice", "system"))
    return float(sum(spent) / (time.monotonic() - start))


def _is_virtual(machine: Machine) -> bool:
    """ARM has no flag for it, but a guest's disks and network have these drivers."""
    buses = ("virtio", "xen", "vmbus")
    has_guest_devices = any(any(Path("/sys/bus", bus).glob("devices/*")) for bus in buses)
    is_on_ec2 = Linux().read("sys/class/dmi/id/sys_vendor") == "Amazon EC2"
    return "hypervisor" in machine.cpu.flags or has_guest_devices or is_on_ec2


def test_link(node: NodeSettings, asked: LinkRequest) -> RoundReport[PartsFound]:
    part, machine, address = f"{Kind.LINK} to {asked.partner}", describe(node), ports.for_links()
    assert address
    with host_lock():
        started, clock = time.time(), time.monotonic()
        try:
            figures, doubt = network.measure(*address, asked)
            readings = [
                PartReading(part, test, figures[test], doubt=doubt) for test in network.TESTS
            ]
        except Refused as error:
            readings = not_measured(asked.partner, str(error))
    return RoundReport(PartsFound(readings), machine, None, time.monotonic() - clock, started)


def not_measured(partner: str, reason: str) -> list[PartReading]:
    part = f"{Kind.LINK} to {partner}"
    return [PartReading(part, test, status=Status.SKIPPED, reason=reason) for test in network.TESTS]
