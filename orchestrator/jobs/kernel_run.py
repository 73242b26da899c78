"""A run of the built-in suites."""

import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Origin
from benchfleet.agent.measure.kernel_runner import CASE_SECONDS, longest_round
from benchfleet.agent.measure.messages import KernelRound, Measurement, RoundReport, Status
from benchfleet.agent.measure.round import run_round
from benchfleet.agent.metrics import ALL, ENERGY, FIRST, TIME
from benchfleet.kernels import catalog
from benchfleet.kernels.case import CORE_ROLES, MAX_THREADS, BadCase, Case, Settings
from benchfleet.orchestrator.analysis import caches, intervals
from benchfleet.orchestrator.fleet.request import Request, Round
from benchfleet.orchestrator.jobs import measuring
from benchfleet.orchestrator.model.options import KernelSettings, Profile
from benchfleet.orchestrator.model.runs import ActiveJob
from benchfleet.orchestrator.model.wording import joined
from benchfleet.orchestrator.store import jobs, nodes, results, series
from benchfleet.orchestrator.store.database import Transaction

_LONG_PASSES, _LONG_CASE = 3, 0.36  # One of so many seconds averages over more by itself.
_MOST_PASSES = 30  # For a case that stays imprecise. More would not narrow its interval.
# The usual time limit: seconds for the quick profile, or so many times the planned rounds' time.
_QUICK_SECONDS, _LONGER = 48, 1.5
_ROUND_SECONDS = 15  # So that more urgent work soon gets its turn.
# Cautious speeds, for sizing rounds only.
_PREPARED_BYTES_PER_SECOND, _OPERATIONS_PER_SECOND = 4e8, 1e10
_GPU_SPEEDUP = 100
GPU_PACKAGES = ("torch", "triton")  # A profile has more GPU cases on a node that has these.
_MOST_CASES = 50_000  # In one run. More is surely a mistake.
_REMOTE_MEMORY = [f"bandwidth/{op}/256MiB/memory=remote" for op in ("read", "copy", "latency")]


@dataclass(frozen=True, kw_only=True)
class KernelRun(KernelSettings, Request):
    type = "kernels"

    def describe(self) -> str:
        threads = self.threads and f"threads={','.join(map(str, self.threads))}"
        profile = not self.patterns and f"{self.profile} profile"
        return joined(profile, threads, self.isa and f"isa={self.isa}", by=", ")

    def check(self) -> None:
        super().check()
        self._check_size()
        self.cases({"performance": MAX_THREADS}, numa_nodes=1)
        if not (0 < self.precision < math.inf and 0 <= (self.time_limit or 0) < math.inf):
            raise BadInput("the precision must be above 0, and the time limit must not be negative")
        if others := set(self.metrics) - {TIME.name, ENERGY.name, ALL, FIRST}:
            raise BadInput(
                f"the built-in suites measure only time and a GPU's energy, not {', '.join(others)}"
            )

    def _check_size(self) -> None:
        """Count the cases before they are all made, which for millions would take gigabytes."""
        total = 0
        singly: list[tuple[str, ...]] = [(pattern,) for pattern in self.patterns]
        for patterns in singly or [()]:
            part = replace(self, patterns=patterns, threads=self.threads[:1])
            total += len(part.cases({"performance": 1}, numa_nodes=1)) * max(len(self.threads), 1)
            if total > _MOST_CASES:
                raise BadInput(f"the patterns and thread counts come to over {_MOST_CASES:,} cases")

    def next_round(self, transaction: Transaction, job: ActiveJob) -> Round:
        if not job.plan:
            node = nodes.get(transaction, job.node)
            hardware = tuple(sorted(node.usable_cores.items())), node.numa_nodes, len(node.gpus)
            memory = caches.memory_case(node.caches, node.usable_cores.get("performance", 1))
            extras = tuple(name for name in GPU_PACKAGES if name in node.environment)
            job = jobs.set_plan(transaction, job, plan(self, job.run, *hardware, memory, extras))
        cases = measuring.due_cases(transaction, job, self.project)
        request = KernelRound(tuple(cases), self.case_timeout)
        return Round(run_round, request, longest_round(request))

    def store_round(
        self,
        transaction: Transaction,
        job: ActiveJob,
        report: RoundReport[Any],
        warning: str | None,
    ) -> None:
        measured = list(map(described, report.content))
        measuring.store(transaction, job, report, Origin(self.project), measured, warning)
        if job.round + 1 == len(job.plan["rounds"]):
            self._extend(transaction, job, report.seconds)

    def _extend(self, transaction: Transaction, job: ActiveJob, last_round: float) -> None:
        """Add a round for the cases that are not precise yet, if there is time for one more."""
        spent = jobs.seconds_spent(transaction, job.id, first=0) + last_round
        is_quick = self.profile == Profile.QUICK and not self.patterns
        usual = job.plan.get("time_limit", _QUICK_SECONDS if is_quick else _LONGER * spent)
        limit = usual if self.time_limit is None else self.time_limit
        if spent + last_round > limit:
            return
        stored = results.find(transaction, run=job.run, nodes=[job.node])
        imprecise = {
            result.case
            for result in stored
            if result.status == Status.OK
            and (intervals.margin(result.round_values) or 0) > math.log1p(self.precision)
        }
        renamed = series.new_names(transaction, self.project)
        passes = Counter(index for indexes in job.plan["rounds"] for index in indexes)
        due = [
            index
            for index, name in enumerate(job.plan["cases"])
            if renamed.get(name, name) in imprecise and passes[index] < _MOST_PASSES
        ]
        if due:
            due.sort(key=passes.__getitem__)
            cores = nodes.get(transaction, job.node).usable_cores
            seconds = {
                index: _seconds(catalog.parse(job.plan["cases"][index]), cores) for index in due
            }
            chosen = _cut_into_rounds(due, seconds)[0]
            random.Random(f"{job.run} {job.round}").shuffle(chosen)
            longer = {"rounds": [*job.plan["rounds"], chosen], "time_limit": limit}
            jobs.set_plan(transaction, job, {**job.plan, **longer})

    def cases(
        self,
        usable_cores: Mapping[str, int],
        numa_nodes: int,
        gpus: int = 0,
        memory: str = "",
        installed: Sequence[str] = (),
    ) -> list[Case]:
        """Return a machine's cases. A hybrid CPU gets each on each core type that has a name.

        A profile gains the case `memory`, since its own sizes may not pass this machine's caches.
        """
        patterns = list(self.patterns or catalog.profile_patterns(self.profile, gpus, installed))
        if not self.patterns and self.threads:
            patterns = [pattern.partition("/threads=")[0] for pattern in patterns]
        if not self.patterns and self.profile == Profile.FULL and numa_nodes > 1:
            patterns += _REMOTE_MEMORY
        if memory and not (self.patterns or self.threads):
            patterns.append(memory)
        named = {role: cores for role, cores in usable_cores.items() if role in CORE_ROLES}
        cases: list[Case] = []
        try:
            if self.isa:
                Settings().with_text("isa", self.isa)
            for pattern in patterns:
                # Without any such core, each case is skipped, with the reason.
                for role, cores in sorted((named or {"performance": 1}).items()):
                    for case in catalog.select([pattern], cores, self.threads, self.isa, gpus):
                        fixed = "/core=" in pattern or case.on_device
                        cases.append(case if fixed else case.with_settings(core=role))
        except BadCase as error:
            raise BadInput(str(error)) from None
        return list(dict.fromkeys(cases))


