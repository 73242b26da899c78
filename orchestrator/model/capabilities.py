"""What a machine can do, for someone who is choosing one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.options import Selector
from benchfleet.orchestrator.model.parameters import Option
from benchfleet.orchestrator.model.public import (
    named,
)
from benchfleet.orchestrator.model.sides import Period
from benchfleet.orchestrator.model.values import Texts

PRICE, POWER = "price", "power"  # The labels that give a node's price in dollars, and its watts.
_AMOUNT = r"(\d{1,9}|\d{1,3}(?:,\d{3}){1,2})(\.\d{1,2})?"
_SPELLINGS = {PRICE: rf"\$?{_AMOUNT}(?: ?USD)?", POWER: rf"{_AMOUNT}(?: ?W)?"}
_EXAMPLES = {PRICE: "4200", POWER: "350"}
_REPLACES = "It replaces the node's label {}, and may be repeated."


def amount(label: str, text: str) -> float | None:
    """Read a price such as $4,200, or a power such as 350 W; None if it is not one above 0."""
    found = re.fullmatch(_SPELLINGS[label], text.strip(), re.IGNORECASE)
    return (float(found[1].replace(",", "") + (found[2] or "")) or None) if found else None


@dataclass(frozen=True)
class ReportOptions:
    names: Annotated[
        Texts, Option("Default: every node.", "[NODE]...", "node", positional=True)
    ] = ()
    selector: Selector = ""
    model_size: Annotated[
        float, Option("The weights of the language model, in billions.", "BILLIONS")
    ] = 8
    price: Annotated[Texts, Option(_REPLACES.format(PRICE), "NODE=DOLLARS")] = ()
    power: Annotated[Texts, Option(_REPLACES.format(POWER), "NODE=WATTS")] = ()
    labelled: bool = True  # Without it, prices and rated power are left out.

    @property
    def model_weights(self) -> float:
        return self.model_size * 1e9

    def labels(self) -> dict[str, dict[str, str]]:
        """Return the values that replace nodes' own labels: by PRICE or POWER, then by node."""
        return {PRICE: _by_node(PRICE, self.price), POWER: _by_node(POWER, self.power)}


def _by_node(label: str, given: Sequence[str]) -> dict[str, str]:
    pairs = [text.rpartition("=")[::2] for text in given]
    for text, (node, value) in zip(given, pairs, strict=True):
        if not (node and amount(label, value)):
            example = f"--{label} NODE={_EXAMPLES[label]}"
            raise BadInput(
                f'--{label} "{text}" is not a node and a number above 0, as in {example}'
            )
    return dict(pairs)


class Basis(StrEnum):
    MEASURED = "measured"
    BOUND = "bound"  # An upper bound that follows from what was measured. It was not run.
    LABEL = "label"  # A user gave it.


@dataclass(frozen=True)
class Figure:
    node: str
    name: Annotated[str, named("figure")]
    value: float
    unit: str
    basis: Basis
    low: float | None = None  # Another run gives a value from `low` to `high` nine times in ten.
    high: float | None = None
    case: str | None = None  # The one that it comes from.
    warning: Annotated[str | None, named("doubt")] = None  # Why that result is doubtful.


@dataclass(frozen=True)
class MachineReport:
    nodes: Sequence[Node]
    figures: Sequence[Figure]  # Those of one name are together, in the order of a page.
    notes: Sequence[str]
    periods: Sequence[Period] = ()  # When each node's results were measured.
