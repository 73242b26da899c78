"""Which two revisions or runs a comparison is of: those that were named, or else the newest."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from benchfleet.agent.errors import BadInput, NothingToCompare
from benchfleet.orchestrator.model.sides import Candidate, Choices
from benchfleet.orchestrator.store import sides
from benchfleet.orchestrator.store.database import Transaction

_TRIED = 20  # So many of the newest are looked at, for one that can be compared with an older one.


def run_number(name: str) -> int | None:
    return int(name) if name.isdecimal() and len(name) < 10 else None


def first_comparable(transaction: Transaction) -> str | None:
    """Return the first of "nodes", "revisions" and "runs" of which two have a case in common."""
    if sides.nodes_share_a_case(transaction):
        return "nodes"
    for what in ("revisions", "runs"):
        if (found := choices(transaction, what, None, None, None)) and found.may_be_comparable:
            return what
    return None


def choices(
    transaction: Transaction, what: str, project: str | None, old: str | None, new: str | None
) -> Choices | None:
    """Return what can be chosen, and complete the choice so far. None if no project has two."""
    if not (projects := sides.projects(transaction, what)):
        return None
    asked = [name for name in (new, old) if name]
    if project in projects:
        fitting = [project]
    else:  # Those that have the most of what was asked for.
        owners = [owner for name in asked for owner in _owners(transaction, what, name)]
        most = max(map(owners.count, projects))
        fitting = [name for name in projects if owners.count(name) == most]
    incomparable = []
    for project in fitting:
        candidates, full_names = _candidates(transaction, what, project, asked)
        given = full_names.get(old or ""), full_names.get(new or "")
        if pair := _comparable_pair(transaction, what, candidates, *given):
            return Choices(projects, project, candidates, *pair, full_names)
        newer = given[1] or candidates[0].name
        older = given[0] or next(side.name for side in candidates if side.name != newer)
        fallback = Choices(projects, project, candidates, older, newer, full_names)
        incomparable.append(replace(fallback, may_be_comparable=False))
    return incomparable[0]


def _owners(transaction: Transaction, what: str, name: str) -> list[str | None]:
    """Return the projects that have a revision or a run of this name."""
    if what == "runs":
        return [sides.project_of_run(transaction, run_number(name) or 0)]
    with suppress(BadInput, NothingToCompare):
        return list(sides.full_revisions(transaction, name, None))
    return []


def _candidates(
    transaction: Transaction, what: str, project: str, asked: Sequence[str]
) -> tuple[list[Candidate], dict[str, str]]:
    """Return a project's candidates, and the full names of those among them that were asked for."""
    if what == "runs":
        candidates = sides.runs(transaction, project, list(filter(None, map(run_number, asked))))
        full_names = {name: name for name in asked}
    else:
        candidates, full_names = sides.revisions(transaction, project), {}
        for name in asked:
            with suppress(BadInput, NothingToCompare):
                full_names[name] = sides.full_revisions(transaction, name, project)[project]
    known = {side.name for side in candidates}
    return candidates, {name: full for name, full in full_names.items() if full in known}


def _comparable_pair(
    transaction: Transaction,
    what: str,
    candidates: Sequence[Candidate],
    old: str | None,
    new: str | None,
) -> tuple[str, str] | None:
    """Complete a pair so that it has a case in common. The main branch is preferred."""
    if old and new:
        return old, new
    ages = {side.name: age for age, side in enumerate(candidates)}
    preferred = sorted(candidates, key=lambda side: not side.in_history)

    def partners(name: str) -> list[str]:
        comparable = sides.comparable(transaction, what, candidates[ages[name]])
        return [side.name for side in preferred if side.name in comparable]

    if old:
        return next(((old, partner) for partner in partners(old)), None)
    for newer in [new] if new else [side.name for side in preferred[:_TRIED]]:
        found = partners(newer)
        if older := [name for name in found if ages[name] > ages[newer]] or found[-1:]:
            return older[0], newer
    return None
