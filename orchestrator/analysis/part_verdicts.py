"""From a node's readings to a verdict on each of its parts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import median

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.parts.messages import Kind, PartReading
from benchfleet.orchestrator.analysis.grouping import grouped
from benchfleet.orchestrator.analysis.part_bases import AMOUNTS, Bases, cost_of, is_sound, value_of
from benchfleet.orchestrator.model.checks import (
    TESTS,
    CheckVerdict,
    Figures,
    Finding,
    Judged,
    JudgedBy,
    Standing,
)
from benchfleet.orchestrator.model.wording import natural_order, quantity

_PAST_VALUES = 20
_NAMED_PARTS = 8  # Of one kind, in a node's summary.
_NO_BASIS = "there is nothing yet to judge its speed by"
_WHOSE = {
    JudgedBy.SPECIFICATION: "in the specification",
    JudgedBy.SIBLINGS: "for its siblings",
    JudgedBy.TWINS: "for its twins",
    JudgedBy.PAST: "in its past",
    JudgedBy.START: "at first",
}
LOOKED_AT_AGAIN = (Kind.CORE, Kind.CORES, Kind.MEMORY, Kind.DISK)


def merged(earlier: Sequence[PartReading], later: Iterable[PartReading]) -> list[PartReading]:
    """Add a round's readings to those before. What was wrong or disturbed once stays so."""
    found = {(reading.part, reading.test): reading for reading in earlier}
    for new in later:
        old = found.setdefault((new.part, new.test), new)
        if old is new or old.status == Status.WRONG:
            continue
        if new.status.broken or not old.samples:
            found[new.part, new.test] = new
        else:
            samples = [*old.samples, *new.samples]
            found[new.part, new.test] = replace(old, samples=samples, doubt=old.doubt or new.doubt)
    return list(found.values())


def of_the_network(readings: Sequence[PartReading]) -> list[PartReading]:
    """Return a node's best link each way, which shows what its own end can do. One link cannot."""
    found = []
    for test in ("send", "receive"):
        links = [link for link in readings if (link.kind, link.test) == (Kind.LINK, test)]
        if len(sound := list(filter(is_sound, links))) > 1:
            best = max(sound, key=lambda link: median(link.samples))
            found.append(replace(best, part=Kind.NETWORK))
    return found


def findings(readings: Sequence[PartReading], bases: Bases) -> list[Finding]:
    by_part, order = grouped(readings, lambda reading: reading.part), list(Kind)
    parts = sorted(by_part, key=lambda part: (order.index(Kind.of(part)), natural_order(part)))
    found = (_finding(by_part[part], bases) for part in parts)
    # The memory as a whole has only the count of its nodes, which is worth a row if one is missing.
    return [one for one in found if one.part != Kind.MEMORY or one.verdict == CheckVerdict.FAULTY]


def _finding(readings: Sequence[PartReading], bases: Bases) -> Finding:
    """A part is ok only if its speed could be judged, and no test was hindered."""
    judged = [(reading, *_judged(reading, bases)) for reading in readings]
    faulty = [(excess, test) for _, test, excess in judged if test.verdict == CheckVerdict.FAULTY]
    hindered = [test for reading, test, _ in judged if _is_hindered(reading)]
    hindered.sort(key=lambda test: not test.has_failed)
    of_speed = [
        (excess, test)
        for _, test, excess in judged
        if test.verdict == CheckVerdict.OK
        and test.basis != JudgedBy.REFERENCE
        and test.test not in AMOUNTS
    ]
    unknown = [test for _, test, _ in judged if test.verdict == CheckVerdict.UNKNOWN]
    unknown.sort(key=lambda test: test.test in AMOUNTS)
    if faulty or (of_speed and not hindered):
        _, deciding = max(faulty or of_speed, key=lambda pair: pair[0])
    else:
        deciding = (hindered or unknown or [judged[0][1]])[0]
    return Finding(
        **vars(deciding),
        node=bases.node,
        part=readings[0].part,
        role=next(filter(None, (reading.role for reading in readings)), ""),
        tests=[test for _, test, _ in judged],
        is_hindered=bool(hindered and not faulty),
    )


def _is_hindered(reading: PartReading) -> bool:
    is_disturbed = reading.doubt and not TESTS[reading.kind, reading.test].is_exact
    is_missed = reading.kind == Kind.LINK and reading.status == Status.SKIPPED
    return (
        bool(is_disturbed and reading.test not in AMOUNTS)
        or is_missed
        or reading.status in (Status.FAILED, Status.TIMEOUT)
    )


