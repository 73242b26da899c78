"""Selectors: `arch=aarch64,dotprod,!sve,cores>=8,rack=a`. All terms must hold."""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

from benchfleet.agent.errors import BadInput
from benchfleet.agent.machine.features import FEATURES
from benchfleet.orchestrator.model.nodes import Node, NodeMode
from benchfleet.orchestrator.model.options import Selection

BUILT_IN_KEYS = ("node", "cpu", "gpu", "arch", "os", "cores", "memory")
_GPU_MEMORY = "gpu_memory"  # A node may have a label of this name, which then comes first.

_TERM = re.compile(r"(!?)\s*([\w.-]+)\s*(?:(>=|<=|!=|==|=|>|<)\s*(\S.*))?", re.DOTALL)
_ORDERS: dict[str, Callable[[float, float], bool]] = {
    "=": operator.eq,
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}
_CHOICES = {"arch": ("x86_64", "aarch64", "arm", "riscv64"), "os": ("linux", "macos")}
_SYNONYMS = {"arm64": "aarch64", "amd64": "x86_64", "armv7": "arm", "darwin": "macos"}
_GIB_IN = {"": 1.0, "g": 1.0, "m": 2.0**-10, "t": 2.0**10}
_MEMORY_SIZES = sorted(base << power for base in (2, 3, 5, 7, 9) for power in range(16))
_GPU_SIZES = sorted({*_MEMORY_SIZES, 11, 94, 141, 180})


@dataclass(frozen=True)
class Term:
    text: str
    key: str
    comparison: str | None  # None for a feature.
    value: str
    negated: bool

    def holds(self, node: Node) -> bool:
        is_unknown = self.is_about_hardware and node.added_as and not node.cpu
        return not is_unknown and self._stated(node) != self.negated

    @property
    def is_about_hardware(self) -> bool:
        return self.key != "node" and (self.comparison is None or self.key in BUILT_IN_KEYS)

    def _stated(self, node: Node) -> bool:
        if self.comparison is None:
            return bool(node.gpus) if self.key == "gpu" else self.key in node.features
        if self.key == _GPU_MEMORY and self.key in node.labels and self.comparison == "=":
            return node.labels[self.key] == self.value
        if self.key in ("cores", "memory", _GPU_MEMORY) or self.comparison != "=":
            number = _quantity(node, self.key)
            return number is not None and _ORDERS[self.comparison](number, self.number())
        if self.key in ("cpu", "gpu"):
            names = node.gpus if self.key == "gpu" else (node.cpu or "", node.cpu_name or "")
            return any(_globs(self.value.lower(), name.lower()) for name in names)
        if self.key == "node":
            return _globs(self.value, node.name)
        return {**node.labels, "arch": node.arch, "os": node.os}.get(self.key) == self.value

    def number(self) -> float:
        in_bytes = self.key in ("memory", _GPU_MEMORY)
        units = r"\s*(?:([mgt])i?b?)?" if in_bytes else "()"
        if match := re.fullmatch(rf"([0-9]{{1,15}}(?:\.[0-9]+)?){units}", self.value.lower()):
            return float(match[1]) * _GIB_IN[match[2] or ""]
        example = "16GiB" if in_bytes else "8"
        raise BadInput(f'in "{self.text}", "{self.value}" is not a number like {example}')


def parse(selector: str) -> list[Term]:
    return [_term(text.strip()) for text in selector.split(",") if text.strip()]


def fits(selector: str, node: Node) -> bool:
    return all(term.holds(node) for term in parse(selector))


def targets(asked: Selection, nodes: Sequence[Node], *, for_project: bool = False) -> list[Node]:
    """Return the nodes that get a job. Those that are offline get one too, and are waited for."""
    if not (serving := [node for node in nodes if node.mode != NodeMode.RETIRED]):
        raise BadInput("the fleet has no nodes: add one with `benchfleet nodes add`")
    matching = choose(asked.selector, serving)
    names = ", ".join(asked.only_nodes or [node.name for node in matching[:10]])
    if for_project and not (matching := [node for node in matching if node.allow_projects]):
        raise BadInput(f"no matching agent was started with --allow-projects: {names}")
    named = (node for node in matching if node.name in (asked.only_nodes or [node.name]))
    if not (chosen := [node for node in named if node.mode == NodeMode.ACTIVE]):
        cause = "every matching node is drained or retired"
        raise BadInput(f"{cause}: {names} (see: benchfleet nodes)")
    if not asked.one_per_cpu:
        return chosen
    # The same node each time, so that its history goes on; another only if that one is offline.
    preferred = sorted(chosen, key=lambda node: (node.is_offline, node.name), reverse=True)
    return sorted(
        {node.cpu or node.name: node for node in preferred}.values(), key=lambda node: node.name
    )


