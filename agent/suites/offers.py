"""Which metrics this node can measure, and why not the others."""

import os
import sys
from dataclasses import replace
from functools import cache

from benchfleet.agent.metrics import (
    HARDWARE,
    INSTRUCTIONS,
    MEAN,
    MEMORY,
    P99,
    QEMU,
    VALGRIND,
    Metric,
)
from benchfleet.agent.metrics.processor import EVENTS
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.profilers import tools
from benchfleet.agent.workers import hardware
from benchfleet.agent.workers.channel import Refusal

Offers = dict[Metric, str | None]  # With None for one that can be measured, and else the reason.

NOT_LINUX = None if sys.platform == "linux" else "it needs Linux"


def without(node: NodeSettings, tool: str) -> str | None:
    return None if tools.find(node, tool) else tools.missing(tool)


def on_target(offers: Offers, *, is_emulated: bool, can_count: bool, has_probes: bool) -> Offers:
    """Return what a target can measure of a host's offers. It has no counters, and no tools."""
    kept = (MEAN, P99, *([MEMORY] if has_probes and not is_emulated else []))
    found = {
        replace(metric, name=metric.short_name): why
        if metric in kept
        else "it is not measured on a target"
        for metric, why in offers.items()
    }
    if is_emulated and can_count:
        del found[INSTRUCTIONS]
        found[INSTRUCTIONS.taken_from(QEMU)] = None
    return found


def of_processor(*, no_counters: str | None = None, no_valgrind: str | None) -> Offers:
    """Offer the hardware's counts, and else Valgrind's count of instructions."""
    offers: Offers = {}
    for metric, event in EVENTS.items():
        if not (reason := _not_counted(event) or no_counters):
            offers[metric.taken_from(HARDWARE)] = None
        elif metric != INSTRUCTIONS:
            offers[metric] = reason
        elif no_valgrind:
            offers[metric] = f"{reason}, and {no_valgrind}"
        else:
            offers[metric.taken_from(VALGRIND)] = None
    return offers


@cache
def _not_counted(event: tuple[int, int]) -> str | None:
    """Try a counter. A virtual machine may open one that then counts nothing."""
    try:
        counter = hardware.open_counter(list(event))
    except PermissionError:
        return "hardware counters are forbidden here (sysctl kernel.perf_event_paranoid=2)"
    except OSError:
        return "this machine has no such hardware counter"
    try:
        return None if hardware.read_counter(counter) else "the hardware counter counts nothing"
    except Refusal:
        return None  # It works, though not on this type of core. A measurement checks again.
    finally:
        os.close(counter)