def described(measurement: Measurement) -> measuring.Described:
    case = catalog.parse(measurement.case)
    return measurement, case.suite, case.params


@lru_cache(maxsize=32)  # A fleet has many nodes of few kinds.
def plan(
    request: KernelRun,
    seed: int,
    cores: tuple[tuple[str, int], ...],
    numa_nodes: int,
    gpus: int,
    memory: str = "",
    installed: tuple[str, ...] = (),
) -> dict[str, Any]:
    """Return the cases, and the rounds as indexes into them. Each pass has an order of its own."""
    usable = dict(cores)
    cases = request.cases(usable, numa_nodes, gpus, memory, installed)
    seconds = {index: _seconds(case, usable) for index, case in enumerate(cases)}
    shuffler, rounds = random.Random(seed), list[list[int]]()
    short = [index for index, own in seconds.items() if own < _LONG_CASE]
    for done in range(measuring.PASSES):
        due = range(len(cases)) if done < _LONG_PASSES else short
        rounds += _cut_into_rounds(shuffler.sample(due, len(due)), seconds)
    return {"cases": list(map(str, cases)), "rounds": rounds}


def _cut_into_rounds(indexes: Sequence[int], seconds: Mapping[int, float]) -> list[list[int]]:
    rounds, current = list[list[int]](), list[int]()
    for index in indexes:
        taken = sum(seconds[member] for member in (*current, index))
        if not current or taken > _ROUND_SECONDS or len(current) == measuring.ROUND_CASES:
            rounds.append(current := [])
        current.append(index)
    return rounds


def _seconds(case: Case, usable_cores: Mapping[str, int]) -> float:
    cores = usable_cores.get(case.settings.core, 1)
    threads = cores if case.settings.threads == "all" else case.settings.threads
    cost = catalog.cost(case, threads)
    arithmetic = cost.work.get("flop/s") or cost.work.get("op/s", 0)
    arithmetic //= _GPU_SPEEDUP if case.on_device else 1
    preparing = cost.memory / threads / _PREPARED_BYTES_PER_SECOND
    return CASE_SECONDS + preparing + arithmetic / _OPERATIONS_PER_SECOND
