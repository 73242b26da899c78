"""Takes regression alerts to their culprits, on idle nodes. docs/culprits.md has the method.

An investigation is a function that asks questions, each of which one run answers. It is called
again from its start whenever a run has ended, and stops at the first question without an answer.
So its whole state is its list of runs, and a new `serve` goes on where the last one stopped.
"""

import hashlib
import logging
from dataclasses import replace

from benchfleet.agent.errors import BenchfleetError, Unavailable
from benchfleet.orchestrator.model.access import Caller, Scope
from benchfleet.orchestrator.model.alerts import REGRESSION, Alert
from benchfleet.orchestrator.model.investigations import INVESTIGATOR, Investigation, Outcome
from benchfleet.orchestrator.model.runs import RunState
from benchfleet.orchestrator.services import Lab, Service
from benchfleet.orchestrator.services.alerts import worst_first
from benchfleet.orchestrator.services.investigations import screening, subjects
from benchfleet.orchestrator.services.investigations.inquiry import Inquiry
from benchfleet.orchestrator.services.investigations.questions import Questions, Unanswered
from benchfleet.orchestrator.store import actions, alerts, investigations, runs, series
from benchfleet.orchestrator.store.database import Transaction

_log = logging.getLogger(__name__)
_CALLER = Caller(INVESTIGATOR, Scope.ADMIN)


class Investigations(Service):
    def __init__(self, lab: Lab) -> None:
        super().__init__(lab.seen_by(_CALLER))

    def advance(self, daily_seconds: float) -> None:
        """Take every investigation as far as its ended runs allow, the worst alert first."""
        with self._database.reading() as transaction:
            active = alerts.list_alerts(transaction, active=True)
            others = alerts.investigated(transaction, Outcome.RUNNING, Outcome.NOT_REPRODUCED)
            open_runs = {run.id for run in runs.list_open(transaction, with_jobs=False)}
            in_budget = investigations.seconds_in_last_day(transaction) < daily_seconds
        found = {alert.id: alert for alert in (*active, *others) if alert.kind == REGRESSION}
        for alert in worst_first(found.values()):
            known = alert.investigation
            waiting = open_runs & {*(known.runs.values() if known else ())}
            if known and known.outcome == Outcome.RUNNING and not _is_wanted(alert):
                self._stop(alert, known, waiting)
            elif not waiting and (known or daily_seconds) and _may_matter(alert):
                self._advance(alert, in_budget=in_budget)
        if in_budget:
            screening.queue_next(self._lab)

    def _advance(self, alert: Alert, *, in_budget: bool) -> None:
        known, worst = alert.investigation or Investigation(), alert.changes[0]
        with self._database.reading() as transaction:
            followed = runs.last_followed(transaction, worst.project)
            if not (followed and followed.request.get("repository")):
                if alert.investigation and known.outcome == Outcome.RUNNING:
                    self._stop(alert, known, set(), "no schedule follows its project any more")
                return
            taken = subjects.take_up(transaction, alert, known)
            latest = series.latest_results(transaction, [change.series for change in alert.changes])
            seen = _digest(alert, latest)
        if not taken or known.concluded_on == seen:
            return
        try:
            while True:  # A case that is cleared on one node is taken up on the next.
                if list(taken) != list(known.subjects):
                    known = replace(known, subjects=taken, outcome=Outcome.RUNNING)
                found = Inquiry(Questions(self._lab, known, followed), alert, known).conclude()
                with self._database.reading() as transaction:
                    taken = subjects.take_up(transaction, alert, found)
                if list(taken) == list(known.subjects):
                    break
                known = replace(known, cleared=found.cleared)
        except Unanswered as question:
            # While a question is open, the level does not count as restored.
            self._ask(alert, replace(known, restored_by=None), question, in_budget=in_budget)
            return
        except Unavailable:
            raise
        except Exception as error:  # One alert that cannot be investigated stops no other.
            if not isinstance(error, BenchfleetError):
                _log.exception("cannot investigate alert %d", alert.id)
            found = self._without_failures(_stopped(known, str(error).partition("\n")[0]))
        if found.outcome == Outcome.INCONCLUSIVE:
            found = self._without_failures(found)
        self._save(alert, replace(found, concluded_on=seen))

    def _without_failures(self, found: Investigation) -> Investigation:
        """Forget what failed or was cancelled, so that it is tried again after the next result."""
        asked, get = found.runs.items(), self._lab.runs.get
        done = {key: run for key, run in asked if get(run).state == RunState.DONE}
        return replace(found, runs=done, refusals={})

    def _ask(
        self, alert: Alert, known: Investigation, question: Unanswered, *, in_budget: bool
    ) -> None:
        """Queue the run that answers a question, if its node is idle and there is budget left."""
        obstacle = question.obstacle or (not in_budget and "the day's budget is used up")
        if known.outcome == Outcome.RUNNING:
            doing = f"waiting, since {obstacle}" if obstacle else question.doing
            known = replace(known, remarks=[doing])
        if obstacle:
            self._save(alert, known)
            return
        try:
            request = question.make_request()
        except Unavailable:
            raise
        except BenchfleetError as error:  # Such as a commit whose benchfleet.toml is not valid.
            refusals = {**known.refusals, question.key: str(error).partition("\n")[0]}
            self._save(alert, replace(known, refusals=refusals))
            return
        with self._database.writing() as transaction:
            run = runs.submit(transaction, request.submission())
            asked = replace(known, runs={**known.runs, question.key: run})
            investigations.save(transaction, alert.id, asked)
            if not (alert.investigation and alert.investigation.outcome == known.outcome):
                _reopen_if_closed(transaction, alert)

    def _stop(self, alert: Alert, known: Investigation, waiting: set[int], why: str = "") -> None:
        reason = why or f"the alert is {alert.state}"
        with self._database.writing() as transaction:
            for run in waiting:
                runs.end(transaction, run, RunState.CANCELLED, reason)
            # If the alert is reopened, those questions are asked again.
            kept = {key: run for key, run in known.runs.items() if run not in waiting}
            stopped = replace(_stopped(known, reason), runs=kept, concluded_on="")
            investigations.save(transaction, alert.id, stopped)

    def _save(self, alert: Alert, found: Investigation) -> None:
        """Store an investigation. A new conclusion is announced, and may close the alert."""
        before = alert.investigation or Investigation()
        if found == alert.investigation:
            return
        with self._database.writing() as transaction:
            investigations.save(transaction, alert.id, found)
            if found.outcome != before.outcome:
                _reopen_if_closed(transaction, alert)
            if found.outcome == Outcome.RUNNING or found.summary == before.summary:
                return
            found_in = (change for change in alert.changes if found.has_culprit_in(change.title))
            alerts.mark_paired(
                transaction, [(change.series, change.first.result) for change in found_in]
            )
            _log.info("alert %d: %s: %s", alert.id, found.outcome, found.summary)
            investigations.set_announced(transaction, [alert.id], False)
            undecided = not alerts.get(transaction, alert.id).decision
            if found.outcome == Outcome.NOT_REPRODUCED != before.outcome and undecided:
                alerts.decide(transaction, alert.id, "dismissed")
                alerts.annotate(transaction, alert.id, f"Dismissed: {found.summary}")
                actions.add(transaction, INVESTIGATOR, f"dismissed alert {alert.id}")


