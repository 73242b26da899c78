"""From a node's readings to a verdict on each of its parts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import median

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.parts.messages import Kind, PartReading
from benchfleet.orchestrator.analysis.grouping import grouped
from benchfleet.orchestrator.analysis.part_bases import Bases, Figures, cost_of, is_sound, value_of
from benchfleet.orchestrator.model.checks import TESTS, Basis, Finding, Health, Judged, Standing
from benchfleet.orchestrator.model.wording import natural_order, quantity

_PAST_VALUES = 20
_NAMED_PARTS = 8  # Of one kind, in a node's summary.
_NO_BASIS = "there is nothing yet to judge its speed by"
_WHOSE = {
    Basis.SPECIFICATION: "in the specification",
    Basis.SIBLINGS: "for its siblings",
    Basis.TWINS: "for its twins",
    Basis.PAST: "in its past",
    Basis.START: "at first",
}
_OF_AMOUNTS = ("count", "size")  # They are no speeds, and no other work can disturb them.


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


def with_network(readings: Sequence[PartReading]) -> list[PartReading]:
    """Add a node's best link each way, which shows what its own end can do. One link cannot."""
    found = list(readings)
    for test in ("send", "receive"):
        links = [link for link in readings if (link.kind, link.test) == (Kind.LINK, test)]
        if len(sound := list(filter(is_sound, links))) > 1:
            best = max(sound, key=lambda link: median(link.samples))
            found.append(replace(best, part=Kind.NETWORK))
    return found


def findings(readings: Sequence[PartReading], bases: Bases) -> list[Finding]:
    by_part, order = grouped(readings, lambda reading: reading.part), list(Kind)
    parts = sorted(by_part, key=lambda part: (order.index(Kind.of(part)), natural_order(part)))
    return [_finding(by_part[part], bases) for part in parts]


def _finding(readings: Sequence[PartReading], bases: Bases) -> Finding:
    """A part is ok only if its speed could be judged, and no test was hindered."""
    judged = [(reading, *_judged(reading, bases)) for reading in readings]
    faulty = [(excess, test) for _, test, excess in judged if test.verdict == Health.FAULTY]
    hindered = [test for reading, test, _ in judged if _is_hindered(reading)]
    of_speed = [
        (excess, test)
        for _, test, excess in judged
        if test.verdict == Health.OK
        and test.basis != Basis.REFERENCE
        and test.test not in _OF_AMOUNTS
    ]
    unknown = [test for _, test, _ in judged if test.verdict == Health.UNKNOWN]
    unknown.sort(key=lambda test: test.test in _OF_AMOUNTS)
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
        bool(is_disturbed and reading.test not in _OF_AMOUNTS)
        or is_missed
        or reading.status in (Status.FAILED, Status.TIMEOUT)
    )


def _judged(reading: PartReading, bases: Bases) -> tuple[Judged, float]:
    """Return a test's verdict, and how far it is on the way to its limit: over 1 is past that."""
    test = TESTS[reading.kind, reading.test]
    found = Judged(test=reading.test, verdict=Health.UNKNOWN, reason=reading.reason)
    if reading.status == Status.WRONG:
        return replace(found, verdict=Health.FAULTY, basis=Basis.REFERENCE), float("inf")
    if not reading.samples:
        return found, 0
    metric, value = test.metric, median(reading.samples)
    found = replace(found, value=value, unit=metric.unit)
    if test.is_exact:
        return replace(found, verdict=Health.OK, expected=0, basis=Basis.REFERENCE), 0
    if _is_hindered(reading):
        return replace(found, reason=reading.doubt), 0
    if not (expectations := bases.of(reading)):
        return replace(found, reason=_NO_BASIS), 0
    best = min(cost_of(sample, metric) for sample in reading.samples)
    basis, cost, margin = max(expectations, key=lambda by: (best - by.cost) / by.margin)
    expected, limit = value_of(cost, metric), value_of(cost + margin, metric)
    found = replace(found, verdict=Health.OK, expected=expected, limit=limit, basis=basis)
    if (excess := (best - cost) / margin) > 1:
        here, there = quantity(value, metric.unit), quantity(expected, metric.unit)
        reason = f"its {test.title} is {here}, against {there} {_WHOSE[basis]}"
        if basis == Basis.START:
            reason = f"its rate fell to {value:.0%} of what it was at first"
        found = replace(found, verdict=Health.FAULTY, reason=reason)
    return found, excess


def suspects(found: Iterable[Finding]) -> list[Kind]:
    """Return the kinds of part that look slow, where another look could clear them."""
    slow = (finding for finding in found if finding.verdict == Health.FAULTY)
    kinds = {
        Kind.CORES if (finding.kind, finding.test) == (Kind.CORE, "latency") else finding.kind
        for finding in slow
        if finding.basis != Basis.REFERENCE and finding.test not in _OF_AMOUNTS
    }
    return [kind for kind in (Kind.CORE, Kind.CORES, Kind.MEMORY, Kind.DISK) if kind in kinds]


def later_past(past: Figures, readings: Iterable[PartReading], found: Iterable[Finding]) -> Figures:
    """Add a check to a node's past. A fault stays out, or it would come to pass for normal."""
    faulty = {finding.part for finding in found if finding.verdict == Health.FAULTY}
    later = dict(past)
    for reading in readings:
        if is_sound(reading) and reading.part not in faulty:
            make, values = past.get(reading.case, (None, ()))
            kept = values if make == reading.make else ()
            later[reading.case] = reading.make, [*kept, median(reading.samples)][-_PAST_VALUES:]
    return later


def standings(found: Iterable[Finding], run: int) -> dict[str, Standing]:
    by_kind = grouped(found, lambda finding: str(finding.kind))
    return {kind: _standing(of_kind, run) for kind, of_kind in by_kind.items()}


def _standing(found: Sequence[Finding], run: int) -> Standing:
    faulty = [finding for finding in found if finding.verdict == Health.FAULTY]
    hindered = [finding for finding in found if finding.is_hindered]
    passed = [finding for finding in found if finding.verdict == Health.OK]
    worst, behind = (faulty or hindered or passed or found)[0], None
    if faulty and worst.basis == Basis.TWINS and worst.value and worst.expected:
        behind = TESTS[worst.kind, worst.test].metric.cost(worst.value / worst.expected) - 1
    named = [finding.part for finding in faulty[:_NAMED_PARTS]]
    counts = len(found), len(faulty)
    return Standing(worst.verdict, run, named, worst.reason, behind, bool(hindered), *counts)


def carried_on(old: Mapping[str, Standing], new: Mapping[str, Standing]) -> dict[str, Standing]:
    """A fault stands until a check has cleared it, and not merely failed to look."""
    faults = {kind: standing for kind, standing in old.items() if standing.verdict == Health.FAULTY}
    unjudged = (kind for kind, standing in new.items() if standing.verdict == Health.UNKNOWN)
    return {**old, **new, **{kind: faults[kind] for kind in unjudged if kind in faults}}
