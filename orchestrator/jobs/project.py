"""What the jobs on a user's project share: the first round builds and lists, and the rest time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.engine.rules import StoppingRule
from benchfleet.agent.measure.messages import RoundReport
from benchfleet.agent.projects import config
from benchfleet.agent.projects.listing import build_and_list
from benchfleet.agent.projects.messages import Experiment, Listing, Recipe
from benchfleet.agent.projects.round import longest_round, time_round
from benchfleet.agent.setups import named_in
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.fleet.request import Request, Round
from benchfleet.orchestrator.jobs import recipes
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.options import Unmatched, unmatched
from benchfleet.orchestrator.model.runs import ActiveJob, Source, Submission
from benchfleet.orchestrator.model.wording import joined
from benchfleet.orchestrator.store import jobs, nodes, snapshots
from benchfleet.orchestrator.store.database import Transaction

AnyReport = RoundReport[Any]  # A listing in the first round, and the stopping rule in the others.


@dataclass(frozen=True, kw_only=True)
class ProjectRequest(Request):
    sources: tuple[Source, ...]  # Head is the last.
    checkout: str = ""  # The folder that they came from.
    web_address: str | None = None  # Of its repository.
    build_label: str = ""  # A node reuses only those builds that it made under the same label.

    def describe(self) -> str:
        titles = " against ".join(source.title for source in reversed(self.sources))
        return joined(f"{self.project} at {titles}", self.setups_in_words(), by=", ")

    def check(self) -> None:
        super().check()
        recipes.check_levels(self)
        recipes.check_variants(self, self.sources)

    def targets(self, nodes: Sequence[Node]) -> list[Node]:
        return selector.targets(self, nodes, for_project=True)

    def counters(self) -> list[str]:
        suites = (suite for source in self.sources for suite in config.parse(source.config).suite)
        return sorted({name for suite in suites for name in suite.counters})

    def submission(self) -> Submission:
        return replace(super().submission(), sources=self.sources)

    def recipe(self, source: Source, node: Node, others: Sequence[Node] = ()) -> Recipe:
        """Return what a revision's benchfleet.toml comes to on one of a run's nodes."""
        found = config.parse(source.config)
        build = recipes.build_on(found.build, node, source)
        suites = tuple(suite for suite in self.suites(source) if selector.fits(suite.on, node))
        what = (found.project, source.title, source.snapshot, build, found.build_timeout, found.env)
        how = (suites, self.case_timeout, self.checkout, tuple(found.install), source.tag)
        return Recipe(
            *what,
            *how,
            build_label=self.build_label,
            commit=source.revision,
            variants=recipes.variants_of(self, self.sources, source, node),
            levels=recipes.levels_of(self, node, others),
        )

    def asked_for(self, listing: Listing, node: Node) -> list[list[SuiteCase]]:
        """Return each side's cases, in the variants and at the levels that were asked for."""
        return [
            [case for case in side if recipes.was_asked_for(case, self, self.sources, node)]
            for side in listing.sides
        ]

    def suites(self, source: Source) -> list[config.Suite]:
        """Return the suites that the patterns may match. Listing one can take as long as a run."""
        suites = config.parse(source.config).suite
        if not self.patterns or self.names_no_suite():  # Any case may be the one that was meant.
            return list(suites)
        return [suite for suite in suites if any(map(partial(_may_match, suite), self.patterns))]

    def names_no_suite(self) -> bool:
        """Return whether a pattern is sure to match no case, on whatever node."""
        suites = [suite for source in self.sources for suite in config.parse(source.config).suite]
        fits = (any(_may_match(suite, pattern) for suite in suites) for pattern in self.patterns)
        return not all(fits)

    def listing_round(self, transaction: Transaction, job: ActiveJob) -> Round:
        experiment = Experiment(self.recipes(transaction, job, built=False))
        return Round(build_and_list, experiment, longest_round(experiment))

    def timing_round(self, transaction: Transaction, job: ActiveJob, rule: StoppingRule) -> Round:
        experiment = Experiment(self.recipes(transaction, job, built=True), rule)
        return Round(time_round, experiment, longest_round(experiment))

    def recipes(
        self, transaction: Transaction, job: ActiveJob, *, built: bool
    ) -> tuple[Recipe, ...]:
        node = nodes.get(transaction, job.node)
        names_levels = self.isa or named_in(self.patterns, "isa")
        others = nodes.of_run(transaction, job.run) if names_levels else []
        found = tuple(self.recipe(source, node, others) for source in self.sources)
        if built and not job.losses:  # A lost round may have found its build gone.
            return found
        return tuple(
            replace(recipe, archive=snapshots.get(transaction, source.snapshot))
            for recipe, source in zip(found, self.sources, strict=True)
        )

    def store_listing(
        self, transaction: Transaction, job: ActiveJob, report: AnyReport
    ) -> ActiveJob | None:
        """Note which patterns the first round found cases for. If the build failed, return None."""
        listing: Listing = report.content
        if listing.failure:
            jobs.fail(transaction, job.id, listing.failure)
            return None
        cases = [case for side in listing.sides for case in side]
        # At a level that cannot be set, no case is listed for a pattern to match.
        unset = next((case.reason for case in cases if case.unmeasured), None)
        lacking = {} if unset else unmatched(self.patterns, [case.name for case in cases])
        matched = sorted({*self.patterns} - {*lacking})
        found = {"matched": matched, "unmatched": lacking, "unset": unset}
        return jobs.set_plan(transaction, job, found)

    def unmatched_patterns(self, transaction: Transaction, run: int) -> Unmatched:
        """Return the patterns that took in no case on any node."""
        plans = jobs.plans(transaction, run)
        matched = {pattern for plan in plans for pattern in plan.get("matched", ())}
        suggested = (pair for plan in plans for pair in plan.get("unmatched", {}).items())
        meant = {pattern: suggestion for pattern, suggestion in suggested if suggestion}
        return {pattern: meant.get(pattern) for pattern in self.patterns if pattern not in matched}


def _may_match(suite: config.Suite, pattern: str) -> bool:
    prefix, start = re.split(r"[*?\[]", pattern)[0], f"{suite.name}/"
    return suite.kind == "built-in" or start.startswith(prefix) or prefix.startswith(start)
