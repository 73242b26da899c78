"""A run of the built-in suites."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

from benchfleet.agent.engine.messages import CaseRequest
from benchfleet.agent.engine.rules import OneReplicate, StoppingRule
from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Origin
from benchfleet.agent.machine.model import Cpu
from benchfleet.agent.measure.kernel_runner import CASE_SECONDS
from benchfleet.agent.measure.messages import RoundReport
from benchfleet.agent.metrics import ALL, ENERGY, FIRST, TIME
from benchfleet.agent.projects.messages import Experiment
from benchfleet.agent.projects.round import longest_round, time_round
from benchfleet.agent.setups import level_names
from benchfleet.agent.suites.built_in import installed_kernels, suite_case
from benchfleet.kernels import catalog
from benchfleet.kernels.case import CORE_ROLES, MAX_THREADS, BadCase, Case
from benchfleet.kernels.vector.target import ALL_LEVELS, BEST_LEVEL, LEVEL_NAMES
from benchfleet.orchestrator.analysis import caches
from benchfleet.orchestrator.analysis.precision import Tally
from benchfleet.orchestrator.fleet.request import Round
from benchfleet.orchestrator.jobs import round_results
from benchfleet.orchestrator.jobs.measuring import MeasuringRun
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.options import KernelSettings, Profile
from benchfleet.orchestrator.model.runs import ActiveJob
from benchfleet.orchestrator.model.wording import counted, joined
from benchfleet.orchestrator.store import jobs, nodes
from benchfleet.orchestrator.store.database import Transaction

_LONG_CASE = 0.36  # Seconds. A replicate that takes so long averages over more by itself,
_FEWEST_IF_LONG = 3  # so such a case needs only this many.
_QUICK_SECONDS = 48  # The quick profile's time limit, with which the command ends within a minute.
_LONGER = 1.5  # Any other's, over the time that the fewest replicates took.
# Cautious speeds, for telling which cases are long.
_PREPARED_BYTES_PER_SECOND, _OPERATIONS_PER_SECOND = 4e8, 1e10
_GPU_SPEEDUP = 100
GPU_PACKAGES = ("torch", "triton")  # A profile has more GPU cases on a node that has these.
_MOST_CASES = 50_000  # In one run. More is surely a mistake.
_REMOTE_MEMORY = [f"bandwidth/{op}/256MiB/memory=remote" for op in ("read", "copy", "latency")]


@dataclass(frozen=True, kw_only=True)
class KernelRun(KernelSettings, MeasuringRun):
    type = "kernels"

    def describe(self) -> str:
        threads = self.threads and f"threads={','.join(map(str, self.threads))}"
        profile = not self.patterns and f"{self.profile} profile"
        return joined(profile, threads, self.setups_in_words(), by=", ")

    def check(self) -> None:
        super().check()
        if self.variants:
            raise BadInput("only a project has variants, in its benchfleet.toml")
        self._check_size()
        self.cases({"performance": MAX_THREADS}, numa_nodes=1)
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
            if total * len(self.levels_on(None)) > _MOST_CASES:
                raise BadInput(f"the patterns and thread counts come to over {_MOST_CASES:,} cases")

    def next_round(self, transaction: Transaction, job: ActiveJob) -> Round | None:
        if not job.plan:
            node = nodes.get(transaction, job.node)
            hardware = tuple(node.usable_cores.items()), node.numa_nodes, len(node.gpus)
            memory = caches.memory_case(node.caches, node.usable_cores.get("performance", 1))
            extras = tuple(name for name in GPU_PACKAGES if name in node.environment)
            names = _case_names(self, *hardware, memory, extras, tuple(self.levels_on(node)))
            job = jobs.set_plan(transaction, job, {"cases": names})
            jobs.log(transaction, job.id, counted(len(names), "case"))
            self.estimate_rounds(transaction, job)
        return super().next_round(transaction, job)

    def levels_on(self, cpu: Cpu | Node | None) -> list[str]:
        """Return a CPU's levels; or, for none, every level that the request may come to.

        A level that is named is in its cases' names, even where it is the best.
        """
        lower = level_names(cpu.arch, cpu.features)[1:] if cpu else LEVEL_NAMES
        meanings = {ALL_LEVELS: ["", *lower], BEST_LEVEL: [""]}
        return [level for name in self.isa for level in meanings.get(name, [name])] or [""]

    def wanted(self, transaction: Transaction, job: ActiveJob) -> Sequence[Tally]:
        cores = nodes.get(transaction, job.node).usable_cores
        return _empty_tallies(tuple(job.plan["cases"]), tuple(cores.items()))

    def timing_round(self, transaction: Transaction, job: ActiveJob, rule: StoppingRule) -> Round:
        experiment = Experiment((installed_kernels(self.case_timeout),), rule)
        return Round(time_round, experiment, longest_round(experiment))

    def store_timings(
        self,
        transaction: Transaction,
        job: ActiveJob,
        report: RoundReport[OneReplicate],
        warning: str | None,
    ) -> None:
        measured = map(round_results.measurement_of, report.content.timings)
        described = [round_results.of_built_in(found, report.machine) for found in measured]
        round_results.store(transaction, job, report, Origin(self.project), described, warning)

    def usual_time_limit(self, for_the_fewest: float) -> float:
        is_quick = self.profile == Profile.QUICK and not self.patterns
        return _QUICK_SECONDS if is_quick else _LONGER * for_the_fewest

    def cases(
        self,
        usable_cores: Mapping[str, int],
        numa_nodes: int,
        gpus: int = 0,
        memory: str = "",
        installed: Sequence[str] = (),
        levels: Sequence[str] = ("",),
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
            for pattern, level in product(patterns, levels):
                # Without any such core, each case is skipped, with the reason.
                for role, cores in sorted((named or {"performance": 1}).items()):
                    for case in catalog.select([pattern], cores, self.threads, level or None, gpus):
                        fixed = "/core=" in pattern or case.on_device
                        cases.append(case if fixed else case.with_settings(core=role))
        except BadCase as error:
            raise BadInput(str(error)) from None
        return list(dict.fromkeys(cases))


@lru_cache(maxsize=32)  # A fleet has many nodes of few kinds.
def _case_names(
    request: KernelRun,
    cores: tuple[tuple[str, int], ...],
    numa_nodes: int,
    gpus: int,
    memory: str,
    installed: tuple[str, ...],
    levels: tuple[str, ...],
) -> list[str]:
    return list(map(str, request.cases(dict(cores), numa_nodes, gpus, memory, installed, levels)))


@lru_cache(maxsize=32)  # Every round needs them.
def _empty_tallies(names: tuple[str, ...], cores: tuple[tuple[str, int], ...]) -> list[Tally]:
    tallies = []
    for case in map(catalog.parse, names):
        tally = Tally(CaseRequest((suite_case(case),)))
        is_long = _seconds(case, dict(cores)) >= _LONG_CASE
        tallies.append(replace(tally, fewest=_FEWEST_IF_LONG) if is_long else tally)
    return tallies


def _seconds(case: Case, usable_cores: Mapping[str, int]) -> float:
    cores = usable_cores.get(case.settings.core, 1)
    threads = cores if case.settings.threads == "all" else case.settings.threads
    cost = catalog.cost(case, threads)
    arithmetic = cost.work.get("flop/s") or cost.work.get("op/s", 0)
    arithmetic //= _GPU_SPEEDUP if case.on_device else 1
    preparing = cost.memory / threads / _PREPARED_BYTES_PER_SECOND
    return CASE_SECONDS + preparing + arithmetic / _OPERATIONS_PER_SECOND
