"""What a gate's pass means: every case that base measured was measured, and none is much worse.

These rules hold for every gate, on pairs or on a stored run. docs/gate.md lists them for users.
A case that breaks one becomes `unmeasured`, which fails the gate unless `--allow` accepts it.
"""

from collections.abc import Iterable
from dataclasses import replace

from benchfleet.agent.metrics import MEAN
from benchfleet.orchestrator.model.verdicts import CaseVerdict, GateSettings, Verdict
from benchfleet.orchestrator.model.wording import joined

_DOUBT = 0.10  # The most harm that an undecided case's interval may reach, at a small threshold.
_CAN_BE_ALLOWED = (Verdict.REGRESSED, Verdict.UNMEASURED, Verdict.INCONCLUSIVE, Verdict.REMOVED)
_FAIL_STRICT = (Verdict.INCONCLUSIVE, Verdict.REMOVED)


def apply(cases: Iterable[CaseVerdict], settings: GateSettings) -> list[CaseVerdict]:
    """Return the verdicts that a gate reports, given those that the statistics reached."""
    return [_allowed(require_direction(_limit_doubt(case)), settings) for case in cases]


def not_measured_on_head(case: CaseVerdict, why: str) -> CaseVerdict:
    """Return the verdict on a case that base measured, and head neither measured nor deleted."""
    return replace(case, verdict=Verdict.UNMEASURED, reason=why)


def most_doubt(threshold: float) -> float:
    """Return the harm that an undecided case must be shown to stay under."""
    return max(_DOUBT, 2 * threshold)


def may_be_much_worse(case: CaseVerdict) -> bool:
    """Return whether pairs left a case undecided, with the bad end of its interval too far out.

    A lone stored result has no threshold here: its limit comes from its series, in baselines.py.
    """
    if case.verdict != Verdict.INCONCLUSIVE or None in (case.threshold, case.low, case.high):
        return False
    _, worst = case.metric.harms(case.low or 0, case.high or 0)
    return worst >= most_doubt(case.threshold or 0)


def require_direction(case: CaseVerdict) -> CaseVerdict:
    """Judge no change in a metric of which nobody has said which direction is better."""
    if case.verdict != Verdict.REGRESSED or case.metric.has_direction:
        return case
    paired = case.threshold is not None
    setting = f'add better = {{ "{case.case}" = "higher" }} or "lower" to its suite'
    advice = setting if paired else f"import it with --better, or {setting}"
    reason = f"it changed, and which direction is better is not known: {advice}"
    return replace(case, verdict=Verdict.UNMEASURED, reason=joined(reason, case.reason))


def fails_strict(case: CaseVerdict) -> bool:
    """Return whether a case fails `--strict`: it is undecided, or it was deleted."""
    return case.verdict in _FAIL_STRICT and not case.allowed


def _limit_doubt(case: CaseVerdict) -> CaseVerdict:
    if not may_be_much_worse(case):
        return case
    reason = f"its pairs do not rule out that it is {most_doubt(case.threshold or 0):.0%} worse"
    return replace(case, verdict=Verdict.UNMEASURED, reason=joined(reason, case.reason))


def _allowed(case: CaseVerdict, settings: GateSettings) -> CaseVerdict:
    metrics = [case.metric, MEAN] if case.basis == MEAN.name else [case.metric]
    covered = any(settings.allows(case.case, metric) for metric in metrics)
    if not (covered and case.verdict in _CAN_BE_ALLOWED):
        return case
    return replace(case, allowed=True, reason=joined(case.reason, "allowed"))
