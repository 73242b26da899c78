"""Records many pairs of an unchanged project, and plays the gate's decisions on them."""

import math
from dataclasses import replace

from benchfleet.agent.measure.kernel_runner import describe
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects.messages import CaseRequest, ProjectRound, SuiteCase
from benchfleet.agent.projects.round import build_and_list, time_round
from benchfleet.orchestrator.analysis import pass_rules
from benchfleet.orchestrator.analysis.paired import pair_ratio
from benchfleet.orchestrator.analysis.stages import Planner
from benchfleet.orchestrator.analysis.trials import judge_trial
from benchfleet.orchestrator.jobs.project import ProjectRequest
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.verdicts import GateSettings, Trial
from benchfleet.orchestrator.services.sources.checkout import Checkout


def record(folder, pairs):
    """Return each case's seconds a pair, and its pairs' ratios in order."""
    node, sides = NodeSettings(), Checkout(folder).fork_and_head("main", None)
    here = Node.of(node.name, describe(node))
    asked = ProjectRequest(sources=tuple(side.source for side in sides))
    recipes = tuple(
        replace(asked.recipe(side.source, here), archive=side.archive) for side in sides
    )
    listing = build_and_list(node, ProjectRound(recipes)).content
    cases = tuple(CaseRequest(both, passes=pairs) for both in zip(*listing.sides, strict=True))
    recorded = {}
    for timing in time_round(node, ProjectRound(recipes, cases)).content:
        ratios = [pair_ratio(base.readings[0], head.readings[0]) for base, head in timing.passes]
        recorded[timing.request.case.name] = timing.seconds / pairs, ratios
    return recorded


def simulate(recorded, slowdown, chance):
    """Return whether the gate fails; with a slowdown, whether it names that case.

    Pairs are drawn in runs of eight, so that a burst of noise stays a burst.
    """
    settings, slowed, spent = GateSettings(), chance.choice(list(recorded)), 0.0
    trials = {name: Trial(name, SuiteCase(name, ""), SuiteCase(name, "")) for name in recorded}

    def measure(pairs, stage):
        nonlocal spent
        for (name, _), count in pairs.items():
            (seconds, ratios), drawn, trial = recorded[name], [], trials[name]
            while len(drawn) < count:
                start = chance.randrange(len(ratios))
                drawn += (ratios * 2)[start : start + 8]
            shift = math.log1p(slowdown) if name == slowed else 0
            more = {stage: (*getattr(trial, stage), *(ratio + shift for ratio in drawn[:count]))}
            values = (*trial.head_values, *[1.0] * count)
            more |= {"base_values": values, "head_values": values}
            trials[name] = replace(trial, seconds=trial.seconds + count * seconds, **more)
            spent += count * seconds

    while pairs := Planner(settings, spent).screening_pairs(list(trials.values())):
        measure(pairs, "screening")
    pairs, alpha = Planner(settings, spent).confirming_pairs(list(trials.values()))
    trials |= {name: replace(trials[name], alpha=alpha) for name, _ in pairs}
    measure(pairs, "confirming")
    if slowdown:
        return judge_trial(trials[slowed], settings).verdict == "regressed"
    cases = (judge_trial(trial, settings) for trial in trials.values())
    found = {case.verdict for case in pass_rules.apply(cases, settings)}
    return bool({"regressed", "unmeasured"} & found) or found == {"inconclusive"}
