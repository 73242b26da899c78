"""Reading a stored ranking."""

from collections.abc import Mapping, Sequence
from typing import Any

from benchfleet.agent.errors import BadInput, BenchfleetError, NothingToCompare
from benchfleet.orchestrator.analysis import winners
from benchfleet.orchestrator.analysis.grouping import grouped
from benchfleet.orchestrator.analysis.outcome import unfinished
from benchfleet.orchestrator.jobs.ranking import RankingRequest
from benchfleet.orchestrator.model.options import RankQuery, no_match
from benchfleet.orchestrator.model.rankings import Ranked, Ranking
from benchfleet.orchestrator.model.runs import RANK, Run
from benchfleet.orchestrator.model.verdicts import Trial
from benchfleet.orchestrator.model.wording import joined, name_some, natural_order
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.services.runs import described
from benchfleet.orchestrator.store import jobs, nodes, runs, trials


class Rankings(Service):
    def recent(self, limit: int) -> list[Run]:
        with self._database.reading() as transaction:
            return list(map(described, runs.done_of_kind(transaction, RANK, limit)))

    def of_run(self, number: int, asked: RankQuery) -> Ranking:
        run, request = self._lab.runs.get(number), self._lab.runs.request_of(number)
        if not isinstance(request, RankingRequest):
            raise BadInput(f"run {number} is no ranking (see: benchfleet runs list)")
        entries, plans, stored = list[Ranked](), [], dict[tuple[str, str], Trial]()
        with self._database.reading() as transaction:
            cpus, features = jobs.cpus(transaction, run.id), nodes.cpu_features(transaction)
            for job in run.jobs:
                plans.append(plan := jobs.plan_of(transaction, job.id))
                of_job = trials.of_job(transaction, job.id)
                stored |= {(job.node, trial.case): trial for trial in of_job}
                cpu, cpu_name = cpus.get(job.id, (None, None))
                where = job.node, cpu, cpu_name
                entries += _entries(of_job, plan.get("places", {}), where, request.threshold)
        chosen = asked.chosen or request.chosen
        error = unfinished(run) or _bad_names(request, plans, chosen)
        error = error or _shortfall(entries, stored, chosen)
        unsure = {
            (row.node, row.group) for row in entries if winners.is_open(stored[row.node, row.case])
        }
        whole = [row for row in entries if (row.node, row.group) not in unsure]
        found = winners.winners(whole, features, chosen)
        title = f"{request.competitors}, {request.describe()}"
        return Ranking(run.id, title, request.threshold, entries, found, chosen, error)


def _entries(
    of_job: Sequence[Trial],
    places: Mapping[str, Sequence[str]],
    where: tuple[str, str | None, str | None],
    threshold: float,
) -> list[Ranked]:
    (node, cpu, cpu_name), found = where, []
    by_group = grouped(of_job, lambda trial: places[trial.case][0])
    for group in sorted(by_group, key=natural_order):
        rows = [
            Ranked(
                node=node,
                cpu=cpu,
                cpu_name=cpu_name,
                group=group,
                entry=places[trial.case][1],
                case=trial.case,
                metric=trial.metric,
                isa=trial.listed.level,
            )
            for trial in by_group[group]
        ]
        found += winners.ranks(rows, by_group[group], threshold)
    return found


def _bad_names(
    request: RankingRequest, plans: Sequence[Mapping[str, Any]], chosen: str | None
) -> BadInput | None:
    names = sorted({name for plan in plans for name in plan.get("entries", ())}, key=natural_order)
    if not (names or any(plan.get("places") for plan in plans)):
        meant = (name for plan in plans for name in plan.get("unmatched", {}).values())
        return no_match({request.competitors: next(meant, None)})
    if names and chosen and chosen not in names:
        return BadInput(f'no entry is named "{chosen}": the entries are {name_some(names)}')
    return None


def _shortfall(
    entries: Sequence[Ranked], stored: Mapping[tuple[str, str], Trial], chosen: str | None
) -> BenchfleetError | None:
    """Return why a ranking is not whole. An entry that a node cannot run may be skipped."""
    unranked = [(row, stored[row.node, row.case].failure) for row in entries if not row.rank]
    for row, failure in unranked:
        if failure and failure.status.broken:
            what = f"{row.case} is broken on {row.node}: {row.reason}"
            return BenchfleetError(joined(what, failure.output.rstrip(), by="\n"))
    for row, failure in unranked:
        if not failure or failure.unmeasured or row.entry == chosen:
            return NothingToCompare(f"{row.case} is not ranked on {row.node}: {row.reason}")
    groups = grouped((row for row in entries if row.rank), lambda row: (row.node, row.group))
    if not any(rows[1:] for rows in groups.values()):
        return NothingToCompare("no group has two entries that ran, so nothing is ranked")
    for (node, group), rows in groups.items():
        if chosen and all(row.entry != chosen for row in rows):
            return NothingToCompare(
                f'{group} has no entry "{chosen}" on {node}: narrow the pattern'
            )
    return None
