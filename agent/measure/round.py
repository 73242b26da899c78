"""One round: fresh workers time a slice of a job's cases, alone on the host."""

import time

from benchfleet.agent.measure.bench import Bench, Flavour, describe
from benchfleet.agent.measure.host_lock import host_lock
from benchfleet.agent.measure.messages import RoundReport, RoundRequest, Status
from benchfleet.agent.measure.noise import NoiseWatch
from benchfleet.agent.measure.placement import place
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels import catalog


def run_round(node: NodeSettings, request: RoundRequest) -> RoundReport:
    cases = sorted(map(catalog.parse, request.cases), key=Flavour.of)
    with host_lock():
        started, clock = time.time(), time.monotonic()
        machine = describe(node, fresh_gpus=any(case.on_device for case in cases))
        watch, outcomes = NoiseWatch(node.cpus), []
        with Bench(node, machine) as bench:
            for case in cases:
                outcomes.append(bench.measure(case, request.timeout))
                if outcomes[-1].status == Status.OK and case.settings.core == "performance":
                    watch.note_clock(place(machine, case.settings).cpus[0])
        noise = watch.result(outcome.samples for outcome in outcomes)
        log = "".join(worker.log for worker in bench.workers)
        return RoundReport(machine, tuple(outcomes), noise, time.monotonic() - clock, started, log)
