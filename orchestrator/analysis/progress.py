"""Sums up a gate's trials for those who wait for it."""

from collections.abc import Collection

from benchfleet.orchestrator.analysis import pass_rules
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
    budget_left, work_left = max(0, settings.most_seconds - spent), _work_left(trials)
    return GateProgress(
        decided=len(cases - undecided),
        cases=len(cases),
        budget_left=budget_left,
        seconds_left=None if work_left is None else min(work_left * spent, budget_left),
        regressed=len(regressed),
        worst=tuple(map(_in_words, regressed[:_MOST_NAMED])),
    )


def _work_left(trials: Collection[Trial]) -> float | None:
    """Return the measuring that is still to come, as a multiple of that done so far.

    A case needs its fewest pairs. One that those have not decided is expected to take as long
    again as it has taken, since nothing shows how near its end it is.
    """
    timed = [trial for trial in trials if trial.pairs and trial.seconds]
    if not timed:
        return None
    usual_pair = sum(trial.seconds / len(trial.pairs) for trial in timed) / len(timed)

    def seconds_left(trial: Trial) -> float:
        if (pairs := len(trial.pairs)) >= FEWEST_REPLICATES:
            return trial.seconds
        return (FEWEST_REPLICATES - pairs) * (trial.seconds / pairs if pairs else usual_pair)

    left = sum(seconds_left(trial) for trial in trials if not trial.decided)
    return left / sum(trial.seconds for trial in trials)


def _in_words(case: CaseVerdict) -> str:
    basis = "" if case.basis == "samples" else f" ({case.basis})"
    return f"{case.title} regressed by {case.change:+.1%}{basis}"
