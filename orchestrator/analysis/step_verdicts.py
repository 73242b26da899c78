"""Reads the answer to one step of a search for culprits from the verdicts of its gate."""

from collections.abc import Sequence
from dataclasses import replace

from benchfleet.kernels.catalog import without_setup
from benchfleet.orchestrator.analysis.grouping import grouped
from benchfleet.orchestrator.model import toolchains
from benchfleet.orchestrator.model.results import severity
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Verdict


def verdicts_named(name: str, cases: Sequence[CaseVerdict]) -> list[CaseVerdict]:
    """Return a step's verdicts on the very case that was asked for, not on those under its name."""
    plain_name, _ = toolchains.split_name(name)
    exact = [case for case in cases if case.case == name]
    return exact or [case for case in cases if case.case == plain_name]


def in_clearest_setups(cases: Sequence[CaseVerdict], pattern: str) -> list[CaseVerdict]:
    """Keep each case at the level, and in the variant, in which it has changed most clearly.

    If the pattern is a case's name, the cases under that name are left out.
    """

    def clarity(case: CaseVerdict) -> tuple[bool, bool, bool, float]:
        is_clear = case.verdict in (Verdict.REGRESSED, Verdict.IMPROVED)
        is_measured = case.change is not None
        return case.verdict == Verdict.REGRESSED, is_clear, is_measured, severity(case.change)

    setups = grouped(cases, lambda case: without_setup(case.case))
    groups = [setups[pattern]] if pattern in setups else setups.values()
    clearest = {max(group, key=clarity).case for group in groups}
    return [case for case in cases if case.case in clearest]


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
