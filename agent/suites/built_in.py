"""`kind = "built-in"`: benchfleet's own cases, from the revision's kernels/ or the node's."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from statistics import fmean

from benchfleet.agent.boards.kernels import BoardKernels
from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.machine.energy import WATTS, PowerMeter
from benchfleet.agent.measure.card_watch import GPU_WATTS, WATCHED_SECONDS, CardWatch, card_of
from benchfleet.agent.measure.describe import describe
from benchfleet.agent.measure.kernel_runner import SAMPLES, KernelRunner, extra_seconds
from benchfleet.agent.measure.kernel_workers import WorkerSettings
from benchfleet.agent.measure.messages import Reading, Status, in_cycles
from benchfleet.agent.measure.noise import CaseSigns, megahertz_of
from benchfleet.agent.measure.placement import usable_cores
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import ENERGY, MEAN, MEMORY, P99, Metric
from benchfleet.agent.projects.config import BuiltInSuite
from benchfleet.agent.projects.messages import Recipe
from benchfleet.agent.setups import compiled_level
from benchfleet.agent.suites import offers
from benchfleet.agent.suites.offers import Offers
from benchfleet.agent.suites.prepared import Prepared, probe_for
from benchfleet.agent.suites.runner import Runner
from benchfleet.kernels import catalog
from benchfleet.kernels.case import Case

_INSTALLED = BuiltInSuite(kind="built-in", name="built-in", cases=[], threads="all")
_SAMPLES_IN_A_TURN = 2  # For a revision's kernels, which take turns with another's.


def installed_kernels(case_timeout: float) -> Recipe:
    """Return the variant that every node has. It is the only one that runs no project's code."""
    return Recipe("", "the built-in suites", None, None, 0, {}, (_INSTALLED,), case_timeout)


def suite_case(case: Case, suite: str = _INSTALLED.name) -> SuiteCase:
    return SuiteCase(
        str(case),
        suite,
        process=str(WorkerSettings.of(case)),
        extra_seconds=extra_seconds(case),
        on_gpu=case.on_device,
    )