def choose(selector: str, nodes: Sequence[Node]) -> list[Node]:
    """Return the nodes that match. If none does, the error says which term ruled out the last."""
    terms = parse(selector)
    labels = sorted({_GPU_MEMORY, *(key for node in nodes for key in node.labels)})
    for term in terms:
        if term.comparison and term.key not in (*BUILT_IN_KEYS, *labels):
            raise _unknown("key or label", term.key, (*BUILT_IN_KEYS, *labels))
    remaining = list(nodes)
    for place, term in enumerate(terms):
        if not (kept := [node for node in remaining if term.holds(node)]):
            count, before = len(remaining), ",".join(earlier.text for earlier in terms[:place])
            cause = f"none of the {count} nodes has" if count != 1 else "the only node lacks"
            if before:
                verb = "matches" if count == 1 else "match"
                cause = f"{count} {verb} {before}, but none of those matches"
            if term.is_about_hardware and any(node.added_as and not node.cpu for node in remaining):
                cause = f"some have yet to run a job, which shows their hardware, so {cause}"
            raise BadInput(
                f'no node matches "{selector}": {cause} {term.text} (see: benchfleet nodes)'
            )
        remaining = kept
    return remaining


def _term(text: str) -> Term:
    if not (match := _TERM.fullmatch(text)):
        raise BadInput(f'cannot read "{text}" in the selector: use FEATURE, !FEATURE or KEY=VALUE')
    bang, key, comparison, value = match[1], match[2], match[3], match[4] or ""
    negated = bool(bang) != (comparison == "!=")
    if key.lower() in (*BUILT_IN_KEYS, *FEATURES):
        key = key.lower()
    if comparison is None:
        if key not in (*FEATURES, "gpu"):
            arches = [
                f"{name}={choice}" for name, choices in _CHOICES.items() for choice in choices
            ]
            raise _unknown("feature", key, (*FEATURES, "gpu", *arches))
        return Term(text, key, None, "", negated)
    comparison = "=" if comparison in ("!=", "==") else comparison
    if key in ("node", "cpu", "gpu", *_CHOICES) and comparison != "=":
        raise BadInput(f'in "{text}", {key} takes only = and !=')
    if key in _CHOICES:
        value = _SYNONYMS.get(value.lower(), value.lower())
        if value not in _CHOICES[key]:
            raise _unknown(key, value, _CHOICES[key])
    term = Term(text, key, comparison, value, negated)
    if key in ("cores", "memory") or comparison != "=":
        term.number()
    return term


def _unknown(what: str, word: str, known: Sequence[str]) -> BadInput:
    close = get_close_matches(word.lower(), known, n=1)
    advice = f'did you mean "{close[0]}"?' if close else f"use one of {', '.join(known)}"
    return BadInput(f'unknown {what} "{word}" in the selector: {advice}')


def _globs(pattern: str, name: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _quantity(node: Node, key: str) -> float | None:
    if key == "cores":
        return node.cores
    if key == "memory":
        return node.memory_bytes and _installed_gib(node.memory_bytes)
    if key == _GPU_MEMORY and key not in node.labels:
        return node.gpu_memory_bytes and _as_sold(node.gpu_memory_bytes)
    label = node.labels.get(key, "")
    return float(label) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", label) else None


def _installed_gib(usable_bytes: int) -> float:
    """Return the installed memory. The OS keeps a few percent, yet 16 GiB should match 16GiB."""
    usable = usable_bytes / 2**30
    return next((size for size in (1, *_MEMORY_SIZES) if usable <= size <= usable * 1.08), usable)


def _as_sold(gpu_bytes: int) -> float:
    """Return a card's memory as its maker gives it. Error correction takes up to a sixteenth."""
    usable = gpu_bytes / 2**30
    return next((size for size in _GPU_SIZES if usable <= size <= usable * 1.08), usable)
