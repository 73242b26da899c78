"""A case's setup is the named variant that it is built as, and the level at which it runs."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from benchfleet.kernels.vector.target import (
    ALL_LEVELS,
    BEST_LEVEL,
    Target,
    Unsupported,
    level_name,
    levels_of,
)

ALL_VARIANTS = "all"
BY_CPUID, BY_HWCAPS, BY_VARIABLES, BY_COMPILER = "cpuid", "hwcaps", "variables", "compiler"
_METHODS = {
    BY_CPUID: "set by answering cpuid",
    BY_HWCAPS: "set by rewriting AT_HWCAP",
    BY_VARIABLES: "set by libraries' variables, and checked by sampling instructions",
    BY_COMPILER: "compiled for that level",
}
_ENDING = re.compile(r"/(variant|isa)=([^/]+)")


@dataclass(frozen=True)
class LevelUsed:
    """The instruction-set level at which a case ran, where that was not left to the CPU."""

    name: str
    set_by: str  # "cpuid", "hwcaps", "variables" or "compiler"
    features: tuple[str, ...]  # That the case could use.

    def __str__(self) -> str:
        method = _METHODS.get(self.set_by, self.set_by)
        return f"Level {self.name}, {method}, has {' '.join(self.features) or 'no vector code'}"

    def facts(self) -> dict[str, str]:
        """Return it as part of a result's environment."""
        features = " ".join(self.features)
        return {"isa": self.name, "isa_set_by": self.set_by, "isa_features": features}

    @classmethod
    def from_facts(cls, facts: Mapping[str, str]) -> Self | None:
        if not {"isa", "isa_set_by", "isa_features"} <= facts.keys():
            return None
        return cls(facts["isa"], facts["isa_set_by"], tuple(facts["isa_features"].split()))


def compiled_level(arch: str, features: Collection[str], name: str | None) -> LevelUsed | None:
    """Return the level of a built-in case that names one, if a CPU has it."""
    if name:
        with suppress(Unsupported):
            target = Target.choose(arch, features, name)
            features = (*target.level.needs, *target.extras) if target.level.vector_bytes else ()
            return LevelUsed(name, BY_COMPILER, features)
    return None


def ending(variant: str, isa: str) -> str:
    """Return what a setup adds to a case's name."""
    return (variant and f"/variant={variant}") + (isa and f"/isa={isa}")


def named_in(patterns: Sequence[str], setting: str) -> list[str]:
    """Return the values that patterns give for "variant" or for "isa", as `sum/isa=avx2` does."""
    found = (match for pattern in patterns for match in _ENDING.finditer(pattern))
    return list(dict.fromkeys(match[2] for match in found if match[1] == setting))


def level_or_word(text: str) -> str:
    """Return a level, "all" or "best" in its one spelling. Raise ValueError."""
    word = text.strip().lower()
    return word if word in (ALL_LEVELS, BEST_LEVEL) else level_name(text)


def level_names(arch: str | None, features: Collection[str]) -> list[str]:
    """Return the levels that `all` stands for on a CPU, the best first."""
    return [level.name for level in reversed(levels_of(arch, features)) if level.vector_bytes]


def levels_on(asked: Sequence[str], arch: str | None, features: Collection[str]) -> list[str]:
    """Return the levels that were asked for, on one CPU. Its best is "", and needs no setting."""
    best, *lower = level_names(arch, features) or [""]
    meanings = {ALL_LEVELS: ["", *lower], BEST_LEVEL: [""], best: [""]}
    return list(dict.fromkeys(level for name in asked for level in meanings.get(name, [name])))