class BuiltIn(Runner[BuiltInSuite]):
    turns, by_least = 10, False  # A kernel is straight code, with nothing in it to stall.
    can_profile = False
    # Of the prepared case:
    _case: Case
    _first_cpu: int
    _times: list[float]
    _cycles: list[float]
    _meter: PowerMeter | None

    @property
    def _is_installed(self) -> bool:
        return self.tree.recipe.snapshot is None

    @property
    def _is_alone(self) -> bool:
        """Whether it runs the node's kernels, with no other side to take turns with."""
        return self._is_installed and not self.is_compared

    @cached_property
    def _kernels(self) -> KernelRunner:
        """The runner of the revision's own kernels, or else of those that the node has."""
        node = self.tree.node
        is_nodes = self._is_installed or not (self.tree.folder / "kernels/entry.py").exists()
        if self.board and not is_nodes:
            raise Refused(Status.SKIPPED, "a target runs only the kernels that its host has")
        if is_nodes:
            return (
                BoardKernels(node, self.board)
                if self.board
                else KernelRunner(node, self.tree.machine)
            )
        node = replace(node, source=str(self.tree.folder))
        try:
            return KernelRunner(node, describe(node))
        except BenchfleetError as error:
            raise Refused(Status.FAILED, str(error)) from None

    @property
    def _has_begun(self) -> bool:
        return "_kernels" in vars(self)

    @property
    def log(self) -> str:
        return "".join(worker.log for worker in self._kernels.workers) if self._has_begun else ""

    def _chosen(self) -> list[Case]:
        machine = self.tree.machine
        return catalog.select(self.suite.cases, usable_cores(machine), gpus=len(machine.gpus))

    def cases(self) -> list[SuiteCase]:
        """Its kernels are compiled for a level, so one runner has the cases of them all."""
        cases = [
            case if case.on_device or case.settings.isa else case.with_settings(isa=level or None)
            for level in self.tree.recipe.levels
            for case in self._chosen()
        ]
        level_of = partial(
            compiled_level, self.tree.machine.cpu.arch, self.tree.machine.cpu.features
        )
        return [
            replace(suite_case(case, self.suite.name), level=level_of(case.settings.isa))
            for case in dict.fromkeys(cases)
        ]

    def offers(self) -> Offers:
        cases = self._chosen()
        # A counter misses the threads that were started before it.
        single = all(case.settings.threads == 1 for case in cases)
        counts = offers.of_processor(
            no_counters=None if single else "the suite has cases with several threads",
            no_valgrind="Valgrind cannot run the built-in kernels",
        )
        watched = all(card_of(case, self.tree.machine.adapters) for case in cases)
        no_energy = None if watched else "the suite has cases that do not run on one NVIDIA card"
        return {MEAN: None, P99: None, MEMORY: offers.NOT_LINUX, ENERGY: no_energy, **counts}

    def begin_replicate(self, cases: Sequence[SuiteCase], seed: int, metric: Metric) -> None:
        self.close()

    def end_replicate(self) -> None:
        self.close()

    def stop_at(self, deadline: float) -> None:
        super().stop_at(deadline)
        if self._has_begun:
            self._kernels.deadline = deadline

    def prepare(self, case: SuiteCase, metric: Metric) -> None:
        self._case, self._times, self._meter = catalog.parse(case.name), [], None
        self._kernels.deadline, self._cycles = self._deadline, []
        self._first_cpu = self._kernels.prepare(self._case, self.timeout).cpus[0]
        self.observed = self._kernels.observe(self._case)

    def turns_for(self, metric: Metric) -> int:
        return 1 if self._is_alone else super().turns_for(metric)

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        if metric.is_first:
            self._times += (times := self._time_a_turn())
            return times
        if metric == ENERGY:
            return self._joules()
        worker = self._kernels.workers[-1]
        worker.ask("use_probe", self.timeout, **probe_for(metric))
        return Prepared(worker, self.timeout, {"singly": False}).samples(metric)

    def hertz(self) -> float | None:
        """On this machine, the worker itself reads the clock between its samples."""
        return self.board.hertz(self._first_cpu) if self.board else None

    def _time_a_turn(self) -> list[float]:
        self._meter = self._meter or PowerMeter()
        kernels = self._kernels
        count = SAMPLES if self._is_alone else _SAMPLES_IN_A_TURN
        is_here = not (self._case.on_device or self.board)
        times = kernels.sample(count, with_clock=is_here and not self.is_compared)
        for seconds, clocks in zip(times, pairwise(kernels.clocks), strict=False):
            self._cycles += in_cycles([seconds], *clocks)
        self.observed = replace(self.observed, cycles=min(self._cycles, default=None))
        if is_here and (watts := self._meter.watts()):
            counters = {**self.observed.counters, WATTS: watts}
            self.observed = replace(self.observed, counters=counters)
        if self._is_alone and (card := card_of(self._case, self.tree.machine.adapters)):
            times, joules = self._under_watch(card)
            energy = [Reading(ENERGY, [[joules]])] if joules else []
            self.observed = replace(self.observed, readings=energy)
        return times

    def _joules(self) -> list[float]:
        self._kernels.sample()  # It finds the size of a batch.
        card = card_of(self._case, self.tree.machine.adapters)
        if not (joules := card and self._under_watch(card)[1]):
            raise Refused(Status.SKIPPED, "its card does not report its power")
        return [joules]

    def _under_watch(self, card: str) -> tuple[list[float], float | None]:
        """Return samples for as long as a card's sensors need to settle, and a call's joules."""
        kernels, times, spans = self._kernels, list[float](), list[float]()
        end = time.monotonic() + WATCHED_SECONDS
        with CardWatch(card, [process.pid for process in kernels.workers[-1].family()]) as watch:
            while time.monotonic() < end:
                times += (samples := kernels.sample())
                # The card's power covers the gaps between batches too.
                spans += (sample + kernels.set_up_seconds for sample in samples)
        state, observed = watch.state(), self.observed
        self.observed = replace(
            observed,
            counters={**observed.counters, **state.counters},
            reason="; ".join(filter(None, (observed.reason, state.note))) or None,
            disturbance=state.disturbance,
        )
        watts = state.counters.get(GPU_WATTS)
        return times, watts and watts * fmean(spans)

    def release(self) -> None:
        self._kernels.release(self.timeout)
        # Another type of core has another clock, which would look like a fall.
        is_usual_core = self._case.settings.core == "performance" and not self.board
        clock = megahertz_of(self._first_cpu) if is_usual_core else None
        self.signs.append(CaseSigns(self._times, clock))

    def close(self) -> str:
        return self._kernels.retire() if self._has_begun else ""
