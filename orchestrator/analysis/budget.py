"""What remains of a gate's time for measuring."""

from collections.abc import Collection

from benchfleet.orchestrator.analysis.sequential import FEWEST_REPLICATES
from benchfleet.orchestrator.model.verdicts import GateSettings, Trial


def budget_left(trials: Collection[Trial], settings: GateSettings, spent: float) -> float:
    """Return the seconds that remain, after `spent` of them in all.

    The default budget does not count each case's fewest pairs, or a large suite would fail for its
    size alone. Lanes work side by side, so a trial's seconds give only its share of the time.
    """
    if not settings.budget and (total := sum(trial.seconds for trial in trials)):
        spent *= 1 - sum(map(_seconds_of_fewest_pairs, trials)) / total
    return max(0, settings.most_seconds - spent)


def _seconds_of_fewest_pairs(trial: Trial) -> float:
    return trial.seconds * min(1, FEWEST_REPLICATES / len(trial.pairs)) if trial.pairs else 0
