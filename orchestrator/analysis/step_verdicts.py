"""Reads the answer to one step of a search for culprits from the verdicts of its gate."""

from collections.abc import Sequence
from dataclasses import replace

from benchfleet.orchestrator.model import toolchains
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Verdict


def verdicts_named(name: str, cases: Sequence[CaseVerdict]) -> list[CaseVerdict]:
    """Return a step's verdicts on the very case that was asked for, not on those under its name."""
    plain_name, _ = toolchains.split_name(name)
    exact = [case for case in cases if case.case == name]
    return exact or [case for case in cases if case.case == plain_name]


def answer_of(name: str, cases: Sequence[CaseVerdict]) -> CaseVerdict | str:
    """Return the measured verdict among those on a case, or why there is none."""
    for case in cases:
        if case.change is not None and case.verdict != Verdict.BROKEN:
            # A gate calls a case unmeasured if it looks worse, and that is not yet proved.
            is_undecided = case.verdict == Verdict.UNMEASURED
            return replace(case, verdict=Verdict.INCONCLUSIVE) if is_undecided else case
    if not cases:
        return f"it has no case {name}"
    return f"{name} is {cases[0].verdict}: {cases[0].reason}\n{cases[0].output}".strip()
