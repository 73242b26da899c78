"""Single rounds of a project's working tree against main, with no coordinator around them."""

from dataclasses import replace

from benchfleet.agent.engine.messages import CaseRequest
from benchfleet.agent.engine.rules import OneReplicate
from benchfleet.agent.measure.describe import describe
from benchfleet.agent.metrics import METRICS
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects.listing import build_and_list
from benchfleet.agent.projects.messages import Experiment
from benchfleet.agent.projects.profiling import ProfileRound, profile_round
from benchfleet.agent.projects.round import time_round
from benchfleet.orchestrator.analysis import blame
from benchfleet.orchestrator.jobs.project import ProjectRequest
from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.services.sources.checkout import Checkout


class Rounds:
    def __init__(self, repo):
        self.node, sides = NodeSettings(), Checkout(repo.folder).fork_and_head("main", None)
        here = Node.of(self.node.name, describe(self.node))
        asked = ProjectRequest(
            sources=tuple(side.source for side in sides), checkout=str(repo.folder)
        )
        recipes = (replace(asked.recipe(side.source, here), archive=side.archive) for side in sides)
        self.recipes = tuple(recipes)
        listing = build_and_list(self.node, Experiment(self.recipes)).content
        assert not listing.failure, listing.failure
        self.cases = [{case.name: case for case in side} for side in listing.sides]

    def timings(self, metric, *names):
        """One pair of each case."""
        requests = []
        for name in names:
            sides = tuple(side[name] for side in self.cases)
            (chosen,) = sides[-1].choose_metrics([metric]).values()
            assert chosen, sides[-1].why_not(metric)
            requests.append(CaseRequest(sides, chosen))
        return self.measure(*requests)

    def measure(self, *requests):
        """One replicate of each request, in their order."""
        rule = time_round(self.node, Experiment(self.recipes, OneReplicate(requests))).content
        return sorted(rule.timings, key=lambda timing: requests.index(timing.request))

    def pairs(self, metric, *names):
        """Each case's value on base and on head."""
        timings = self.timings(metric, *names)
        assert not any(timing.failure for timing in timings), [timing.failure for timing in timings]
        return [[side.readings[0].value for side in timing.replicates[0]] for timing in timings]

    def profiles(self, name, metric="time", limit=600, **more):
        sides = tuple(side[name] for side in self.cases)
        request = ProfileRound(self.recipes, sides, METRICS[metric], 0, limit, **more)
        return profile_round(self.node, request).content

    def explain(self, name, metric="time", base=1.0, change=1.0):
        """The fewest profiles, scaled to a change that is given, and not measured."""
        profiled, profiles = METRICS[metric], self.profiles(name, metric)
        measured = Explanation(
            name, profiled, "", base, base * (1 + change), change, change, change
        )
        found = blame.explain(measured, profiles)
        assert not found.problem, found.problem
        return found
