"""What a part's figure is expected to be, by each basis that there is for it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from benchfleet.agent.metrics import Metric
from benchfleet.agent.parts.messages import Kind, PartReading
from benchfleet.orchestrator.analysis.summary import MAD_TO_SIGMA
from benchfleet.orchestrator.model.checks import TESTS, Figures, JudgedBy, typical_key

_ENOUGH_FOR_SPREAD, _SIGMAS = 5, 5
_FEW, _WIDER_IF_FEW = 3, 1.3  # A level from fewer values than that is itself unsure.
AMOUNTS = ("count", "size")  # These tests are of no speed, and no other work can disturb them.
_TWINS_FOR_AN_AMOUNT = 2  # One other machine may well have been bought with more.
_FROM_ITS_START = 1 / 3  # A healthy chip may lose a quarter, once its turbo budget is spent.
_OTHER_END = {"send": "receive", "receive": "send", "latency": "latency"}


class Expected(NamedTuple):
    basis: JudgedBy
    cost: float
    margin: float


def cost_of(value: float, metric: Metric) -> float:
    """Return a value's logarithm, signed so that more is worse. A memory node may have no bytes."""
    return metric.harm(math.log(max(value, 1e-30)))


def value_of(cost: float, metric: Metric) -> float:
    return math.exp(metric.harm(cost))


def is_sound(reading: PartReading) -> bool:
    """Return whether a reading is a figure that others may be judged by."""
    is_exact = TESTS[reading.kind, reading.test].is_exact
    return bool(reading.samples) and not (reading.doubt or is_exact)


class _Group:
    """The costs of parts that should be alike."""

    def __init__(self, values: Iterable[float], metric: Metric) -> None:
        self.costs = sorted(cost_of(value, metric) for value in values)
        self.spread = 0.0
        if len(self.costs) >= _ENOUGH_FOR_SPREAD:
            middle = median(self.costs)
            self.spread = MAD_TO_SIGMA * median(abs(cost - middle) for cost in self.costs)

    def usual(self, without: float | None = None) -> float:
        """Return the median, or of two the worse, with one member left out."""
        middle = (len(self.costs) - (without is not None)) // 2
        return self.costs[middle + (without is not None and self.costs[middle] >= without)]

    def best(self, without: float) -> float:
        return self.costs[self.costs[0] >= without]


def sibling_groups(readings: Iterable[PartReading]) -> dict[tuple[str, str, str], _Group]:
    values = defaultdict(list)
    for reading in filter(is_sound, readings):
        values[reading.kind, reading.test, reading.make].append(median(reading.samples))
    return {key: _Group(of_key, TESTS[key[:2]].metric) for key, of_key in values.items()}


def typical_of(readings: Iterable[PartReading]) -> dict[str, Figures]:
    """Return the one figure by which each kind of part stands for its machine among twins."""
    values, makes = defaultdict(list), {}
    for reading in filter(is_sound, readings):
        values[key := typical_key(reading.kind, reading.test, reading.role)].append(
            median(reading.samples)
        )
        makes[key] = reading.make
    return {key: Figures(makes[key], [median(of_key)]) for key, of_key in values.items()}


@dataclass
class Bases:
    """All that one node's parts can be judged by."""

    node: str
    is_virtual: bool = False
    past: Mapping[str, Figures] = field(default_factory=dict)  # By case.
    twins: Sequence[Mapping[str, Figures]] = ()  # Each by `typical_key`.
    specification: Mapping[str, float] = field(default_factory=dict)
    # Each node's own, as `sibling_groups` gives them, and its readings by part and test.
    siblings: Mapping[str, Mapping[tuple[str, str, str], _Group]] = field(default_factory=dict)
    readings: Mapping[str, Mapping[tuple[str, str], PartReading]] = field(default_factory=dict)
    _of_twins: dict[tuple[str, str], _Group] = field(default_factory=dict)

    def of(self, reading: PartReading) -> list[Expected]:
        found = list(self._between_checks(reading))
        ends = self._ends(reading)
        if reading.kind == Kind.LINK and len(ends) == 2:
            # A link can be no faster than the best other one of each end, if that end has slowed.
            least = max(group.best(without=cost) for group, cost in ends)
            found = [expected._replace(cost=max(expected.cost, least)) for expected in found]
        if len(ends) == 1 + (reading.kind == Kind.LINK) and not self._past_of(reading).is_meant:
            found += self._by_siblings(reading, ends)
        if reading.kind == Kind.COOLING and not found:
            return [Expected(JudgedBy.START, 0, math.log1p(_FROM_ITS_START))]
        return found

    def _ends(self, reading: PartReading) -> list[tuple[_Group, float]]:
        """Return a part's siblings, if it has any, with its own cost; a link's at both its ends."""
        seen = [(self.node, reading)]
        if reading.kind == Kind.LINK:
            other = reading.part.removeprefix(f"{Kind.LINK} to ")
            key = f"{Kind.LINK} to {self.node}", _OTHER_END[reading.test]
            seen += [(other, theirs)] if (theirs := self.readings.get(other, {}).get(key)) else []
        metric = TESTS[reading.kind, reading.test].metric
        return [
            (group, cost_of(median(end.samples), metric))
            for node, end in seen
            if is_sound(end)
            and (group := self.siblings[node][end.kind, end.test, end.make]).costs[1:]
        ]

    def _by_siblings(
        self, reading: PartReading, ends: Sequence[tuple[_Group, float]]
    ) -> Iterator[Expected]:
        test = TESTS[reading.kind, reading.test]
        if (share := test.among_siblings) is None:
            return
        if reading.kind == Kind.MEMORY and self.is_virtual:  # They are wherever the host has room.
            share = test.if_virtual or share
        spread = 0 if reading.kind == Kind.LINK else ends[0][0].spread  # Links are of many kinds.
        usual = max(group.usual(without=cost) for group, cost in ends)
        yield Expected(JudgedBy.SIBLINGS, usual, max(math.log1p(share), _SIGMAS * spread))

    def _past_of(self, reading: PartReading) -> Figures:
        past = self.past.get(reading.case)
        return past if past and past.make == reading.make else Figures(reading.make, ())

    def _between_checks(self, reading: PartReading) -> Iterator[Expected]:
        test, past = TESTS[reading.kind, reading.test], self._past_of(reading)
        if (share := (self.is_virtual and test.if_virtual) or test.between_checks) is None:
            return
        if (key := typical_key(reading.kind, reading.test, reading.role)) in self.specification:
            groups = {JudgedBy.SPECIFICATION: _Group([self.specification[key]], test.metric)}
        else:
            groups, twins = (
                {JudgedBy.PAST: _Group(past.values, test.metric)},
                self._twins(key, reading),
            )
            are_enough = reading.test not in AMOUNTS or len(twins.costs) >= _TWINS_FOR_AN_AMOUNT
            if are_enough and reading.kind != Kind.LINK and not past.is_meant:
                groups[JudgedBy.TWINS] = twins
        for basis, group in groups.items():
            if group.costs:
                least = math.log1p(share) * (_WIDER_IF_FEW if len(group.costs) < _FEW else 1)
                yield Expected(basis, group.usual(), max(least, _SIGMAS * group.spread))

    def _twins(self, key: str, reading: PartReading) -> _Group:
        if (key, reading.make) not in self._of_twins:
            theirs = (twin[key] for twin in self.twins if key in twin)
            values = (figures.values[0] for figures in theirs if figures.make == reading.make)
            metric = TESTS[reading.kind, reading.test].metric
            self._of_twins[key, reading.make] = _Group(values, metric)
        return self._of_twins[key, reading.make]
