"""Sums up a gate's trials for those who wait for it."""

from collections.abc import Collection

from benchfleet.orchestrator.analysis import pass_rules
from benchfleet.orchestrator.analysis.budget import budget_left
from benchfleet.orchestrator.analysis.sequential import FEWEST_REPLICATES
from benchfleet.orchestrator.model.progress import GateProgress
from benchfleet.orchestrator.model.results import severity
from benchfleet.orchestrator.model.verdicts import CaseVerdict, GateSettings, Trial, Verdict

_MOST_NAMED = 10  # Regressions.


def progress_of(trials: Collection[Trial], settings: GateSettings, spent: float) -> GateProgress:
    """Return the progress of one node's trials, after so many seconds of measuring."""
    cases = {trial.case for trial in trials if not trial.unreached}
    undecided = {trial.case for trial in trials if not trial.decided}
    verdicts = pass_rules.apply((trial.verdict for trial in trials if trial.verdict), settings)
    regressed = [
        case for case in verdicts if case.verdict == Verdict.REGRESSED and not case.allowed
    ]
    regressed.sort(key=lambda case: -severity(case.change))
    most, expected = budget_left(trials, settings, spent), None
    if any(trial.pairs and trial.seconds for trial in trials):
        first, further = (work * spent for work in _work_left(trials))
        if most and not settings.budget:  # The default budget does not count the fewest pairs.
            most += first
        expected = min(first + further, most)
    return GateProgress(
        decided=len(cases - undecided),
        cases=len(cases),
        budget_left=most,
        seconds_left=expected,
        regressed=len(regressed),
        worst=tuple(map(_in_words, regressed[:_MOST_NAMED])),
    )


def _work_left(trials: Collection[Trial]) -> tuple[float, float]:
    """Return the work still to come, on the fewest pairs and past them, as multiples of that done.

    A case that its fewest pairs have not decided is expected to take as long again as it has
    taken, since nothing shows how near its end it is.
    """
    timed = [trial for trial in trials if trial.pairs and trial.seconds]
    usual_pair = sum(trial.seconds / len(trial.pairs) for trial in timed) / len(timed)
    first = further = 0.0
    for trial in (trial for trial in trials if not trial.decided):
        if (pairs := len(trial.pairs)) >= FEWEST_REPLICATES:
            further += trial.seconds
        else:
            first += (FEWEST_REPLICATES - pairs) * (trial.seconds / pairs if pairs else usual_pair)
    done = sum(trial.seconds for trial in trials)
    return first / done, further / done


def _in_words(case: CaseVerdict) -> str:
    basis = "" if case.basis == "samples" else f" ({case.basis})"
    return f"{case.title} regressed by {case.change:+.1%}{basis}"
