"""Finds the commit behind a change, with the gate's paired test."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from benchfleet.agent.errors import BadInput, BenchfleetError, NothingToCompare
from benchfleet.orchestrator.analysis.intervals import Verdict
from benchfleet.orchestrator.history.judged import Judged
from benchfleet.orchestrator.projects.git import Repository

# Of a base, a head and a threshold. Text in place of a verdict says why there is none.
Test = Callable[[str, str, float], Judged | str]


@dataclass(frozen=True)
class Finding:
    candidates: list[str]  # Oldest first. More than one if no test could tell them apart.
    before: str  # The last commit that was found to be without the change.
    step: Judged  # From there to the last candidate.
    whole: Judged  # From one end to the other.
    skipped: dict[str, str]


def bisect(
    repository: Repository,
    ends: tuple[str, str],
    threshold: float,
    test: Test,
    tell: Callable[[str], None],
) -> Finding:
    good, bad = ends
    if good == bad or repository.maybe("merge-base", "--is-ancestor", good, bad) is None:
        raise BadInput(f"--good ({good[:12]}) must be an ancestor of --bad ({bad[:12]})")
    whole = _confirm(test(good, bad, threshold))
    assert whole.change is not None
    tell(f"The ends differ by {whole.change:+.1%}.")
    # A commit has the change if it has more than half of it.
    half = math.expm1(abs(math.log1p(whole.change)) / 2)
    goods, skipped, in_a_row = [good], dict[str, str](), 0
    while untried := [it for it in _by_merit(repository, bad, goods) if it not in (bad, *skipped)]:
        # Commits that do not build come in stretches, so each one sends the search further off.
        commit = untried[min(2**in_a_row - 1, len(untried) - 1)]
        # The gate looks for what is worse, so for an improvement the two change places.
        sides = (good, commit) if whole.verdict == Verdict.REGRESSED else (commit, good)
        found = test(*sides, half)
        if isinstance(found, str) or found.verdict not in _DECIDED:
            why = found if isinstance(found, str) else f"{found.verdict}: {found.reason}"
            skipped[commit], in_a_row = why.partition("\n")[0], in_a_row + 1
            tell(f"{commit[:12]} is stepped over: {skipped[commit]}")
            continue
        has_it, in_a_row = found.verdict == Verdict.REGRESSED, 0
        bad, goods = (commit, goods) if has_it else (bad, [*goods, commit])
        tell(f"{commit[:12]} {'has' if has_it else 'does not have'} the change.")
    candidates = repository.git(
        "rev-list", "--reverse", "--topo-order", bad, "--not", *goods
    ).split()
    before = repository.find(f"{candidates[0]}^") or good
    step = whole if (before, bad) == ends else test(before, bad, threshold)
    if isinstance(step, str) or step.verdict != whole.verdict:
        raise NothingToCompare(
            f"the change is half done by {bad[:12]}, but that commit makes no clear step: it came "
            f"bit by bit, within {ends[0][:12]}..{ends[1][:12]}"
        )
    return Finding(candidates, before, step, whole, skipped)


_DECIDED = (Verdict.REGRESSED, Verdict.UNCHANGED, Verdict.IMPROVED)


def _confirm(found: Judged | str) -> Judged:
    if isinstance(found, str):
        raise BenchfleetError(f"the ends cannot be compared: {found}")
    if found.verdict == Verdict.BROKEN:
        raise BenchfleetError(
            f"the case is broken at --bad: {found.reason}\n{found.output}".strip()
        )
    if found.verdict not in (Verdict.REGRESSED, Verdict.IMPROVED):
        seen = found.reason or found.verdict
        if found.low is not None:
            seen = f"{found.change:+.1%}, from {found.low:+.1%} to {found.high:+.1%}"
        raise NothingToCompare(f"the ends do not clearly differ ({seen}): there is nothing to find")
    return found


def _by_merit(repository: Repository, bad: str, goods: list[str]) -> list[str]:
    """The commits still in question, first those that part them most evenly."""
    lines = repository.git("rev-list", "--bisect-all", bad, "--not", *goods).splitlines()
    return [line.split()[0] for line in lines]
