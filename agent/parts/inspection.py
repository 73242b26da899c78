"""Looks at a machine's cores, memory and disk a few times over, and soaks it."""

import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median
from typing import Any

import psutil

from benchfleet.agent.machine.linux import Linux
from benchfleet.agent.machine.model import Core, Machine
from benchfleet.agent.measure.kernel_runner import free_bytes, kernel_variables
from benchfleet.agent.measure.kernel_workers import start_worker
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.placement import l2_share
from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.parts import disk
from benchfleet.agent.parts.messages import CURVE_FILE, MATRIX_FILE, Kind, PartReading
from benchfleet.kernels.matmul.cases import cycled_bytes
from benchfleet.kernels.vector.target import Target

STEP_SECONDS = 600  # For one test, which may have to be compiled first.
_CORE_TESTS = ("clock", "multiply-add", "l1", "l2")
_MEMORY_TESTS = ("bandwidth", "one-core", "latency")
_CORE_SECONDS, _ANSWER_SECONDS, _MEMORY_SECONDS = 0.6, 1.0, 0.6
_PATTERN_BYTES = 256 << 20  # For each core.
_MOST_SOAK_STEPS, _SOAK_STEP_SECONDS = 300, 1

Outcome = Mapping[str, Any]


class Inspection:
    def __init__(self, node: NodeSettings, machine: Machine) -> None:
        self._node, self._machine = node, machine
        self._worker: Worker | None = None
        self._readings: dict[tuple[str, str], PartReading] = {}
        self.attachments: dict[str, dict[str, bytes]] = {}
        self.log = ""
        # Only Linux can keep a process on one core, and so tell the cores apart.
        self._cores = sorted(machine.cores, key=lambda core: core.cpus)[
            : None if psutil.LINUX else 1
        ]
        self._at_once = min(machine.cpu_quota or len(self._cores), len(self._cores))

    @property
    def readings(self) -> list[PartReading]:
        return list(self._readings.values())

    def close(self) -> None:
        if worker := self._worker:
            worker.close()
            self._worker, self.log = None, self.log + worker.log

    def _ask(self, test: str, timeout: float = STEP_SECONDS, **arguments: object) -> Any:
        if not self._worker or self._worker.closed:
            self.close()
            cpu = self._machine.cpu
            variables = kernel_variables(
                self._node, self._machine, Target.choose(cpu.arch, cpu.features)
            )
            self._worker = start_worker(self._node, variables)
        return self._worker.ask("test_part", timeout, test=test, **arguments)["found"]

    def _ask_each(self, count: int, test: str, **arguments: Any) -> list[Outcome]:
        try:
            return list(self._ask(test, **arguments))
        except Refused as error:  # It may have been any of them.
            return [{"status": Status.FAILED, "reason": str(error)}] * count

    def _note(self, part: str, tests: Sequence[str], outcome: Outcome, **more: Any) -> None:
        """Add one look at a part. Once a test has broken, no later look mends it."""
        for test in tests:
            old = self._readings.get((part, test), PartReading(part, test))
            if old.status.broken:
                continue
            if "status" not in outcome:
                new = PartReading(part, test, [*old.samples, outcome[test]], **more)
            elif outcome["status"] != Status.SKIPPED or not old.samples:
                new = PartReading(
                    part, test, status=Status(outcome["status"]), reason=outcome["reason"]
                )
            else:
                new = old
            self._readings[part, test] = new

    @contextmanager
    def _noting_refusal(self, part: str, tests: Sequence[str]) -> Iterator[None]:
        try:
            yield
        except Refused as error:
            self._note(part, tests, {"status": error.status, "reason": str(error)})

    def _waves(self) -> list[Sequence[Core]]:
        """Return groups of cores that can work at once. A container's quota may allow only some."""
        return [
            self._cores[at : at + self._at_once] for at in range(0, len(self._cores), self._at_once)
        ]

    def _name(self, core: Core) -> str:
        return f"{Kind.CORE} {core.cpus[0]}" if psutil.LINUX else Kind.CORE

    def _type_of(self, core: Core) -> str:
        """Return what tells the cores of one chip apart: their role, and their caches' sizes."""
        folder = f"sys/devices/system/cpu/cpu{core.cpus[0]}/cache"
        sizes = (Linux().read(f"{folder}/index{index}/size") for index in (2, 3))
        return " ".join([core.role, *filter(None, sizes)])

    def cores(self) -> None:
        roles = {core.role for core in self._cores}
        l2_bytes = min(l2_share(self._machine, role, len(self._cores)) for role in roles)
        how = {"l2_bytes": l2_bytes, "seconds": max(_CORE_SECONDS / len(self._waves()), 0.05)}
        for wave in self._waves():
            found = self._ask_each(
                len(wave), "cores.speed", cpus=_firsts(wave), **how, with_clock=True
            )
            for core, outcome in zip(wave, found, strict=True):
                make = f"{self._machine.cpu.key} {self._type_of(core)}, {len(wave)} at once"
                self._note(self._name(core), _CORE_TESTS, outcome, make=make, role=core.role)

    def answers(self) -> None:
        for wave in self._waves():
            seconds = _ANSWER_SECONDS / len(self._waves())
            found = self._ask_each(
                len(wave), "cores.exactness", cpus=_firsts(wave), seconds=seconds
            )
            for core, outcome in zip(wave, found, strict=True):
                self._note(self._name(core), ["answers"], outcome)

    def core_links(self) -> None:
        self._note(Kind.CORES, ["count"], {"count": self._machine.cpu.cores or len(self._cores)})
        if len(cpus := _firsts(self._cores)) < 2:
            return
        with self._noting_refusal(Kind.CORES, ["latency"]):
            matrix = self._ask("core_links.latencies", cpus=cpus)
            usual = [median(filter(None, row)) for row in matrix]
            make = f"{self._machine.cpu.key}, {len(cpus)} cores"
            self._note(Kind.CORES, ["latency"], {"latency": median(usual)}, make=make)
            for core, seconds in zip(self._cores, usual, strict=True) if cpus[3:] else ():
                kind = {"make": f"{make}, {self._type_of(core)}", "role": core.role}
                self._note(self._name(core), ["latency"], {"latency": seconds}, **kind)
            rounded = [[round(seconds * 1e9, 1) for seconds in row] for row in matrix]
            self._attach(Kind.CORES, "latency", MATRIX_FILE, {"cpus": cpus, "nanoseconds": rounded})

    def _attach(self, part: str, test: str, name: str, content: object) -> None:
        self.attachments[PartReading(part, test).case] = {name: json.dumps(content).encode()}

    def _cores_by_memory(self) -> dict[int, list[Core]]:
        found = defaultdict(list)
        for core in self._machine.cores:
            found[core.numa_node].append(core)
        each = self._machine.cpu_quota and max(1, self._machine.cpu_quota // len(found))
        return {number: cores[:each] for number, cores in sorted(found.items())}

    def memory(self) -> None:
        nodes = {number: _firsts(cores) for number, cores in self._cores_by_memory().items()}
        if 2 * sum(map(cycled_bytes, nodes.values())) > free_bytes():
            found: list[Outcome] = [
                {"status": Status.SKIPPED, "reason": "too little is free"}
            ] * len(nodes)
        else:
            how = {"nodes": list(nodes.values()), "seconds": _MEMORY_SECONDS}
            found = self._ask_each(len(nodes), "memory.speed", **how)
        for (number, cpus), outcome in zip(nodes.items(), found, strict=True):
            make = f"{self._machine.cpu.key}, {len(cpus)} cores"
            self._note(f"{Kind.MEMORY} {number}", _MEMORY_TESTS, outcome, make=make)

    def memory_contents(self) -> None:
        cores = [core for near in self._cores_by_memory().values() for core in near]
        cores = cores[: len(self._cores)]
        size = min(_PATTERN_BYTES, free_bytes() // 4 // len(cores))
        found = self._ask_each(len(cores), "memory.patterns", cpus=_firsts(cores), size=size)
        for core, outcome in zip(cores, found, strict=True):
            self._note(f"{Kind.MEMORY} {core.numa_node}", ["patterns"], outcome)
        sizes = _memory_sizes() or {0: self._machine.memory_bytes}
        self._note(Kind.MEMORY, ["count"], {"count": len(sizes)})
        for number, total in sizes.items():
            self._note(f"{Kind.MEMORY} {number}", ["size"], {"size": total})

    def disk(self, folder: str | None) -> None:
        with self._noting_refusal(Kind.DISK, disk.TESTS), ThreadPoolExecutor(1) as thread:
            # A task is kept to one CPU, and a request is slower if another takes its interrupt.
            if psutil.LINUX:
                thread.submit(os.sched_setaffinity, 0, self._node.cpus).result()
            figures = thread.submit((tested := disk.Disk(folder, self._node.cache)).look).result()
            earlier = self._readings.get((Kind.DISK, disk.TESTS[0]))
            # One look that had the disk alone shows what it can do.
            doubt = tested.doubt if not earlier or earlier.doubt else None
            self._note(Kind.DISK, disk.TESTS, figures, make=tested.make, doubt=doubt)

    def soak(self, seconds: float) -> None:
        cores, temperatures = self._waves()[0], list[float | None]()
        steps = max(4, min(_MOST_SOAK_STEPS, int(seconds / _SOAK_STEP_SECONDS)))
        how = {"cpus": _firsts(cores), "with_clock": True, "timeout": STEP_SECONDS + seconds}
        self._ask_each(len(cores), "cores.soak", **how, seconds=0, steps=1)  # It is compiled now.
        with ThreadPoolExecutor(1) as thread:
            start = time.monotonic()
            asked = thread.submit(
                self._ask_each, len(cores), "cores.soak", **how, seconds=seconds, steps=steps
            )
            for step in range(1, steps + 1):
                wait([asked], max(0, start + seconds * step / steps - time.monotonic()))
                temperatures.append(_celsius())
            found = asked.result()
        for core, outcome in zip(cores, found, strict=True):
            if outcome.get("status") == Status.WRONG:
                self._note(self._name(core), ["answers"], outcome)
        if broken := next((outcome for outcome in found if "status" in outcome), None):
            self._note(Kind.COOLING, ["sustained"], {**broken, "status": Status.FAILED})
            return
        rates = [sum(step) for step in zip(*(outcome["rates"] for outcome in found), strict=True)]
        clocks = zip(*(outcome["clocks"] for outcome in found), strict=True)
        curve = {
            "seconds": [seconds * step / steps for step in range(1, steps + 1)],
            "flop/s": rates,
            "Hz": [fmean(step) if all(step) else None for step in clocks],
            "°C": temperatures,
        }
        self._attach(Kind.COOLING, "sustained", CURVE_FILE, curve)
        make = f"{self._machine.cpu.key}, {len(cores)} cores for {seconds:.0f} s"
        for share in _sustained(rates, seconds):
            self._note(Kind.COOLING, ["sustained"], {"sustained": share}, make=make)

    def doubt_all(self, why: str) -> None:
        self._readings = {
            key: replace(reading, doubt=reading.doubt or why)
            for key, reading in self._readings.items()
        }


def _firsts(cores: Sequence[Core]) -> list[int]:
    return [core.cpus[0] for core in cores]


def _sustained(rates: Sequence[float], seconds: float) -> list[float]:
    """Return the rate in each of the last three twelfths, over that of the first half minute."""
    start = median(rates[: max(1, int(len(rates) * min(0.25, 30 / seconds)))])
    length = max(1, len(rates) // 12)
    return [fmean(rates[len(rates) - end * length :][:length]) / start for end in (3, 2, 1)]


def _memory_sizes() -> dict[int, int]:
    texts = (file.read_text() for file in Path("/sys/devices/system/node").glob("node*/meminfo"))
    found = (re.search(r"Node (\d+) MemTotal: +(\d+) kB", text) for text in texts)
    return {int(match[1]): int(match[2]) << 10 for match in found if match}


def _celsius() -> float | None:
    """Return the hottest sensor's reading. Only Linux tells."""
    sensors = psutil.sensors_temperatures().values() if psutil.LINUX else ()
    return max((sensor.current for chip in sensors for sensor in chip), default=None)
