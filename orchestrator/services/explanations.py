"""The lab's side of profiling: what a profile needs to know, and the stored explanations."""

from collections.abc import Sequence
from typing import NamedTuple

from benchfleet.agent.errors import BadInput
from benchfleet.agent.projects.profiling import MIN_PAIRS, Habits
from benchfleet.orchestrator.analysis.lanes import is_slowed_by_lanes
from benchfleet.orchestrator.analysis.trials import has_typical_first_calls
from benchfleet.orchestrator.jobs.gate import Gate
from benchfleet.orchestrator.jobs.profiles import ProfileBoth, Subject
from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.model.orders import GateCase, NewExplanations, NewProfile
from benchfleet.orchestrator.model.verdicts import BASE, HEAD, CaseVerdict, Trial
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.store import explanations, jobs, runs, trials


class Allowance(NamedTuple):
    """The time for profiling all of a request's cases."""

    seconds: float
    limit: float  # The seconds that cases may take, to reach their fewest pairs.
    fewest_slow_pairs: int = MIN_PAIRS


_IN_A_GATE = Allowance(9, limit=22, fewest_slow_pairs=1)
_OF_ONE_REVISION = 5  # Seconds.
_PATIENCE = 20  # A user who asks for a profile waits this many times as long, for a slow case.
_NODE_WAIT = 20  # Seconds. A gate's verdict does not wait long for a node that has gone.


class Explanations(Service):
    def stored(self, run: int) -> list[Explanation]:
        """Return a run's explanations. Those that a gate's profile run made are the gate's."""
        found = self._lab.runs.get(run)
        with self._database.reading() as transaction:
            return explanations.of_run(transaction, found.profile_of or found.id)

    def of_run(self, run: int) -> list[Explanation]:
        """As `stored`, but an error if a node found that it could not profile what was asked."""
        with self._database.reading() as transaction:
            for plan in jobs.plans(transaction, runs.get(transaction, run).id):
                if refusal := plan.get("refusal"):
                    raise BadInput(refusal)
        return self.stored(run)

    def allowance_for_one(self, order: NewProfile) -> dict[str, float]:
        """Return the `seconds` and the `limit` for a profile of one revision."""
        if not order.case:
            raise BadInput("name the case to profile (see: benchfleet cases)")
        seconds = order.budget or _OF_ONE_REVISION
        return {"seconds": seconds, "limit": max(seconds * _PATIENCE, order.case_timeout)}

    def request(self, order: NewExplanations) -> ProfileBoth:
        if not isinstance(self._lab.runs.request_of(order.gate), Gate):
            raise BadInput(f"run {order.gate} is no gate")
        measured = {
            GateCase(case.case, case.metric.short_name, case.node, case.metric.source): case
            for case in self._lab.gates.judge(order.gate).cases
            if case.change is not None
        }
        if unknown := [case for case in order.cases if case not in measured]:
            what = f"{unknown[0].metric} of {unknown[0].case} on {unknown[0].node}"
            raise BadInput(f"run {order.gate} has not measured the {what}")
        budget = order.budget
        allowance = Allowance(budget, budget * _PATIENCE) if budget else _IN_A_GATE
        return self.request_for(order.gate, [measured[case] for case in order.cases], allowance)

    def request_for(
        self, gate: int, cases: Sequence[CaseVerdict], allowance: Allowance
    ) -> ProfileBoth:
        """Return the request that profiles some of a gate's cases."""
        job_on = {job.node: job.id for job in self._lab.runs.get(gate).jobs}
        subjects = []
        with self._database.reading() as transaction:
            for case in cases:
                trial = trials.one(transaction, job_on[case.node], case.case, case.metric.name)
                assert trial.base and trial.head
                sides = trial.base, trial.head
                subjects.append(
                    Subject(job_on[case.node], sides, case.to_explain(), _habits(trial))
                )
        times = {**allowance._asdict(), "offline_wait": _NODE_WAIT}
        request = self._lab.runs.request_of(gate)
        return ProfileBoth.of(request, subjects=tuple(subjects), metrics=(), **times)


def _habits(trial: Trial) -> Habits:
    has_shared = any(pair.shared for pair in trial.pairs) and not trial.exclusive
    shares_machine = has_shared and not is_slowed_by_lanes(trial)
    if not (trial.metric.is_first and trial.metric.unit == "s"):
        return Habits(shares_machine=shares_machine)
    is_typical = has_typical_first_calls(trial)
    return Habits((trial.level(BASE), trial.level(HEAD)), shares_machine, is_typical)
