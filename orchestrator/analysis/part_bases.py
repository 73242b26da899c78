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
from benchfleet.orchestrator.model.checks import TESTS, Basis, typical_key

Figures = Mapping[str, tuple[str, Sequence[float]]]  # A make with its values, by key or by case.

_ENOUGH_FOR_SPREAD, _SIGMAS = 5, 5
_FEW, _WIDER_IF_FEW = 3, 1.3  # A level from fewer values than that is itself unsure.
_TWINS_FOR_A_SIZE = 2  # One other machine may well have been bought with more.
_FROM_ITS_START = 1 / 3  # A healthy chip may lose a quarter, once its turbo budget is spent.
_OTHER_END = {"send": "receive", "receive": "send", "latency": "latency"}


class Expected(NamedTuple):
    basis: Basis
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

    def usual(self, without: float | None = None) -> float | None:
        """Return the median, or of two the worse, with one member left out."""
        if (count := len(self.costs) - (without is not None)) < 1:
            return None
        return self.costs[count // 2 + (without is not None and self.costs[count // 2] >= without)]


def sibling_groups(readings: Iterable[PartReading]) -> dict[tuple[str, str, str], _Group]:
    values = defaultdict(list)
    for reading in filter(is_sound, readings):
        values[reading.kind, reading.test, reading.make].append(median(reading.samples))
    return {key: _Group(of_key, TESTS[key[:2]].metric) for key, of_key in values.items()}


def typical_of(readings: Iterable[PartReading]) -> dict[str, tuple[str, list[float]]]:
    """Return the one figure by which each kind of part stands for its machine among twins."""
    values, makes = defaultdict(list), {}
    for reading in filter(is_sound, readings):
        values[key := typical_key(reading.kind, reading.test, reading.role)].append(
            median(reading.samples)
        )
        makes[key] = reading.make
    return {key: (makes[key], [median(of_key)]) for key, of_key in values.items()}


@dataclass
class Bases:
    """All that one node's parts can be judged by."""

    node: str
    is_virtual: bool
    past: Figures = field(default_factory=dict)
    twins: Sequence[Figures] = ()
    specification: Mapping[str, float] = field(default_factory=dict)
    # Each node's own, as `sibling_groups` gives them, and its readings by part and test.
    siblings: Mapping[str, Mapping[tuple[str, str, str], _Group]] = field(default_factory=dict)
    readings: Mapping[str, Mapping[tuple[str, str], PartReading]] = field(default_factory=dict)
    _of_twins: dict[tuple[str, str], _Group] = field(default_factory=dict)

    def of(self, reading: PartReading) -> list[Expected]:
        found = list(self._by_siblings(reading))
        # Whatever else a link were judged by, a slow node at one end would make it look faulty.
        if not (found and reading.kind == Kind.LINK):
            found += self._between_checks(reading)
        if reading.kind == Kind.COOLING and not found:
            return [Expected(Basis.START, 0, math.log1p(_FROM_ITS_START))]
        return found

    def _by_siblings(self, reading: PartReading) -> Iterator[Expected]:
        if (share := TESTS[reading.kind, reading.test].among_siblings) is None:
            return
        usual, spread = self._among_its_siblings(self.node, reading)
        if reading.kind == Kind.MEMORY and self.is_virtual:  # They are wherever the host has room.
            share = TESTS[reading.kind, reading.test].if_virtual or share
        if reading.kind == Kind.LINK:
            other = reading.part.removeprefix(f"{Kind.LINK} to ")
            seen = self.readings.get(other, {}).get(
                (f"{Kind.LINK} to {self.node}", _OTHER_END[reading.test])
            )
            theirs, _ = self._among_its_siblings(other, seen) if seen else (None, 0)
            # A link can be no faster than either of its ends is elsewhere.
            usual, spread = None if usual is None or theirs is None else max(usual, theirs), 0
        if usual is not None:
            yield Expected(Basis.SIBLINGS, usual, max(math.log1p(share), _SIGMAS * spread))

    def _among_its_siblings(self, node: str, reading: PartReading) -> tuple[float | None, float]:
        if not is_sound(reading):
            return None, 0
        group = self.siblings[node][reading.kind, reading.test, reading.make]
        cost = cost_of(median(reading.samples), TESTS[reading.kind, reading.test].metric)
        return group.usual(without=cost), group.spread

    def _between_checks(self, reading: PartReading) -> Iterator[Expected]:
        test = TESTS[reading.kind, reading.test]
        if (share := (self.is_virtual and test.if_virtual) or test.between_checks) is None:
            return
        key = typical_key(reading.kind, reading.test, reading.role)
        if self.specification:
            groups = {
                Basis.SPECIFICATION: _Group(
                    filter(None, [self.specification.get(key)]), test.metric
                )
            }
        else:
            make, values = self.past.get(reading.case, (None, ()))
            groups = {Basis.PAST: _Group(values if make == reading.make else (), test.metric)}
            twins = self._twins(key, reading)
            if reading.kind != Kind.LINK and (
                reading.test != "size" or len(twins.costs) >= _TWINS_FOR_A_SIZE
            ):
                groups[Basis.TWINS] = twins
        for basis, group in groups.items():
            if (usual := group.usual()) is not None:
                least = math.log1p(share) * (_WIDER_IF_FEW if len(group.costs) < _FEW else 1)
                yield Expected(basis, usual, max(least, _SIGMAS * group.spread))

    def _twins(self, key: str, reading: PartReading) -> _Group:
        if (key, reading.make) not in self._of_twins:
            theirs = (twin[key] for twin in self.twins if key in twin)
            values = (value for make, (value,) in theirs if make == reading.make)
            metric = TESTS[reading.kind, reading.test].metric
            self._of_twins[key, reading.make] = _Group(values, metric)
        return self._of_twins[key, reading.make]
