"""Starting, following and ending runs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from benchfleet.agent import VERSION
from benchfleet.agent.errors import BadInput, BenchfleetError, Forbidden, NothingToCompare
from benchfleet.agent.metrics import ALL
from benchfleet.agent.names import storable
from benchfleet.orchestrator import jobs
from benchfleet.orchestrator.fleet import queue
from benchfleet.orchestrator.fleet.request import Request
from benchfleet.orchestrator.model.access import Scope
from benchfleet.orchestrator.model.nodes import LabStatus
from benchfleet.orchestrator.model.options import Place, Unmatched, no_match
from benchfleet.orchestrator.model.orders import Attended, Cancellation, NewRun, Order
from benchfleet.orchestrator.model.previews import Preview
from benchfleet.orchestrator.model.results import RunOutcome
from benchfleet.orchestrator.model.runs import (
    GATE,
    Activity,
    Run,
    RunState,
    Schedule,
    Watch,
)
from benchfleet.orchestrator.model.wording import joined
from benchfleet.orchestrator.services import (
    Service,
    local_process,
    profile_links,
)
from benchfleet.orchestrator.services.operations import OPERATIONS
from benchfleet.orchestrator.services.run_requests import request_for, run_request
from benchfleet.orchestrator.store import actions, leases, nodes, results, runs
from benchfleet.orchestrator.store import jobs as stored_jobs
from benchfleet.orchestrator.store.database import Transaction, caller_of

Stored = TypeVar("Stored", Run, Schedule)


def _in_words(request: Request) -> str:
    where = request.selector and f"on {request.selector}", request.one_per_cpu and "one per cpu"
    return joined(" ".join(request.patterns), request.describe(), *where, by=", ")


def described(stored: Stored) -> Stored:
    """Return a run or a schedule with its request in words, or with why that cannot be read."""
    try:
        asked = jobs.load(stored.request)
    except BadInput as error:
        return replace(stored, what=str(error), request={})
    found: dict[str, Any] = {"what": _in_words(asked)}
    if isinstance(stored, Run):
        clean = (source for source in getattr(asked, "sources", ()) if not source.dirty)
        found["revisions"] = tuple(source.revision for source in clean if source.revision)
        found["web_address"] = getattr(asked, "web_address", None)
    return replace(stored, **found)


def _as_they_stand(transaction: Transaction, found: Sequence[Run]) -> list[Run]:
    """Describe runs. One whose command was killed shows as failed, before anybody ends it."""
    is_open = any(run.local and not run.state.ended for run in found)
    killed = runs.abandoned(transaction, local_only=True) if is_open else ()
    failed: dict[str, Any] = {"state": RunState.FAILED, "reason": runs.KILLED}

    def ended(run: Run) -> Run:
        its_jobs = tuple(job if job.state.ended else replace(job, **failed) for job in run.jobs)
        return replace(run, jobs=its_jobs, **failed)

    standing = [described(ended(run) if run.id in killed else run) for run in found]
    return profile_links.linked(transaction, standing)


class Runs(Service):
    def submit(self, order: Order) -> Run:
        """Queue a run on the fleet. One with a holder lasts only while that attends it."""
        request = request_for(self._lab, order)
        holder = order.holder if isinstance(order, Attended) else None
        request = replace(request, detached=request.attended and not holder)
        with self._database.writing() as transaction:
            run = runs.get(transaction, queue.submit(transaction, request))
            if holder:
                queue.begin_attending(transaction, run.id, holder)
        return described(run)

    def attend(self, run: int, holder: str) -> None:
        with self._database.reading() as transaction:
            self._require_submitter(transaction, run, "attend")
        queue.attend(self._database, run, holder)

    def _require_submitter(self, transaction: Transaction, run: int, action: str) -> Run:
        found, caller = runs.get(transaction, run), caller_of(transaction)
        if caller and caller.scope != Scope.ADMIN and found.submitted_by != caller.name:
            raise Forbidden(f"{caller.name} can {action} only its own runs, and run {run} is not")
        return found

    def on_fleet(self) -> bool:
        with self._database.reading() as transaction:
            return leases.is_fleet(transaction)

    def lab_status(self) -> LabStatus:
        with self._database.reading() as transaction:
            is_down = leases.coordinator_is_down(transaction)
            return LabStatus(VERSION, leases.is_fleet(transaction), is_down)

    def run_here(self, order: Order, place: Place, watch: Watch) -> Run:
        """Measure this machine, and return the ended run. An interruption cancels it."""
        from benchfleet.orchestrator.services import local_run  # It loads all that measures.

        return described(local_run.run(self._lab, request_for(self._lab, order), place, watch))

    def preview(self, order: NewRun) -> Preview:
        """Return what a run would measure, and where, or refuse it as `start` would."""
        request = run_request(order)
        with self._database.reading() as transaction:
            if leases.is_fleet(transaction):
                members = sum(node.in_fleet for node in nodes.list_nodes(transaction))
                return Preview(_in_words(request), queue.targets(transaction, request), members)
        request.check_without_fleet()
        return Preview(_in_words(request))

    def start(self, order: NewRun) -> int:
        """Queue a run on the fleet. With none, start a process that outlives this process."""
        if self.on_fleet():
            return self.submit(order).id
        (request := run_request(order)).check_without_fleet()
        if caller := self._database.caller:
            OPERATIONS["runs.submit"].require_of(caller)
        run = local_process.start(request, self._database.url.render_as_string(hide_password=False))
        if caller:
            with self._database.writing() as transaction:
                runs.set_submitter(transaction, run, caller.name)
                actions.add(transaction, caller.name, f"started run {run}")
        return run

    def cancel(self, run: int, reason: str = Cancellation.reason) -> bool:
        """Stop a run, and return whether it was still open."""
        with self._database.reading() as transaction:
            self._require_submitter(transaction, run, "cancel")
        caller = self._database.caller
        reason = f"{storable(reason)}, from {caller.name}" if caller else reason
        return queue.cancel(self._database, run, reason)

    def request_of(self, run: int) -> Request:
        with self._database.reading() as transaction:
            return jobs.load(runs.get(transaction, run).request)

    def get(self, run: int, *, with_logs: bool = False) -> Run:
        """Return a run, with what keeps it from going on, if anything does."""
        with self._database.reading() as transaction:
            stored = runs.get(transaction, run, with_logs=with_logs)
            (found,) = _as_they_stand(transaction, [stored])
            waits = not (found.state.ended or found.local)
            if waits and not leases.holder(transaction, leases.FLEET):
                return replace(found, obstacle="the coordinator is down")
        return found

    def look(self, run: int) -> Run:
        """As `get`, for following a run: a client's fails at once if the server is away."""
        return self.get(run)

    def with_profiles(self, run: int) -> list[Run]:
        """Return a run, and then those that profile it."""
        found = self.get(run)
        return [found, *(self.get(profile) for profile in found.profiled_by)]

    def log(self, run: int, node: str) -> str:
        with self._database.reading() as transaction:
            return stored_jobs.read_log(transaction, run, node)

    def recent(
        self, limit: int | None, before: int | None = None, *, judged: bool = False
    ) -> list[Run]:
        """Return the newest runs. With `judged`, each finished gate has its verdict."""
        queue.end_abandoned(self._database)
        with self._database.reading() as transaction:
            found = _as_they_stand(transaction, runs.list_runs(transaction, limit, before))
        has_gates = judged and any(run.kind == GATE for run in found)
        return list(map(self._lab.gates.with_verdict, found)) if has_gates else found

    def numbered(self, numbers: Sequence[int]) -> list[Run]:
        """Return those of these runs that exist, without their jobs."""
        with self._database.reading() as transaction:
            return list(map(described, runs.by_number(transaction, numbers)))

    def unfinished(self) -> list[Run]:
        with self._database.reading() as transaction:
            found = _as_they_stand(transaction, runs.list_open(transaction))
        return [run for run in found if not run.state.ended]

    def activity(self) -> Activity:
        """Return the queue in brief. It is cheap to ask for often."""
        with self._database.reading() as transaction:
            newest = runs.list_runs(transaction, 1, with_jobs=False)
            killed = runs.abandoned(transaction, local_only=True)
            still_open = runs.list_open(transaction, with_jobs=False)
            return Activity(
                newest[0].id if newest else None,
                {run.id: run.state for run in still_open if run.id not in killed},
                leases.coordinator_is_down(transaction),
            )

    def coordinator_is_down(self) -> bool:
        with self._database.reading() as transaction:
            return leases.coordinator_is_down(transaction)

    def outcome(self, numbers: Sequence[int]) -> RunOutcome:
        """Return the results of ended runs, and the error if anything in them broke."""
        ended = list(map(self.get, numbers))
        metrics, shown, every = tuple[str, ...](), [], []
        with suppress(BadInput):  # Such a run has failed, with that as its reason.
            metrics = self.request_of(ended[-1].id).metrics
        with self._database.reading() as transaction:
            for run in ended:
                shown += results.find(transaction, (), metrics, run=run.id)
                every += results.find(transaction, (), [ALL], run=run.id)
        error: BenchfleetError | None
        if failed := [run for run in ended if run.state != RunState.DONE]:
            lines = (f"run {run.id} {run.state}: {run.reason}" for run in failed)
            error = BenchfleetError("\n".join(lines))
        else:
            error = self.shortfall(ended)
        others = {result.metric.name for result in every} - {result.metric.name for result in shown}
        return RunOutcome(self._lab.results.with_limits(shown), sorted(others), error)

    def shortfall(self, done: Sequence[Run]) -> BenchfleetError | None:
        """Return why runs that came to their end still did not measure all that was asked."""
        last, broken = done[-1], []
        lacking: Unmatched = {}
        with self._database.reading() as transaction:
            total = sum(results.count(transaction, run.id) for run in done)
            for run in done:
                broken += results.find(transaction, (), [ALL], run=run.id, only_broken=True)
            plans = stored_jobs.plans(transaction, last.id)
            with suppress(BadInput):  # The run's description says that it cannot be read.
                if isinstance(request := jobs.load(last.request), jobs.ProjectRun):
                    lacking = request.unmatched_patterns(transaction, last.id)
        if broken:
            first = f"{broken[0].title} on {broken[0].node}: {broken[0].status}: {broken[0].reason}"
            return BenchfleetError(f"{len(broken)} of {total} cases broke; the first is {first}")
        if lacking:
            return no_match(lacking)
        if unset := next(filter(None, (plan.get("unset") for plan in plans)), None):
            return NothingToCompare(unset)
        nothing = NothingToCompare(f"no suite of {last.project} has a case for these nodes")
        return None if total else nothing
