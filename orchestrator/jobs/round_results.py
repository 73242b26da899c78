"""Turns a round's measurements into results."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from benchfleet.agent.builds.toolchain import facts_of
from benchfleet.agent.engine.messages import CaseTiming, SuiteCase
from benchfleet.agent.formats.entry import LEAST, Entry, KnownCpu, KnownDevice, Origin
from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.messages import Measurement, Reading, RoundReport, Status
from benchfleet.agent.metrics import TIME, VALGRIND, Metric
from benchfleet.agent.setups import LevelUsed, compiled_level
from benchfleet.kernels import catalog
from benchfleet.kernels.gpu.names import CPU, adapters_in
from benchfleet.kernels.vector.target import Unsupported
from benchfleet.orchestrator.analysis.hidden_costs import warnings_for
from benchfleet.orchestrator.analysis.summary import add_round
from benchfleet.orchestrator.model.runs import ActiveJob
from benchfleet.orchestrator.model.wording import joined
from benchfleet.orchestrator.store import jobs
from benchfleet.orchestrator.store.database import Transaction, now
from benchfleet.orchestrator.store.writer import Writer


class Described(NamedTuple):
    """A measurement, with what is known of its case."""

    measurement: Measurement
    suite: str
    params: Mapping[str, Any]
    level: LevelUsed | None


def measurement_of(timing: CaseTiming) -> Measurement:
    """Return a timing's one replicate, or else why it has none."""
    if failure := timing.failure:
        reason = joined(failure.reason, failure.status.broken and failure.output.strip(), by="\n")
        readings = [Reading(timing.request.metric)]
        return Measurement(timing.request.case.name, readings, failure.status, reason)
    ((measurement,),) = timing.replicates
    if not measurement.readings[0].turns:
        reason = f"it reports no {timing.request.metric.short_name}"
        return replace(measurement, status=Status.SKIPPED, reason=reason)
    warnings = joined(measurement.reason, *warnings_for(measurement))
    return replace(measurement, reason=warnings or None)


def of_project(measurement: Measurement, case: SuiteCase) -> Described:
    params = {key: name for key, name in (("variant", case.variant), ("isa", case.isa)) if name}
    return Described(measurement, case.suite, params, case.level)


def of_built_in(measurement: Measurement, machine: Machine) -> Described:
    """A built-in case goes under the name of its family, whichever suite has asked for it."""
    case = catalog.parse(measurement.case)
    level = compiled_level(machine.cpu.arch, machine.cpu.features, case.settings.isa)
    return Described(measurement, case.suite, case.params, level)


def store(
    transaction: Transaction,
    job: ActiveJob,
    report: RoundReport[Any],
    origin: Origin,
    measured: Sequence[Described],
    warning: str | None,
    complete: Callable[[Entry], None] = lambda _: None,
) -> None:
    """Add a round's measurements to the job's results: one for each metric of each case.

    `complete` adds to an entry what only its kind of job knows.
    """
    machine, cpu, entries = report.machine, report.machine.cpu, []
    origin = replace(origin, node=job.node, time=now(transaction))
    origin = replace(origin, cpu=KnownCpu(cpu.key, cpu.arch, cpu.name, cpu.features))
    for measurement, suite, params, level in measured:
        where = replace(origin, device=_device(machine, params))
        for reading in measurement.readings:
            facts = _environment(report, suite, params.get("variant", ""), reading.metric)
            facts |= level.facts() if level else {}
            entry = Entry(
                measurement.case, replace(where, environment=facts), metric=reading.metric
            )
            entry.statistic = LEAST if reading.metric.name == TIME.name else None
            entry.status, entry.reason = measurement.status, measurement.reason
            entry.suite, entry.params, entry.threads = suite, params, measurement.threads
            if measurement.status == Status.OK:
                entry.value, entry.samples = reading.value, reading.samples
                entry.warning = measurement.disturbance or warning
                entry.attachments = measurement.attachments
            if entry.value and reading.metric.is_first:
                entry.rates = {unit: work / entry.value for unit, work in measurement.work.items()}
                entry.counters, entry.cycles = measurement.counters, measurement.cycles
            complete(entry)
            entries.append(entry)
        if measurement.status.broken:
            line = f"{measurement.case}: {measurement.status}: {measurement.reason}"
            jobs.log(transaction, job.id, line)
    if entries:
        Writer(transaction, job.run).add_round(entries, job.round, add_round)


def _environment(
    report: RoundReport[Any], suite: str, variant: str, metric: Metric
) -> dict[str, str]:
    """Return the facts of a round that bear on one of its results."""
    of_round = report.of_variants.get(variant, report.environment)
    facts = facts_of(suite, of_round or report.machine.environment)
    if metric.source != VALGRIND:
        facts.pop("valgrind", None)
    return facts


def _device(machine: Machine, params: Mapping[str, Any]) -> KnownDevice | None:
    """Return the adapters that a case's `device` names; None for the CPU, or if one is lacking."""
    with suppress(Unsupported):
        if used := adapters_in(params.get("device", CPU), machine.adapters, params.get("backend")):
            names, keys, kinds = zip(*((gpu.name, gpu.key, gpu.kind) for gpu in used), strict=True)
            return KnownDevice("+".join(names), "+".join(keys), "+".join(kinds))
    return None
