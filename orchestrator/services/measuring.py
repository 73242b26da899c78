"""The user's side of a run or a gate: it packs the sources, places the order and sees it through.

It reaches the lab only through operations that a server offers too.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from benchfleet.agent.errors import BadInput
from benchfleet.agent.machine.probe import host_name
from benchfleet.orchestrator.model.checks import CheckReport
from benchfleet.orchestrator.model.options import (
    CheckOptions,
    CheckSettings,
    GateOptions,
    Place,
    RankOptions,
    RankQuery,
    Revisions,
    RunOptions,
)
from benchfleet.orchestrator.model.orders import (
    Attended,
    NewCheck,
    NewGate,
    NewRanking,
    NewRun,
    Order,
    Retry,
)
from benchfleet.orchestrator.model.rankings import Ranking
from benchfleet.orchestrator.model.runs import Run, Tell, Watch, new_holder
from benchfleet.orchestrator.model.verdicts import Comparison
from benchfleet.orchestrator.services import Service, following, specifications
from benchfleet.orchestrator.services.sources.project_file import means_project

if TYPE_CHECKING:
    from benchfleet.orchestrator.services.sources.checkout import Checkout, Packed


class Measuring(Service):
    def run(
        self,
        options: RunOptions,
        folder: Path | None,
        revisions: Revisions,
        place: Place,
        watch: Watch | None,
    ) -> list[Run]:
        """Measure the project in a folder, or the built-in suites: one run for each revision.

        Without `watch`, the runs are only queued on the fleet.
        """
        return [
            self.carry_out(order, place, watch) if watch else self._queue(order, place)
            for order in self._orders(options, folder, revisions)
        ]

    def _orders(
        self, options: RunOptions, folder: Path | None, revisions: Revisions
    ) -> Iterator[NewRun]:
        is_named = revisions.revision is not None or revisions.branch
        if is_named and not folder:
            raise BadInput("a revision and a branch are for a project, not for the built-in suites")
        if not (folder and (is_named or means_project(folder, options.patterns))):
            yield NewRun(**vars(options))
            return
        options.refuse_built_in_settings()
        if revisions.revision == "":  # As from a shell variable that is not set.
            raise BadInput("--revision is empty: name a commit, or leave it out")
        checkout = _checkout(folder)
        for commit in checkout.commits(revisions.revision) if revisions.revision else [None]:
            (source,) = checkout.upload(self._lab, [checkout.on_branch(commit, revisions.branch)])
            yield NewRun(**vars(options), **vars(checkout.origin()), source=source)

    def gate(
        self,
        folder: Path,
        ends: tuple[str, str | None],
        options: GateOptions,
        place: Place,
        watch: Watch,
        tell: Tell,
    ) -> Comparison:
        """Measure head, or the working tree, against its merge base with base."""
        checkout = _checkout(folder)
        old, new = sides = checkout.fork_and_head(*ends)
        if old.source.revision == new.source.revision and not new.source.dirty:
            tell(f"Head has no commit that {ends[0]} lacks, so both sides are the same revision.")
        order = self.order_gate(checkout, sides, options)
        found = self._lab.gates.judge(self.carry_out(order, place, watch).id)
        if found.reproduce and place.target:  # A stored gate knows only the target's name.
            there = shlex.join(["--target", place.target])
            found = replace(found, reproduce=found.reproduce.replace("--local", there, 1))
        return self._lab.profiling.of_regressions(order, found, place, watch, tell)

    def rank(
        self,
        options: RankOptions,
        folder: Path | None,
        revision: str | None,
        place: Place,
        watch: Watch,
    ) -> Ranking:
        """Rank cases of the project in a folder, or built-in ones."""
        order = NewRanking(**vars(options))
        if revision is not None and not folder:
            raise BadInput("a revision is for a project, not for the built-in suites")
        if folder and (revision is not None or means_project(folder, [options.competitors or ""])):
            checkout = _checkout(folder)
            commit = None if revision is None else checkout.repository.commit(revision)
            (source,) = checkout.upload(self._lab, [checkout.pack(commit)])
            order = replace(order, **vars(checkout.origin()), source=source)
        return self._lab.rankings.of_run(self.carry_out(order, place, watch).id, RankQuery())

    def check(
        self, options: CheckOptions, specification: Path | None, place: Place, watch: Watch
    ) -> CheckReport:
        run = self.carry_out(self.order_check(options, specification), place, watch)
        return self._lab.checks.of_run(run.id)

    def order_check(self, options: CheckSettings, specification: Path | None) -> NewCheck:
        order = NewCheck(**vars(options))
        return (
            replace(order, specification=specifications.read(specification))
            if specification
            else order
        )

    def order_gate(
        self, checkout: "Checkout", sides: Sequence["Packed"], options: GateOptions
    ) -> NewGate:
        """Store both sides' snapshots, and return the order for a gate of them."""
        base, head = checkout.upload(self._lab, sides)
        return NewGate(**vars(options), **vars(checkout.origin()), base=base, head=head)

    def retry(self, run: int, watch: Watch | None) -> Run:
        """Repeat a run on the nodes that did not finish, or else on all. With `watch`, wait."""
        old = self._lab.runs.get(run)
        if old.local and (elsewhere := [job.node for job in old.jobs if job.node != host_name()]):
            raise BadInput(
                f"run {run} was local to {elsewhere[0]}: retry it there, "
                "or repeat its command if it had a --target"
            )
        order, place = Retry(run), Place(old.local)
        return self.carry_out(order, place, watch) if watch else self._queue(order, place)

    def carry_out(self, order: Order, place: Place, watch: Watch) -> Run:
        """Return the ended run: on the fleet if there is one. An interruption cancels it."""
        if place.is_here or not self._lab.runs.on_fleet():
            return self._lab.runs.run_here(order, place, watch)
        if place.node:
            raise BadInput(
                f"--node names this machine: add --local, or choose with --on node={place.node}"
            )
        holder = None
        if isinstance(order, Attended):
            order = replace(order, holder=(holder := new_holder()))
        return following.see_through(self._lab, self._lab.runs.submit(order).id, watch, holder)

    def _queue(self, order: Order, place: Place) -> Run:
        if place.is_here:
            raise BadInput("--no-wait needs a fleet: a local run ends with this command")
        if place.node:
            raise BadInput(
                f"--node names this machine: on a fleet, choose with --on node={place.node}"
            )
        return self._lab.runs.submit(order)


def _checkout(folder: Path) -> "Checkout":
    from benchfleet.orchestrator.services.sources.checkout import (
        Checkout,  # Only a project needs it.
    )

    return Checkout(folder)
