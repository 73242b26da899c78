"""Tells the core types of an x86 chip apart, from what Linux shows in /sys."""

from collections.abc import Collection, Mapping
from itertools import pairwise

P_CORE, E_CORE, LOW_POWER_CORE = "P-core", "E-core", "LP E-core"
CLASSIC_CORE, DENSE_CORE = "Zen classic", "Zen dense"
ROLES = {E_CORE: "efficiency", DENSE_CORE: "efficiency", LOW_POWER_CORE: "low-power"}

# A classic core's top clock is 30% or more above a dense core's. Favoured cores of one type can
# spread as widely, but in steps of a few percent, so only a single wide gap parts two types.
_GAP_BETWEEN_TYPES = 1.2
_FIRST_FAMILY_WITH_DENSE_CORES = 0x19
# By family, the models that mix both types: Phoenix 2, then Strix Point and Krackan Point.
_MIXED_MODELS = {0x19: [range(0x78, 0x80)], 0x1A: [range(0x20, 0x30), range(0x60, 0x70)]}


def intel_types(
    l3_sizes: Mapping[int, int], atoms: Collection[int], low_power: Collection[int]
) -> dict[int, str]:
    """Return each logical CPU's type, given the CPUs of `cpu_atom` and of `cpu_lowpower`.

    Meteor Lake lists its low-power cores under `cpu_atom`, where only their lack of an L3 cache
    sets them apart. On Lunar Lake no E-core has an L3 cache, so all are of one type.
    """
    some_atoms_have_l3 = any(l3_sizes.get(cpu) for cpu in atoms)

    def type_of(cpu: int) -> str:
        if cpu in low_power or (cpu in atoms and some_atoms_have_l3 and not l3_sizes[cpu]):
            return LOW_POWER_CORE
        return E_CORE if cpu in atoms else P_CORE

    return {cpu: type_of(cpu) for cpu in l3_sizes}


def amd_types(
    family: int,
    model: int,
    top_clocks: Mapping[int, int],
    rankings: Mapping[int, int],
    l3_sizes: Mapping[int, int],
) -> dict[int, str]:
    """Return each logical CPU's type, or nothing if the chip shows only one type.

    Linux shows no core type for AMD in /sys, and older kernels give both types one top clock.
    The firmware's ranking and the L3 size then decide, but only on a model known to mix types,
    because on other chips they mark favoured cores and stacked cache.
    """
    if family < _FIRST_FAMILY_WITH_DENSE_CORES:
        return {}
    known_to_mix = any(model in models for models in _MIXED_MODELS.get(family, ()))
    for figures in (top_clocks, rankings, l3_sizes) if known_to_mix else (top_clocks,):
        if dense := _below_a_wide_gap(figures):
            return {cpu: DENSE_CORE if cpu in dense else CLASSIC_CORE for cpu in figures}
    return {}


def _below_a_wide_gap(figures: Mapping[int, int]) -> set[int]:
    """Return the CPUs under the widest gap between figures. A figure of 0 is unknown."""
    levels = sorted(set(figures.values()))
    if len(levels) < 2 or levels[0] == 0:
        return set()
    gap, below = max((higher / lower, lower) for lower, higher in pairwise(levels))
    if gap < _GAP_BETWEEN_TYPES:
        return set()
    return {cpu for cpu, figure in figures.items() if figure <= below}
