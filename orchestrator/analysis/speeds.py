"""Turns results of one case into speeds that can be set against each other."""

from collections.abc import Mapping
from functools import lru_cache

from benchfleet.kernels import catalog
from benchfleet.kernels.case import BadCase
from benchfleet.orchestrator.records import Latest


def comparable_speeds(results: Mapping[str, Latest]) -> dict[str, float]:
    """Return a speed for each result of one case, all on one scale on which higher is faster.

    The scale is the rate if every result has one, and otherwise the value. Values cannot be
    compared where the machines did different amounts of work, so there a result without a rate
    gets no speed.
    """
    rates = {name: result.rate for name, result in results.items() if result.rate}
    if len(rates) == len(results):
        return rates
    case = next(iter(results.values())).case
    thread_counts = {result.threads for result in results.values()}
    same_threads = len(thread_counts) == 1 and None not in thread_counts
    if not same_threads and work_depends_on_machine(case.name):
        return rates
    power = 1 if case.better == "higher" else -1
    return {name: result.value**power for name, result in results.items()}


@lru_cache(maxsize=4096)
def work_depends_on_machine(name: str) -> bool:
    """Return whether a call of this case does more work on a machine with more cores."""
    if "/threads=all" not in name:
        return False
    try:
        case = catalog.parse(name)
        return catalog.cost(case, 1).work != catalog.cost(case, 2).work
    except BadCase:
        return False
