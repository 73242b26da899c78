"""Ranks functions by the cost that each added, from pairs of profiles.

docs/explaining.md has the method.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean, median, stdev

from benchfleet.agent.metrics import TIME
from benchfleet.agent.profilers.stacks import (
    INSTRUCTIONS,
    SAMPLES,
    USUAL_SECONDS,
    Frame,
    Profile,
    Stack,
)
from benchfleet.agent.projects.attribution import Edit
from benchfleet.agent.projects.attribution import Function as Key
from benchfleet.agent.projects.profiling import MIN_PAIRS, Profiles
from benchfleet.orchestrator.model.explanations import Explanation, Function, Stacks
from benchfleet.orchestrator.model.student import t_quantile
from benchfleet.orchestrator.model.wording import joined

_FALSE_BLAME = 0.025  # Over all of a case's functions.
_NOTABLE = 0.005  # The share of a call from which a function could be blamed.
_NEGLIGIBLE = 1e-5  # Of a call. A smaller difference is rounding, or one loop's start.
_LEAST_PART = 0.15  # Of the whole change. A function that added less does not explain it.
# One or two pairs cannot show how far profiles vary. So they are taken to vary widely:
_ASSUMED_SWING = 0.35  # by this part of a function's time against the others' time,
_ASSUMED_ERRORS = 3  # and by so many standard errors of its count of samples,
_INDEPENDENT_SAMPLES = 30  # of which so many count in a second. On a busy machine they bunch up.
_LEAST_PART_IN_FEW_PAIRS = 0.5  # They blame at most one function.
_MOST_FUNCTIONS, _MOST_STACKS, _DEEPEST, _LONGEST_NAME = 200, 2000, 100, 200  # That are kept.
_ESTIMATED = "the times are estimated from counts of instructions, since perf is not usable here"
_WITHOUT_LINES = "build with -g to see lines, and the functions that were inlined"

Costs = dict[Stack, float]  # In one call, in the metric's unit.


def explain(measured: Explanation, profiles: Profiles) -> Explanation:
    """Add the functions and the stacks to what was measured of a case without a profiler."""
    pairs = profiles.pairs
    if problem := profiles.failure or _unusable(pairs):
        return replace(measured, problem=problem)
    first, paired = pairs[0][-1], len(pairs[0]) > 1
    in_seconds = measured.metric.unit == "s"
    if not paired:
        if first.weighs == SAMPLES:  # No gate has counted anything that it could be scaled to.
            measured, in_seconds = replace(measured, metric=TIME), True
        levels = [(pair[0].call_seconds or 0) if in_seconds else pair[0].total for pair in pairs]
        measured = replace(measured, head=median(levels))
    costs = [_costs(pair, measured) for pair in pairs]
    functions = _functions(costs, measured, profiles)
    note = _ESTIMATED if in_seconds and first.weighs == INSTRUCTIONS else measured.note
    if first.weighs == SAMPLES and not in_seconds:
        note = f"the profile is of time, and is scaled to the {measured.metric.short_name}"
    owners = (_owner(stack) for stack in first.stacks)
    if any(frame.own and not frame.line and frame[:2] == _key(functions[0]) for frame in owners):
        note = joined(note, _WITHOUT_LINES)
    found = replace(measured, functions=functions[:_MOST_FUNCTIONS], stacks=_stacks(costs))
    return replace(found, profiler=first.profiler, pairs=len(pairs), note=note)


def _key(function: Function) -> Key:
    return function.name, function.file


def _unusable(pairs: Sequence[Sequence[Profile]]) -> str | None:
    every = [profile for pair in pairs for profile in pair]
    if len({profile.weighs for profile in every}) > 1:
        return "the two sides could not be profiled in the same way"
    # With no samples, a side has no shares. With no allocations, it simply has none.
    empty = any if every[0].weighs == SAMPLES else all
    if empty(not profile.stacks for profile in every):
        return f"{every[0].profiler} saw nothing of its timed calls"
    return None


def _costs(pair: Sequence[Profile], measured: Explanation) -> list[Costs]:
    """Return each side's cost for each stack. Shares are scaled by the paired measurement."""
    levels = [measured.head or 0]
    if measured.base is not None:
        levels = [measured.base, measured.base * (1 + (measured.change or 0))]
    if pair[0].weighs == SAMPLES:
        scales = [level / profile.total for level, profile in zip(levels, pair, strict=True)]
    elif measured.metric.unit == "s":  # An instruction is taken to last as long on both sides.
        scales = [levels[0] / max(pair[0].total, 1)] * len(pair)
    else:
        scales = [1.0] * len(pair)
    return [
        {stack: weight * scale for stack, weight in profile.stacks.items()}
        for profile, scale in zip(pair, scales, strict=True)
    ]


def _owner(stack: Stack) -> Frame:
    """Return the frame that a stack's cost goes to: the project's innermost, or else its last."""
    return next((frame for frame in reversed(stack) if frame.own), stack[-1])


def _by_function(costs: Costs) -> dict[Key, float]:
    summed = defaultdict[Key, float](float)
    for stack, cost in costs.items():
        frame = _owner(stack)
        summed[frame.name, frame.file] += cost
    return summed


