"""Two scheduled revisions of a project, measured again in pairs. A regression becomes an alert.

A history needs three results after a step, and noise can hide a small one. Pairs need neither.
"""

from dataclasses import dataclass

from benchfleet.agent.errors import Forbidden
from benchfleet.agent.metrics import ALL
from benchfleet.orchestrator.analysis.judging import verdicts
from benchfleet.orchestrator.fleet.request import Round
from benchfleet.orchestrator.jobs.gate import Gate
from benchfleet.orchestrator.model.access import Caller
from benchfleet.orchestrator.model.alerts import REGRESSION, DetectedChange
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.runs import ActiveJob
from benchfleet.orchestrator.model.verdicts import Verdict
from benchfleet.orchestrator.store import alerts, results, trials
from benchfleet.orchestrator.store.database import Transaction


@dataclass(frozen=True, kw_only=True)
class Screening(Gate):
    type = kind = "screen"

    scheduled_runs: tuple[int, int]  # That measured base and head for the history.

    def require_of(self, transaction: Transaction, caller: Caller) -> None:
        raise Forbidden("only `serve` itself screens a schedule's revisions")

    def next_round(self, transaction: Transaction, job: ActiveJob) -> Round | None:
        if not (due := super().next_round(transaction, job)):
            self._file_regressions(transaction, job)
        return due

    def _file_regressions(self, transaction: Transaction, job: ActiveJob) -> None:
        def measured(run: int) -> dict[tuple[str, str], Result]:
            found = results.find(transaction, (), [ALL], nodes=[job.node], run=run)
            return {(row.case, row.metric.name): row for row in found if row.value is not None}

        older, newer = map(measured, self.scheduled_runs)
        alerts.lock(transaction)
        for case in verdicts(trials.of_job(transaction, job.id)):
            old, new = (side.get((case.case, case.metric.name)) for side in (older, newer))
            regressed = case.verdict == Verdict.REGRESSED and case.basis == "samples"
            if regressed and old and new and old.series == new.series:
                _file(transaction, old, new, case.change)


def _file(transaction: Transaction, old: Result, new: Result, size: float | None) -> None:
    """File a change between two results, unless their history has shown that very one."""
    if not (old.position and new.position and old.position < new.position):
        return  # The branch was rewritten, or moved back.
    for known in alerts.changes_in(transaction, [new.series]):
        same = (known.kind, known.since, known.until) == (REGRESSION, old.position, new.position)
        if same and not alerts.get(transaction, known.alert).decision:
            alerts.mark_paired(transaction, [(new.series, known.first.result)])
            return
    ends = new.id, old.id, new.id, old.position, new.position
    change = DetectedChange(new.series, REGRESSION, *ends, size)
    # It joins no alert that people have seen, which could hide it.
    alerts.add_change(transaction, "position", change, lambda _: False)
    transaction.flush()
    alerts.mark_paired(transaction, [(new.series, new.id)])
