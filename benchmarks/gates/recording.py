"""Records many replicates of harmless changes, with the real engine."""

import pickle
import random
from dataclasses import dataclass, field, replace

from benchfleet.agent.engine.messages import Batch
from benchfleet.agent.measure.describe import describe
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects.listing import build_and_list
from benchfleet.agent.projects.messages import Experiment
from benchfleet.agent.projects.round import time_round
from benchfleet.orchestrator.analysis.pairing import open_trials
from benchfleet.orchestrator.analysis.stopping import UntilDecided
from benchfleet.orchestrator.jobs.project import ProjectRequest
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.options import Selection
from benchfleet.orchestrator.model.verdicts import GateSettings
from benchfleet.orchestrator.services.sources.checkout import Checkout
from gates.neighbours import neighbours
from gates.projects import TenCases


@dataclass
class Recording:
    """A stopping rule that keeps all it sees. Its waves run alone and in lanes by turns."""

    listings: tuple  # Of base and of head.
    replicates: int  # That it is to have of each case, on average.
    lanes: int = 1
    batches: list = field(default_factory=list)  # Each has the timings of two replicates, by case.
    _wave: list = field(default_factory=list)
    seconds = 3600

    def new_trials(self):
        trials = open_trials(self.listings, Selection(), shard=(1, 1))
        return {trial.key: replace(trial, tests=len(trials)) for trial in trials}

    @property
    def cases(self):
        """A gate's first requests, as new objects, with the means that it may ask for later."""
        requests = UntilDecided(self.new_trials(), GateSettings()).cases
        return [replace(request, means=2 * request.case.watch_mean) for request in requests]

    def next_wave(self, lanes, elapsed):
        # A batch may leave cases out, and a replay needs each one both alone and in a lane.
        seen = [(name, timing.shared) for batch in self.batches for name, timing in batch.items()]
        is_complete = len(set(seen)) == len(self.cases) * min(lanes, 2)
        if is_complete and 2 * len(seen) >= self.replicates * len(self.cases):
            return []
        shared = lanes > 1 and len(self.batches) % (lanes + 1) > 0
        orders = (random.sample(self.cases, len(self.cases)) for _ in range(lanes if shared else 1))
        self.lanes, self._wave = lanes, [Batch(requests, 2, shared) for requests in orders]
        return self._wave

    def record(self, timings):
        if failure := next((timing.failure for timing in timings if timing.failure), None):
            raise RuntimeError(f"a case failed: {failure.reason}\n{failure.output}")
        by_request = {id(timing.request): timing for timing in timings}
        for batch in self._wave:
            timed = filter(None, (by_request.get(id(request)) for request in batch.requests))
            self.batches.append({timing.request.case.name: timing for timing in timed})


def path_of(folder, language, machine):
    return folder / f"recording-{language}-{machine}.pickle"


def record(folder, log, options):
    """Make the recordings that the folder lacks: for each language, idle and busy."""
    for language in options.languages:
        for number, machine in enumerate(("idle", "busy")):
            if not (path := path_of(folder, language, machine)).exists():
                project, node = TenCases(folder, language), NodeSettings()
                project.edit_harmlessly(number)
                recipes = _recipes(project.folder, node)
                listing = build_and_list(node, Experiment(recipes)).content
                assert not listing.failure, listing.failure
                experiment = Experiment(recipes, Recording(listing.sides, options.count))
                with neighbours(machine == "busy"):
                    path.write_bytes(pickle.dumps(time_round(node, experiment).content))


def _recipes(repository, node):
    sides = Checkout(repository).fork_and_head("main", None)
    asked = ProjectRequest(sources=tuple(side.source for side in sides), checkout=str(repository))
    here = Node.of(node.name, describe(node))
    return tuple(replace(asked.recipe(side.source, here), archive=side.archive) for side in sides)
