"""Starting, following and ending runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from benchfleet.agent.builds.environment import warn_of_withheld
from benchfleet.agent.errors import BadInput, BenchfleetError, Forbidden, NothingToCompare
from benchfleet.agent.machine.probe import host_name
from benchfleet.agent.metrics import ALL
from benchfleet.agent.names import check_name, storable
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects import config
from benchfleet.orchestrator import jobs
from benchfleet.orchestrator.fleet import embedded, lease, queue
from benchfleet.orchestrator.fleet.request import Request
from benchfleet.orchestrator.jobs.project import ProjectRequest
from benchfleet.orchestrator.model.access import URL_VARIABLE, Scope
from benchfleet.orchestrator.model.options import Place, RunOptions, Unmatched, no_match
from benchfleet.orchestrator.model.previews import Preview
from benchfleet.orchestrator.model.results import RunOutcome
from benchfleet.orchestrator.model.runs import (
    GATE,
    MEASURE,
    Activity,
    Run,
    RunState,
    Schedule,
    Source,
    Watch,
)
from benchfleet.orchestrator.model.wording import joined
from benchfleet.orchestrator.services import (
    Service,
    following,
    local_process,
    profile_links,
    webhook,
)
from benchfleet.orchestrator.services.operations import OPERATIONS
from benchfleet.orchestrator.services.run_requests import refuse_built_in_settings, request_for
from benchfleet.orchestrator.services.sources.checkout import Checkout, means_project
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


def _refuse_without_fleet(request: Request) -> None:
    if not request.ready:
        raise BadInput(
            "only a fleet fetches a git URL: start `benchfleet serve`, or use `benchfleet run` "
            "in a clone"
        )


class Runs(Service):
    def measure(self, options: RunOptions, place: Place, watch: Watch) -> list[Run]:
        """Carry out a run, or one for each revision of a range, and return them once ended."""
        return [self.carry_out(request, place, watch) for request in self._requests(options)]

    def submit(self, options: RunOptions, place: Place | None = None) -> list[Run]:
        """Queue a run on the fleet, or one for each revision of a range."""
        return [self._submit(request, place or Place()) for request in self._requests(options)]

    def submit_source(self, options: RunOptions, source: Source | None) -> Run:
        """Queue a run of a snapshot that is stored already, or else of the built-in suites."""
        if not source:
            return self._submit(request_for(options), Place())
        refuse_built_in_settings(options)
        project = config.parse(source.config).project
        return self._submit(
            jobs.ProjectRun.of(options, project=project, sources=(source,)), Place()
        )

    def _submit(self, request: Request, place: Place) -> Run:
        if place.local:
            raise BadInput("--no-wait needs a fleet: a local run ends with this command")
        if place.node:
            raise BadInput(
                f"--node names this machine: on a fleet, choose with --on node={place.node}"
            )
        return self.enqueue(request.submission().request)

    def enqueue(self, stored: Mapping[str, Any], holder: str | None = None) -> Run:
        """Queue a request on the fleet. With a `holder`, it lasts only while that attends it."""
        request = jobs.load(dict(stored))
        if unknown := stored.keys() - request.submission().request.keys():
            raise BadInput(f'the request has an unknown field, "{min(unknown)}"')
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

    def _requests(self, options: RunOptions) -> Iterator[Request]:
        folder, named = options.folder, options.revision or options.branch
        if not (folder and (named or means_project(folder, options.patterns))):
            yield request_for(options)
            return
        refuse_built_in_settings(options)
        if options.revision == "":  # As from a shell variable that is not set.
            raise BadInput("--revision is empty: name a commit, or leave it out")
        checkout = Checkout(folder)
        for commit in checkout.commits(options.revision) if options.revision else [None]:
            packed = checkout.on_branch(commit, options.branch)
            yield checkout.request(self._lab, jobs.ProjectRun, options, [packed], branch=None)

    def on_fleet(self) -> bool:
        with self._database.reading() as transaction:
            return leases.is_fleet(transaction)

    def carry_out(self, request: Request, place: Place, watch: Watch) -> Run:
        """Run a request on the fleet if there is one, else here. An interruption cancels it."""
        request.check()
        if place.local or not self.on_fleet():
            if self._lab.is_remote:
                raise BadInput(
                    f"--local needs a database: unset {URL_VARIABLE}, and send the results "
                    "afterwards with `benchfleet import`"
                )
            _refuse_without_fleet(request)
            check_name(name := place.node or host_name(), "the node's name")
            webhook.configured()
            node = NodeSettings(name)
            if isinstance(request, ProjectRequest):
                warn_of_withheld(node.variables)
            run = embedded.run_here(self._database, request, jobs.load, node, watch)
            if place.node:
                with self._database.writing() as transaction:
                    nodes.note_chosen_name(transaction, place.node)
            self._lab.detection.after_run(run.id)
            return described(run)
        if place.node:
            raise BadInput(
                f"--node names this machine: add --local, or choose with --on node={place.node}"
            )
        holder = lease.new_holder() if request.needs_its_command else None
        run = self.enqueue(request.submission().request, holder)
        return following.see_through(self._lab, run.id, watch, holder)

    def preview(self, options: RunOptions) -> Preview:
        """Return what a run would measure, and where, or refuse it as `start` would."""
        request = request_for(options)
        with self._database.reading() as transaction:
            if leases.is_fleet(transaction):
                members = sum(node.in_fleet for node in nodes.list_nodes(transaction))
                return Preview(_in_words(request), queue.targets(transaction, request), members)
        _refuse_without_fleet(request)
        return Preview(_in_words(request))

    def start(self, options: RunOptions) -> int:
        """Queue a run on the fleet. With none, start a process that outlives this process."""
        if self.on_fleet():
            return self.submit(options)[0].id

        _refuse_without_fleet(request := request_for(options))
        if caller := self._database.caller:
            OPERATIONS["runs.enqueue"].require_of(caller)
        run = local_process.start(request, self._database.url.render_as_string(hide_password=False))
        if caller:
            with self._database.writing() as transaction:
                runs.set_submitter(transaction, run, caller.name)
                actions.add(transaction, caller.name, f"started run {run}")
        return run

    def look(self, run: int) -> tuple[Run, str | None]:
        """Return a run, and what keeps it from going on."""
        record, obstacle = queue.look(self._database, run)
        return described(record), obstacle

    def cancel(self, run: int, reason: str = "by request") -> bool:
        """Stop a run, and return whether it was still open."""
        with self._database.reading() as transaction:
            self._require_submitter(transaction, run, "cancel")
        caller = self._database.caller
        reason = f"{storable(reason)}, from {caller.name}" if caller else reason
        return queue.cancel(self._database, run, reason)

    def retry(self, run: int, watch: Watch | None) -> Run:
        """Repeat a run on the nodes that did not finish, or else on all. With `watch`, wait."""
        old = self.get(run)
        if not old.state.ended:
            raise BadInput(f"run {run} is still {old.state}: cancel it first")
        if old.kind != MEASURE:
            raise BadInput(f"run {run} is of kind {old.kind}, which cannot be retried")
        if old.local and (elsewhere := [job.node for job in old.jobs if job.node != host_name()]):
            raise BadInput(f"run {run} was local to {elsewhere[0]}: retry it there")
        request = self.request_of(run)
        unfinished = tuple(job.node for job in old.jobs if job.state != RunState.DONE)
        request = replace(request, only_nodes=unfinished or request.only_nodes)
        place = Place(old.local)
        return self.carry_out(request, place, watch) if watch else self._submit(request, place)

    def request_of(self, run: int) -> Request:
        return jobs.load(self.stored_request(run))

    def stored_request(self, run: int) -> Any:
        with self._database.reading() as transaction:
            return runs.get(transaction, run).request

    def refusal(self, run: int) -> str | None:
        """Return why a node found that it could not do what a run asked of it."""
        with self._database.reading() as transaction:
            plans = stored_jobs.plans(transaction, runs.get(transaction, run).id)
        return next((plan["refusal"] for plan in plans if plan.get("refusal")), None)

    def get(self, run: int, *, with_logs: bool = False) -> Run:
        with self._database.reading() as transaction:
            return _as_they_stand(transaction, [runs.get(transaction, run, with_logs=with_logs)])[0]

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
        return RunOutcome(ended, self._lab.results.with_limits(shown), sorted(others), error)

    def shortfall(self, done: Sequence[Run]) -> BenchfleetError | None:
        """Return why runs that came to their end still did not measure all that was asked."""
        last, broken = done[-1], []
        lacking: Unmatched = {}
        with self._database.reading() as transaction:
            total = sum(results.count(transaction, run.id) for run in done)
            for run in done:
                broken += results.find(transaction, (), [ALL], run=run.id, only_broken=True)
            with suppress(BadInput):  # The run's description says that it cannot be read.
                if isinstance(request := jobs.load(last.request), jobs.ProjectRun):
                    lacking = request.unmatched_patterns(transaction, last.id)
        if broken:
            first = f"{broken[0].title} on {broken[0].node}: {broken[0].status}: {broken[0].reason}"
            return BenchfleetError(f"{len(broken)} of {total} cases broke; the first is {first}")
        if lacking:
            return no_match(lacking)
        nothing = NothingToCompare(f"no suite of {last.project} has a case for these nodes")
        return None if total else nothing
