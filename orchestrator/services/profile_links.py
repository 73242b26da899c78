"""Which run profiles which gate. A profile's request names the gate's jobs that it explains."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator import jobs
from benchfleet.orchestrator.jobs.profiles import ProfileBoth
from benchfleet.orchestrator.model.runs import PROFILE, Run
from benchfleet.orchestrator.store import jobs as stored_jobs
from benchfleet.orchestrator.store import runs
from benchfleet.orchestrator.store.database import Transaction


def linked(transaction: Transaction, found: Sequence[Run]) -> list[Run]:
    """Return the runs, each gate with the runs that profile it, and each of those with its gate."""
    requests = {run.id: run.request for run in found if run.kind == PROFILE}
    if gates := [run.id for run in found if run.has_verdicts]:
        requests |= runs.later_requests(transaction, PROFILE, gates)
    profiled_jobs = {}
    for number, stored in sorted(requests.items()):
        with suppress(BadInput):  # The run's description says that it cannot be read.
            if isinstance(request := jobs.load(stored), ProfileBoth) and request.subjects:
                profiled_jobs[number] = request.subjects[0].job
    run_of_job = stored_jobs.runs_of(transaction, list(profiled_jobs.values()))
    gate_of = {profile: run_of_job.get(job) for profile, job in profiled_jobs.items()}
    return [
        replace(
            run,
            profile_of=gate_of.get(run.id),
            profiled_by=tuple(profile for profile, gate in gate_of.items() if gate == run.id),
        )
        for run in found
    ]