def _functions(
    costs: Sequence[Sequence[Costs]], measured: Explanation, profiles: Profiles
) -> list[Function]:
    pairs = [list(map(_by_function, pair)) for pair in costs]
    keys = dict.fromkeys(key for pair in pairs for side in pair for key in side)
    grown = defaultdict[Key, Costs](lambda: defaultdict(float))
    for pair in costs:
        for sign, side in zip((1, -1), reversed(pair), strict=False):
            for stack, cost in side.items():
                grown[_owner(stack)[:2]][stack] += sign * cost
    functions = []
    for key in keys:
        head = fmean(pair[-1].get(key, 0) for pair in pairs)
        functions.append(_described(Function(*key, None, head), grown[key], profiles.edits))
    if measured.base is None:
        return sorted(functions, key=lambda function: -function.head)
    sampled, few_pairs = profiles.pairs[0][0].weighs == SAMPLES, len(pairs) < MIN_PAIRS
    whole = sum(function.head for function in functions)
    notable = sum(function.head > _NOTABLE * whole for function in functions)
    change, low = measured.change or 0, measured.low or 0
    scale_error = (change - low) / (1 + change) if sampled else 0
    least_part = _LEAST_PART_IN_FEW_PAIRS if sampled and few_pairs else _LEAST_PART
    least = least_part * (measured.base * change if sampled else _growth(measured))
    for index, (key, function) in enumerate(zip(keys, functions, strict=True)):
        added = [head.get(key, 0) - base.get(key, 0) for base, head in pairs]
        centre, margin = fmean(added), 0.0
        centre = centre if abs(centre) > _NEGLIGIBLE * whole else 0
        if sampled:
            if few_pairs:
                of_shares = max(_assumed_margin(key, pair, measured) for pair in pairs)
            else:
                of_shares = _measured_margin(added, _FALSE_BLAME / max(1, notable))
            margin = math.hypot(of_shares, function.head * scale_error)
            function = replace(function, low=centre - margin, high=centre + margin)
        base = fmean(pair[0].get(key, 0) for pair in pairs)
        blamed = low > 0 and (min(added) if few_pairs else centre) > max(margin, least, 0)
        functions[index] = replace(function, base=base, added=centre, blamed=blamed and centre > 0)
    return sorted(functions, key=lambda function: (-(function.added or 0), -function.head))


def _measured_margin(added: Sequence[float], error: float) -> float:
    quantile = t_quantile(len(added) - 1, 1 - error)
    return quantile * stdev(added) / math.sqrt(len(added))


def _assumed_margin(key: Key, sides: Sequence[Mapping[Key, float]], measured: Explanation) -> float:
    """Return how far one pair may be off in what a function added."""
    margins = []
    for costs in sides:
        level = sum(costs.values())
        # A profile lasts for at least one call.
        seconds = max(level, USUAL_SECONDS) if measured.metric.name == TIME.name else USUAL_SECONDS
        samples = _INDEPENDENT_SAMPLES * seconds
        # A function that no sample met may yet have had one, and so may the rest of the call.
        share = (costs.get(key, 0) / level * samples + 1) / (samples + 2) if level else 0
        variance = share * (1 - share)
        of_sampling = _ASSUMED_ERRORS * math.sqrt(variance / samples)
        margins.append(level * math.hypot(_ASSUMED_SWING * variance, of_sampling))
    return math.hypot(*margins)


def _growth(measured: Explanation) -> float:
    return max(0, (measured.head or 0) - (measured.base or 0))


def _described(function: Function, grown: Costs, edits: Mapping[Key, Edit]) -> Function:
    """Add the line of a function whose cost has grown most, and what the change did to it."""
    edit, lines = edits.get(_key(function)), defaultdict[int, float](float)
    for stack, cost in grown.items():
        if line := _owner(stack).line:
            lines[line] += cost
    worst = max(lines, key=lines.__getitem__, default=None)
    if not edit:
        return replace(function, line=worst)
    line = worst or (edit.lines[0] if edit.lines else edit.first_line)
    caller = None if edit.changed else _changed_caller(max(grown, key=grown.__getitem__), edits)
    return replace(function, line=line, changed=edit.changed, changed_caller=caller)


def _changed_caller(stack: Stack, edits: Mapping[Key, Edit]) -> str | None:
    known = ((frame, edits.get(frame[:2])) for frame in reversed(stack))
    return next((frame.name for frame, edit in known if edit and edit.changed), None)


def _stacks(costs: Sequence[Sequence[Costs]]) -> Stacks:
    """Average the pairs. The lightest stacks are summed into one, which bounds the size."""
    rows = defaultdict[tuple[Key, ...], list[float]](lambda: [0.0, 0.0])
    for pair in costs:
        for side, side_costs in enumerate(pair, start=2 - len(pair)):
            for stack, cost in side_costs.items():
                kept = stack if len(stack) <= _DEEPEST else (*stack[: _DEEPEST - 1], stack[-1])
                key = tuple((frame.name[:_LONGEST_NAME], frame.file) for frame in kept)
                rows[key][side] += cost / len(costs)
    heaviest = sorted(rows.items(), key=lambda row: -max(row[1]))
    if rest := [sides for _, sides in heaviest[_MOST_STACKS:]]:
        heaviest[_MOST_STACKS:] = [((("(others)", None),), list(map(sum, zip(*rest, strict=True))))]
    frames: dict[Key, int] = {}
    numbered = [
        ([frames.setdefault(frame, len(frames)) for frame in stack], base, head)
        for stack, (base, head) in heaviest
    ]
    return Stacks(list(frames), numbered)
