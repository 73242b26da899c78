"""Records many pairs of an unchanged project, and plays the gate's decisions on them."""

import math
from dataclasses import replace

from benchfleet.agent.measure.kernel_runner import describe
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects.messages import Listed, ProjectRound, Wanted
from benchfleet.agent.projects.round import build_and_list, time_round
from benchfleet.orchestrator.analysis.paired import pair_ratio
from benchfleet.orchestrator.gate import asking, stages, verdicts
from benchfleet.orchestrator.projects import recipes
from benchfleet.orchestrator.projects.checkout import Checkout
from benchfleet.orchestrator.records import GateTerms, NodeRecord, Request, Trial


def record(folder, pairs):
    """For each case, its seconds a pair, and its pairs' ratios in order."""
    node = NodeSettings()
    here = NodeRecord.of(node.name, describe(node))
    request = ProjectRound(
        tuple(
            replace(recipes.recipe(side.source, Request(), here), archive=side.archive)
            for side in asking.pack_sides(Checkout(folder), "main", None)
        )
    )
    wanted = [
        Wanted(sides, pairs) for sides in zip(*build_and_list(node, request).sides, strict=True)
    ]
    timings = time_round(node, replace(request, cases=tuple(wanted))).cases
    return {
        name: (it.seconds / pairs, [pair_ratio(*one) for one in it.passes])
        for name, it in timings.items()
    }


def simulate(recorded, slowdown, chance):
    """Whether the gate fails; with a slowdown, whether it names that case.

    Pairs are drawn in runs of eight, so that a burst of noise stays a burst.
    """
    terms, slowed, spent = GateTerms(), chance.choice(list(recorded)), 0.0
    trials = {name: Trial(name, Listed(name, ""), Listed(name, "")) for name in recorded}

    def measure(pairs, stage):
        nonlocal spent
        for name, count in pairs.items():
            (seconds, ratios), drawn, trial = recorded[name], [], trials[name]
            while len(drawn) < count:
                start = chance.randrange(len(ratios))
                drawn += (ratios * 2)[start : start + 8]
            shift = math.log1p(slowdown) * (name == slowed)
            more = {stage: (*getattr(trial, stage), *(it + shift for it in drawn[:count]))}
            values = (*trial.head_values, *[1.0] * count)
            more |= {"base_values": values, "head_values": values}
            trials[name] = replace(trial, seconds=trial.seconds + count * seconds, **more)
            spent += count * seconds

    while pairs := stages.screening_pairs(list(trials.values()), terms, spent):
        measure(pairs, "screening")
    pairs, alpha = stages.confirming_pairs(list(trials.values()), terms, 1, spent)
    trials |= {name: replace(trials[name], alpha=alpha) for name in pairs}
    measure(pairs, "confirming")
    found = {name: verdicts.judge_trial(trial, terms).verdict for name, trial in trials.items()}
    if slowdown:
        return found[slowed] == "regressed"
    return bool({"regressed", "unmeasured"} & {*found.values()}) or {*found.values()} == {
        "inconclusive"
    }
