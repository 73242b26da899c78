"""Stores a round, and derives its job's results from the rounds so far."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime

from sqlalchemy import insert, select

from benchfleet.agent.formats.units import conversion
from benchfleet.agent.measure.messages import Noise, Outcome, RoundReport, Status
from benchfleet.kernels.gpu.names import CPU
from benchfleet.orchestrator.analysis.summary import round_value, summarise
from benchfleet.orchestrator.records import State
from benchfleet.orchestrator.store import jobs, nodes
from benchfleet.orchestrator.store.database import Transaction, batches, now
from benchfleet.orchestrator.store.models import (
    RATE_COLUMNS,
    Job,
    Node,
    Result,
    Round,
    Run,
    Samples,
)
from benchfleet.orchestrator.store.series import (
    CaseSpec,
    StoredCase,
    new_names,
    refresh_latest,
    series_ids,
    series_on_device,
    stored_cases,
)

_NOISE_MEMORY = 100  # Rounds.


def store(
    transaction: Transaction,
    work: jobs.Work,
    report: RoundReport,
    specs: Sequence[CaseSpec],
    doubt: str | None,
) -> None:
    """`work` comes from `jobs.at_round`. `specs` has the case of each outcome."""
    row, moment = transaction.get_one(Job, work.job), now(transaction)
    ids = nodes.register(transaction, work.node, report.machine)
    row.cpu_id, row.environment_id = ids.cpu, ids.environment
    if report.environment is not None:
        ids = replace(ids, environment=nodes.environment_id(transaction, report.environment))
    transaction.add(
        Round(
            job_id=work.job,
            number=work.number,
            node_id=ids.node,
            started_at=datetime.fromtimestamp(report.started, UTC),
            seconds=report.seconds,
            stored_at=moment,
            noise=asdict(report.noise) if report.noise else None,
            doubt=doubt,
        )
    )
    run = transaction.get_one(Run, work.run)
    feeds = all(source.feeds_history for source in work.request.sources)
    pairs = _results(transaction, run, ids, report, specs)
    for result, outcome in pairs:
        result.environment_id, result.measured_at = ids.environment, moment
        result.revision_id, result.in_history = run.revision_id, feeds
        _absorb(result, outcome, doubt)
    new = [result for result, _ in pairs if result.id is None]
    transaction.add_all(new)
    transaction.flush()
    raw = {to.id: it.samples for to, it in pairs if it.samples}
    if raw:
        rows = [{"result_id": at, "round": work.number, "values": it} for at, it in raw.items()]
        transaction.execute(insert(Samples), rows)
    refresh_latest(transaction, [result.series_id for result in new])
    row.rounds_done, row.losses, row.served_at = work.number + 1, 0, moment
    if row.rounds_done == row.rounds_total:
        row.state = State.DONE
    cases = f"{len(report.outcomes)} cases in " * bool(report.outcomes)
    lines = [f"round {work.number + 1}: {cases}{report.seconds:.1f} s"]
    lines += [f"doubtful: {doubt}"] if doubt else []
    lines += [f"{it.case}: {it.status}: {it.reason}" for it in report.outcomes if it.status.broken]
    jobs.log(transaction, work.job, "\n".join([*lines, report.log]))


def _results(
    transaction: Transaction,
    run: Run,
    ids: nodes.MachineIds,
    report: RoundReport,
    specs: Sequence[CaseSpec],
) -> list[tuple[Result, Outcome]]:
    """Each outcome, with the result that earlier rounds began for it, or a new one."""
    renamed = new_names(transaction, run.project_id)
    specs = [replace(spec, name=renamed.get(spec.name, spec.name)) for spec in specs]
    cases = stored_cases(transaction, run.project_id, list({it.name: it for it in specs}.values()))
    series: dict[int, int] = {}
    for setting in {it.params.get("device", CPU) for it in specs}:
        own = [cases[it.name].id for it in specs if it.params.get("device", CPU) == setting]
        device = nodes.device_id(transaction, report.machine, setting)
        find = series_ids if setting == CPU else series_on_device
        series |= find(transaction, own, ids.node, ids.cpu, device)
    results = {
        result.series_id: result
        for batch in batches(list(series.values()))
        for result in transaction.scalars(
            select(Result).where(Result.run_id == run.id, Result.series_id.in_(batch))
        )
    }
    pairs = []
    for spec, outcome in zip(specs, report.outcomes, strict=True):
        number = series[cases[spec.name].id]
        result = results.setdefault(number, Result(series_id=number, run_id=run.id))
        pairs.append((result, _in_stored_unit(outcome, spec, cases[spec.name])))
    return pairs


def _in_stored_unit(outcome: Outcome, spec: CaseSpec, stored: StoredCase) -> Outcome:
    factor = conversion(spec.unit, stored.unit)
    if outcome.samples and (factor is None or spec.better != stored.better):
        new, old = (f"{case.unit} with {case.better} being better" for case in (spec, stored))
        reason = f"it is now in {new}, and its history in {old}: rename it"
        return Outcome(outcome.case, Status.FAILED, reason)
    samples = tuple(sample * (factor or 1) for sample in outcome.samples)
    work = {unit: amount * (factor or 1) for unit, amount in outcome.work.items()}
    return replace(outcome, samples=samples, work=work)


def _absorb(result: Result, outcome: Outcome, doubt: str | None) -> None:
    if outcome.status == Status.SKIPPED and result.round_values:
        return  # Memory was short this once; the other rounds stand.
    result.status, result.reason, result.threads = outcome.status, outcome.reason, outcome.threads
    result.value = result.spread = None
    result.counters = dict(outcome.counters) or None
    if outcome.status == Status.OK:
        result.round_values = [*(result.round_values or ()), round_value(outcome.samples)]
        result.value, result.spread = summarise(result.round_values)
        result.doubtful_rounds = (result.doubtful_rounds or 0) + bool(doubt)
        # A median shrugs off fewer than half.
        swayed = 2 * result.doubtful_rounds >= len(result.round_values)
        result.doubt = (doubt or result.doubt) if swayed else None
    for unit, column in RATE_COLUMNS.items():
        amount = outcome.work.get(unit)
        setattr(result, column, amount / result.value if amount and result.value else None)


def past_noise(transaction: Transaction, node: str, limit: int = _NOISE_MEMORY) -> list[Noise]:
    """Newest first."""
    node_id = select(Node.id).filter_by(name=node).scalar_subquery()
    query = select(Round.noise).where(Round.node_id == node_id).order_by(Round.stored_at.desc())
    return [Noise(**noise) for noise in transaction.scalars(query.limit(limit)) if noise]
