"""Chooses which of an alert's changes are measured, on which node and between which commits."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from benchfleet.orchestrator.analysis import causes
from benchfleet.orchestrator.model.alerts import Alert, Change
from benchfleet.orchestrator.model.investigations import Investigation, Subject
from benchfleet.orchestrator.store import alerts, history, nodes
from benchfleet.orchestrator.store.database import Transaction

MOST_SUBJECTS = 8  # Of one alert, the worst first. Each costs at least one run.
_WIDER_BY, _LEVEL_POINTS = 2, 5  # Results.


def take_up(transaction: Transaction, alert: Alert, known: Investigation) -> list[Subject]:
    """Return the known subjects, and a new one for each case with changes that they leave out."""
    by_title = defaultdict(list)
    for change in left_out(alert, known):
        if change.before.revision and change.after.revision and change.has_ratio:
            by_title[change.title].append(change)
    room = MOST_SUBJECTS - len(known.subjects)
    return [
        *known.subjects,
        *(_subject(transaction, change) for change in [*by_title.values()][:room]),
    ]


def left_out(alert: Alert, known: Investigation) -> list[Change]:
    """Return an alert's changes that no subject stands for."""

    def stands_for(place: int, subject: Subject, change: Change) -> bool:
        if place in known.cleared:
            within = subject.since <= change.since and change.until <= subject.until
            return change.series == subject.series and within
        overlaps = subject.since < change.until and change.since < subject.until
        return overlaps and (subject.case, subject.metric) == (change.case, change.metric.name)

    standing = (change for change in alert.changes if not change.undone)
    taken = list(enumerate(known.subjects))
    return [
        change for change in standing if not any(stands_for(*subject, change) for subject in taken)
    ]


def _subject(transaction: Transaction, changes: Sequence[Change]) -> Subject:
    """Describe one case, given its changes with the worst first. The range takes in all of them."""
    worst = changes[0]
    opening = min(changes, key=lambda change: change.since)
    closing = max(changes, key=lambda change: change.until)
    past = history.read(transaction, [worst.series])[worst.series]
    place = {point.result: at for at, point in enumerate(past.points)}
    first, last = place.get(worst.before.result, 0), place.get(worst.after.result, len(place) - 1)
    # The wider range stops short of the series' other changes, which have alerts of their own.
    others = [
        change for change in alerts.changes_in(transaction, [worst.series]) if change != worst
    ]
    steps = [place[change.first.result] for change in others if change.first.result in place]
    start = max([0, *(at for at in steps if at <= first)])
    stop = min([len(place), *(at for at in steps if at > last)])
    earliest = past.points[max(start, first - _WIDER_BY)]
    latest = past.points[min(stop - 1, last + _WIDER_BY)]
    good, bad = str(opening.before.revision), str(closing.after.revision)
    facts = (
        nodes.environment(transaction, point.environment) for point in (worst.before, worst.after)
    )
    return Subject(
        case=worst.case,
        metric=worst.metric.name,
        node=worst.node,
        series=worst.series,
        since=opening.since,
        until=closing.until,
        size=worst.size or 0,
        good=good,
        bad=bad,
        wider=(earliest.revision or good, latest.revision or bad),
        level_before=max(
            median(past.values[start : first + 1][-_LEVEL_POINTS:]), sys.float_info.min
        ),
        environment_change=causes.describe(causes.differences(*facts)),
    )