def _judged(reading: PartReading, bases: Bases) -> tuple[Judged, float]:
    """Return a test's verdict, and how far it is on the way to its limit: over 1 is past that."""
    test = TESTS[reading.kind, reading.test]
    found = Judged(test=reading.test, verdict=CheckVerdict.UNKNOWN, reason=reading.reason)
    if reading.status == Status.WRONG:
        return replace(found, verdict=CheckVerdict.FAULTY, basis=JudgedBy.REFERENCE), float("inf")
    if not reading.samples:
        return replace(found, has_failed=reading.status.broken), 0
    metric, value = test.metric, median(reading.samples)
    found = replace(found, value=value, unit=metric.unit)
    if test.is_exact:
        return replace(found, verdict=CheckVerdict.OK, expected=0, basis=JudgedBy.REFERENCE), 0
    if _is_hindered(reading):
        return replace(found, reason=reading.doubt), 0
    if not (expectations := bases.of(reading)):
        return replace(found, reason=_NO_BASIS), 0
    best = min(cost_of(sample, metric) for sample in reading.samples)
    basis, cost, margin = max(expectations, key=lambda by: (best - by.cost) / by.margin)
    expected, limit = value_of(cost, metric), value_of(cost + margin, metric)
    found = replace(found, verdict=CheckVerdict.OK, expected=expected, limit=limit, basis=basis)
    if (excess := (best - cost) / margin) > 1:
        here, there = quantity(value, metric.unit), quantity(expected, metric.unit)
        reason = f"its {test.title} is {here}, against {there} {_WHOSE[basis]}"
        if basis == JudgedBy.START:
            reason = f"its rate fell to {value:.0%} of what it was at first"
        found = replace(found, verdict=CheckVerdict.FAULTY, reason=reason)
    return found, excess


def suspects(found: Iterable[Finding]) -> list[Kind]:
    """Return the kinds of part that look slow, where another look could clear them."""
    slow = (finding for finding in found if finding.verdict == CheckVerdict.FAULTY)
    kinds = {
        Kind.CORES if (finding.kind, finding.test) == (Kind.CORE, "latency") else finding.kind
        for finding in slow
        if finding.basis != JudgedBy.REFERENCE and finding.test not in AMOUNTS
    }
    return [kind for kind in LOOKED_AT_AGAIN if kind in kinds]


def later_past(
    past: Mapping[str, Figures], readings: Iterable[PartReading], found: Iterable[Finding]
) -> dict[str, Figures]:
    """Add a check to a node's past. A fault stays out, or it would come to pass for normal."""
    faulty = {finding.part for finding in found if finding.verdict == CheckVerdict.FAULTY}
    later = dict(past)
    for reading in readings:
        if is_sound(reading) and reading.part not in faulty:
            old = past.get(reading.case)
            old = old if old and old.make == reading.make else Figures(reading.make, ())
            values = [*old.values, median(reading.samples)][-_PAST_VALUES:]
            later[reading.case] = replace(old, values=values)
    return later


def accepted_past(readings: Iterable[PartReading], bases: Bases) -> dict[str, Figures]:
    """Return a past that begins with these readings. What differs from its like is meant to."""
    past, without_past = dict(bases.past), replace(bases, past={})
    for reading in filter(is_sound, readings):
        is_meant = _judged(reading, without_past)[0].verdict == CheckVerdict.FAULTY
        past[reading.case] = Figures(reading.make, [median(reading.samples)], is_meant)
    return past


def standings(found: Iterable[Finding], run: int) -> dict[str, Standing]:
    by_kind = grouped(found, lambda finding: str(finding.kind))
    return {kind: replace(standing(of_kind), run=run) for kind, of_kind in by_kind.items()}


def standing(found: Sequence[Finding]) -> Standing:
    """Return how some parts of one kind stand together."""
    faulty = [finding for finding in found if finding.verdict == CheckVerdict.FAULTY]
    failed = [finding for finding in found if finding.has_failed]
    hindered = [finding for finding in found if finding.is_hindered]
    passed = [finding for finding in found if finding.verdict == CheckVerdict.OK]
    worst, behind = (faulty or failed or hindered or passed or found)[0], None
    if faulty and worst.basis == JudgedBy.TWINS and worst.value and worst.expected:
        behind = TESTS[worst.kind, worst.test].metric.cost(worst.value / worst.expected) - 1
    named = [finding.part for finding in faulty[:_NAMED_PARTS]]
    counts = len(found), len(faulty)
    return Standing(
        worst.verdict, named, worst.reason, behind, bool(hindered), *counts, bool(failed)
    )