def _closed_by_us(alert: Alert) -> bool:
    not_reproduced = alert.investigation and alert.investigation.outcome == Outcome.NOT_REPRODUCED
    return bool(not_reproduced and alert.decision == "dismissed")


def _is_wanted(alert: Alert) -> bool:
    return alert.state in ("open", "acknowledged")


def _may_matter(alert: Alert) -> bool:
    """Return whether an alert is open, or was closed on evidence that new results may outdate."""
    standing = any(not change.undone for change in alert.changes)
    return standing and (alert.decision != "dismissed" or _closed_by_us(alert))


def _reopen_if_closed(transaction: Transaction, alert: Alert) -> None:
    if _closed_by_us(alert):
        alerts.decide(transaction, alert.id, None)
        alerts.annotate(transaction, alert.id, "Reopened, as it has changes that were not tested")
        actions.add(transaction, INVESTIGATOR, f"reopened alert {alert.id}")


def _stopped(known: Investigation, reason: str) -> Investigation:
    outcome = Outcome.CULPRIT if known.culprits else Outcome.INCONCLUSIVE
    return replace(
        known, outcome=outcome, restored_by=None, remarks=[f"the investigation stopped: {reason}"]
    )


def _digest(alert: Alert, latest: list[int]) -> str:
    ranges = [(change.series, change.since, change.until) for change in alert.changes]
    return hashlib.sha256(repr((sorted(ranges), latest)).encode()).hexdigest()[:16]
