"""Plays recordings through the real loop, stopping rule and pass rules, thousands of times.

Only the lanes are stand-ins. They cannot lengthen a noisy case's turns, as the rule asks them to.
"""

import pickle
import random
from dataclasses import replace

from benchfleet.agent.engine.experiment import run_experiment
from benchfleet.orchestrator.analysis import judging, outcome, pass_rules
from benchfleet.orchestrator.analysis.stopping import UntilDecided
from benchfleet.orchestrator.model.verdicts import GateSettings, Verdict
from gates.log import Figure
from gates.recording import path_of

MOST_FAILED, OF_GATES = 1, 1000
_SLOWDOWN = 1.05
_STRETCH = 4  # Batches that are played in their order, so that a burst of noise stays a burst.


class RecordedLane:
    """Answers each batch with a recorded one, in which head may be slower at one case."""

    def __init__(self, players, slowed):
        self._players, self._slowed = players, slowed
        self.seconds = 0  # Of its latest batch.

    def run(self, batch):
        recorded = next(self._players[batch.shared])
        timings = [
            self._answer(request, recorded[request.case.name])
            for request in batch.requests
            if request.case.name in recorded
        ]
        self.seconds = sum(timing.seconds for timing in timings)
        return timings

    def _answer(self, request, timing):
        replicates = []
        for number, (base, head) in enumerate(timing.replicates):
            if request.case.name == self._slowed:
                head = _slower(head)
            kept = 2 if number < request.means else 1  # The second reading is the mean.
            replicates.append(
                [replace(side, readings=side.readings[:kept]) for side in (base, head)]
            )
        return replace(timing, request=request, replicates=replicates)


def _slower(measurement):
    readings = [
        replace(reading, turns=[[_SLOWDOWN * sample for sample in turn] for turn in reading.turns])
        for reading in measurement.readings
    ]
    return replace(measurement, readings=readings)


def _player(recording, shared, chance):
    """Yield the batches that ran alone, or in lanes. None comes twice before all have come."""
    batches = [batch for batch in recording.batches if next(iter(batch.values())).shared == shared]
    while batches:
        starts = range(-chance.randrange(_STRETCH), len(batches), _STRETCH)
        for start in chance.sample(starts, len(starts)):
            yield from batches[max(start, 0) : start + _STRETCH]


def _gate(recording, slowed, chance):
    """Return the comparison that a gate would report."""
    players = {shared: _player(recording, shared, chance) for shared in (False, True)}
    lanes = [RecordedLane(players, slowed) for _ in range(recording.lanes)]
    trials, settings, now = recording.new_trials(), GateSettings(), 0

    def clock():
        """A wave takes as long as its slowest lane."""
        nonlocal now
        now += max(lane.seconds for lane in lanes)
        for lane in lanes:
            lane.seconds = 0
        return now

    while (rule := UntilDecided(trials, settings, spent=now)).cases:
        run_experiment(rule, lanes, clock)
    return outcome.conclude(pass_rules.apply(judging.verdicts([*trials.values()]), settings))


def replay(folder, log, options):
    """Play --count harmless gates of each recording, and as many with one case 5% slower."""
    for language in options.languages:
        for machine in ("idle", "busy"):
            if not log.trials("replay", language=language, machine=machine, gates=options.count):
                recording = pickle.loads(path_of(folder, language, machine).read_bytes())
                counts = _count_outcomes(recording, options.count)
                log.add("replay", counts, language=language, machine=machine, gates=options.count)


def _count_outcomes(recording, gates):
    chance, counts = random.Random(), {"failed": 0, "undecided": 0, "named": 0}
    for _ in range(gates):
        found = _gate(recording, None, chance)
        counts["failed"] += not found.passed
        counts["undecided"] += any(case.verdict == Verdict.INCONCLUSIVE for case in found.cases)
        slowed = chance.choice(found.cases).case
        verdicts = {case.case: case.verdict for case in _gate(recording, slowed, chance).cases}
        counts["named"] += verdicts[slowed] == Verdict.REGRESSED
    return counts


def figures(log):
    for (language, machine), series in log.grouped("replay", "language", "machine").items():
        gates, failed, undecided, named = _sums(series, "gates", "failed", "undecided", "named")
        yield Figure(
            f"replayed gates: {language}, {machine}",
            f"of {gates} harmless ones, {failed} fail and {undecided} leave a case undecided; "
            f"of {gates} slowdowns of 5%, {named} are named",
        )
    gates, failed = _sums(log.trials("replay"), "gates", "failed")
    if gates:
        yield Figure(
            "replayed harmless gates that fail",
            f"{failed} of {gates}",
            f"{MOST_FAILED} in {OF_GATES}",
            met=failed / gates <= MOST_FAILED / OF_GATES,
            enough=gates >= OF_GATES,
        )


def _sums(series, *keys):
    return [sum(counts[key] for counts in series) for key in keys]
