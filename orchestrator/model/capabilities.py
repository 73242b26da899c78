"""What a machine can do, for someone who is choosing one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.sides import Period

PRICE, POWER = "price", "power"  # The labels that give a node's price in dollars, and its watts.
_AMOUNT = r"(\d{1,9}|\d{1,3}(?:,\d{3}){1,2})(\.\d{1,2})?"
_SPELLINGS = {PRICE: rf"\$?{_AMOUNT}(?: ?USD)?", POWER: rf"{_AMOUNT}(?: ?W)?"}


def amount(label: str, text: str) -> float | None:
    """Read a price such as $4,200, or a power such as 350 W; None if it is not one above 0."""
    found = re.fullmatch(_SPELLINGS[label], text.strip(), re.IGNORECASE)
    return (float(found[1].replace(",", "") + (found[2] or "")) or None) if found else None


@dataclass(frozen=True)
class ReportOptions:
    names: tuple[str, ...] = ()  # Of nodes. Without any, those that the selector matches.
    selector: str = ""
    model_weights: float = 8e9
    # Values that replace a node's own labels: by PRICE or POWER, then by node.
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    labelled: bool = True  # Without it, prices and rated power are left out.


class Basis(StrEnum):
    MEASURED = "measured"
    BOUND = "bound"  # An upper bound that follows from what was measured. It was not run.
    LABEL = "label"  # A user gave it.


@dataclass(frozen=True)
class Figure:
    node: str
    name: str
    value: float
    unit: str
    basis: Basis
    low: float | None = None  # Another run gives a value from `low` to `high` nine times in ten.
    high: float | None = None
    case: str | None = None  # The one that it comes from.
    warning: str | None = None  # Why that result is doubtful.


@dataclass(frozen=True)
class MachineReport:
    nodes: Sequence[Node]
    figures: Sequence[Figure]  # Those of one name are together, in the order of a page.
    notes: Sequence[str]
    periods: Sequence[Period] = ()  # When each node's results were measured.
