"""One round: fresh workers time a slice of a job's cases, alone on the host."""

import time

from benchfleet.agent.measure.describe import describe
from benchfleet.agent.measure.host_lock import host_lock
from benchfleet.agent.measure.kernel_runner import KernelRunner
from benchfleet.agent.measure.kernel_workers import WorkerSettings
from benchfleet.agent.measure.messages import KernelRound, Measurement, RoundReport, Status
from benchfleet.agent.measure.noise import NoiseWatch
from benchfleet.agent.measure.placement import place
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels import catalog


def run_round(node: NodeSettings, request: KernelRound) -> RoundReport[list[Measurement]]:
    cases = sorted(map(catalog.parse, request.cases), key=WorkerSettings.of)
    with host_lock():
        started, clock = time.time(), time.monotonic()
        machine = describe(node, fresh_gpus=any(case.on_device for case in cases))
        watch, measured = NoiseWatch(node.cpus), []
        with KernelRunner(node, machine) as runner:
            for case in cases:
                measured.append(runner.measure(case, request.timeout))
                if measured[-1].status == Status.OK and case.settings.core == "performance":
                    watch.note_clock(place(machine, case.settings).cpus[0])
        noise = watch.result(measurement.readings[0].samples for measurement in measured)
        log = "".join(worker.log for worker in runner.workers)
        return RoundReport(measured, machine, noise, time.monotonic() - clock, started, log)
