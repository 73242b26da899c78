"""From a request to nodes, and from a node's share of it to rounds."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from benchfleet.agent.errors import BadInput
from benchfleet.agent.measure.bench import CASE_SECONDS
from benchfleet.kernels import catalog
from benchfleet.kernels.case import CORE_ROLES, MAX_THREADS, BadCase, Case, Settings
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.records import Mode, NodeRecord, Plan, Profile, Request

PASSES = 5  # Each case is timed in this many processes.
_LONG_PASSES, _LONG_CASE = 3, 0.36  # One of so many seconds averages over more by itself.
_ROUND_SECONDS, _ROUND_CASES = 15, 60
# Cautious speeds, for sizing rounds only.
_PREPARED_BYTES_PER_SECOND, _OPERATIONS_PER_SECOND = 4e8, 1e10


def check(request: Request) -> None:
    """Refuse a request that no node could carry out."""
    for text in (request.selector, *(request.gate.on if request.gate else ())):
        selector.parse(text)
    if not (request.sources or request.repository):
        cases_of(request, {"performance": MAX_THREADS}, numa_nodes=1)
    elif request.threads or request.isa:
        raise BadInput("--threads and --isa are for the built-in suites (see: --built-in)")
    if not (request.case_timeout > 0 and request.offline_wait >= 0):
        raise BadInput("the timeout must be above 0, and the wait must not be negative")


def targets(request: Request, nodes: Sequence[NodeRecord]) -> list[NodeRecord]:
    """The nodes that get a job. Those that are offline get one too, and are waited for."""
    serving = [node for node in nodes if node.mode != Mode.RETIRED]
    if not serving:
        raise BadInput("the fleet has no nodes: join one with `benchfleet agent`")
    if request.gate:
        return _one_for_each(request, request.gate.on or ("",), serving)
    return _all_matching(request, serving)


def _one_for_each(
    request: Request, selectors: Sequence[str], nodes: Sequence[NodeRecord]
) -> list[NodeRecord]:
    """Of those that are online, the first in the order given."""
    chosen: dict[str, NodeRecord] = {}
    for text in selectors:
        matching = _all_matching(replace(request, selector=text), nodes)
        node = min(matching, key=lambda it: (not it.online, it.name in chosen))
        chosen[node.name] = node
    return list(chosen.values())


def _all_matching(request: Request, nodes: Sequence[NodeRecord]) -> list[NodeRecord]:
    matching = selector.choose(request.selector, nodes)
    if request.sources or request.repository:
        names = ", ".join(node.name for node in matching[:10])
        if not (matching := [node for node in matching if node.allow_projects]):
            raise BadInput(f"no matching agent was started with --allow-projects: {names}")
    if request.only_nodes:
        matching = [node for node in matching if node.name in request.only_nodes]
    chosen = [node for node in matching if node.mode == Mode.ACTIVE]
    if not chosen:
        names = ", ".join(request.only_nodes or [node.name for node in matching])
        raise BadInput(
            f"every matching node is drained or retired: {names} (see: benchfleet nodes)"
        )
    if not request.one_per_cpu:
        return chosen
    # The same node each time, so that its history goes on; another only if that one is offline.
    preferred = sorted(chosen, key=lambda node: (not node.online, node.name), reverse=True)
    return sorted({node.cpu: node for node in preferred}.values(), key=lambda node: node.name)


def cases_of(
    request: Request, usable_cores: Mapping[str, int], numa_nodes: int, gpus: int = 0
) -> list[Case]:
    """A hybrid CPU gets each case on each core type, unless a pattern names one.

    Low-power cores get no cases, since no `core=` setting names them.
    """
    measured = {role: cores for role, cores in usable_cores.items() if role in CORE_ROLES}
    if usable_cores and not measured:  # Each case is then skipped, with the reason.
        measured = {"performance": 1}
    patterns = list(request.patterns or catalog.profile_patterns(request.profile, gpus))
    if not request.patterns and request.threads:
        patterns = [pattern.partition("/threads=")[0] for pattern in patterns]
    if not request.patterns and request.profile == Profile.FULL and numa_nodes > 1:
        patterns += [f"bandwidth/{op}/256MiB/memory=remote" for op in ("read", "copy", "latency")]
    cases: list[Case] = []
    try:
        if request.isa:
            Settings().with_text("isa", request.isa)
        for pattern in patterns:
            for role, cores in sorted(measured.items()):
                chosen = catalog.select([pattern], cores, request.threads, request.isa, gpus)
                cases += (
                    it if "/core=" in pattern or it.on_device else it.with_settings(core=role)
                    for it in chosen
                )
    except BadCase as error:
        raise BadInput(str(error)) from None
    return list(dict.fromkeys(cases))


def plan(
    request: Request, seed: int, usable_cores: Mapping[str, int], numa_nodes: int, gpus: int = 0
) -> Plan:
    return _plan(request, seed, tuple(sorted(usable_cores.items())), numa_nodes, gpus)


@lru_cache(maxsize=32)  # A fleet has many nodes of few kinds.
def _plan(
    request: Request, seed: int, cores: tuple[tuple[str, int], ...], numa_nodes: int, gpus: int
) -> Plan:
    """A pass has each case once, in an order of its own, and is cut into rounds."""
    usable = dict(cores)
    cases = cases_of(request, usable, numa_nodes, gpus)
    seconds = [_seconds(case, usable.get(case.settings.core, 1)) for case in cases]
    shuffler, rounds = random.Random(seed), []
    for done in range(PASSES):
        due = [at for at, it in enumerate(seconds) if done < _LONG_PASSES or it < _LONG_CASE]
        current: list[int] = []
        for index in shuffler.sample(due, len(due)):
            taken = sum(seconds[one] for one in (*current, index))
            if current and (taken > _ROUND_SECONDS or len(current) == _ROUND_CASES):
                rounds.append(tuple(current))
                current = []
            current.append(index)
        rounds += [tuple(current)] if current else []
    return Plan(tuple(map(str, cases)), tuple(rounds))


def _seconds(case: Case, cores: int) -> float:
    threads = cores if case.settings.threads == "all" else case.settings.threads
    cost = catalog.cost(case, threads)
    arithmetic = cost.work.get("flop/s") or cost.work.get("op/s", 0)
    preparing = cost.memory / threads / _PREPARED_BYTES_PER_SECOND
    return CASE_SECONDS + preparing + arithmetic / _OPERATIONS_PER_SECOND
