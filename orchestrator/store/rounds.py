"""Stores a round exactly once, and derives its job's results from the rounds so far."""

from dataclasses import asdict
from datetime import UTC, datetime

from sqlalchemy import insert, select

from benchfleet.agent.measure.messages import Noise, Outcome, RoundReport, Status
from benchfleet.kernels import catalog
from benchfleet.orchestrator.analysis.summary import round_value, summarise
from benchfleet.orchestrator.records import Kind, State
from benchfleet.orchestrator.store import jobs, nodes
from benchfleet.orchestrator.store.database import Transaction, now
from benchfleet.orchestrator.store.models import RATE_COLUMNS, Node, Result, Round, Run, Samples
from benchfleet.orchestrator.store.series import CaseSpec, refresh_latest, series_ids, stored_cases

_NOISE_MEMORY = 100  # Rounds.


def commit(
    transaction: Transaction,
    job: int,
    number: int,
    node: str,
    report: RoundReport,
    doubt: str | None,
) -> bool:
    """False if the round is stored already, or its job has ended."""
    found = jobs.locked(transaction, job)
    if not found or found[0].rounds_done != number:
        return False
    (row, run), moment = found, now(transaction)
    ids = nodes.register(transaction, node, report.machine)
    transaction.add(
        Round(
            job_id=job,
            number=number,
            node_id=ids.node,
            started_at=datetime.fromtimestamp(report.started, UTC),
            seconds=report.seconds,
            stored_at=moment,
            noise=asdict(report.noise),
            doubt=doubt,
        )
    )
    _store_outcomes(transaction, run, ids, number, report, doubt, moment)
    row.rounds_done, row.losses, row.served_at = number + 1, 0, moment
    if row.rounds_done == row.rounds_total:
        row.state = State.DONE
    lines = [f"round {number + 1}: {len(report.outcomes)} cases in {report.seconds:.1f} s"]
    lines += [f"doubtful: {doubt}"] if doubt else []
    lines += [f"{it.case}: {it.status}: {it.reason}" for it in report.outcomes if it.status.broken]
    jobs.note(transaction, row, "\n".join([*lines, report.log]))
    return True


def _store_outcomes(
    transaction: Transaction,
    run: Run,
    ids: nodes.MachineIds,
    number: int,
    report: RoundReport,
    doubt: str | None,
    moment: datetime,
) -> None:
    parsed = [catalog.parse(outcome.case) for outcome in report.outcomes]
    specs = [CaseSpec(str(case), case.suite, case.params) for case in parsed]
    cases = {name: it.id for name, it in stored_cases(transaction, run.project_id, specs).items()}
    series = series_ids(transaction, list(cases.values()), ids.node, ids.cpu)
    earlier = select(Result).where(Result.run_id == run.id, Result.series_id.in_(series.values()))
    results = {result.series_id: result for result in transaction.scalars(earlier)}
    new = [it for it in series.values() if it not in results]
    for series_id in new:
        feeds = run.kind == Kind.MEASURE
        results[series_id] = Result(series_id=series_id, run_id=run.id, in_history=feeds)
    pairs = [(results[series[cases[it.case]]], it) for it in report.outcomes]
    for result, outcome in pairs:
        result.environment_id, result.measured_at = ids.environment, moment
        _absorb(result, outcome, doubt)
    transaction.add_all(results.values())
    transaction.flush()
    raw = [
        {"result_id": to.id, "round": number, "values": it.samples}
        for to, it in pairs
        if it.samples
    ]
    if raw:
        transaction.execute(insert(Samples), raw)
    refresh_latest(transaction, new)


def _absorb(result: Result, outcome: Outcome, doubt: str | None) -> None:
    if outcome.status == Status.SKIPPED and result.round_values:
        return  # Memory was short this once; the other rounds stand.
    result.status, result.reason, result.threads = outcome.status, outcome.reason, outcome.threads
    result.value = result.spread = None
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
    return [Noise(**noise) for noise in transaction.scalars(query.limit(limit))]
