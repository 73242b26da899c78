"""Compares stored results: of two nodes, revisions or runs, or of one run with its history."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from benchfleet.agent.errors import BadInput, NothingToCompare
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import ALL
from benchfleet.agent.names import is_hash, short_revision
from benchfleet.orchestrator.analysis import outcome, pass_rules, speeds, unpaired
from benchfleet.orchestrator.analysis.baselines import RECENT
from benchfleet.orchestrator.analysis.causes import describe, differences
from benchfleet.orchestrator.analysis.grouping import grouped
from benchfleet.orchestrator.analysis.unpaired import Side
from benchfleet.orchestrator.model.options import (
    DEFAULT_THRESHOLD,
    Compared,
    CompareOptions,
    JudgeOptions,
    advice_on,
    unmatched,
)
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.runs import Run
from benchfleet.orchestrator.model.sides import Choices, Period
from benchfleet.orchestrator.model.speeds import Speeds
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Comparison, GateSettings, Verdict
from benchfleet.orchestrator.model.wording import name_some
from benchfleet.orchestrator.services import (
    Service,
    before_and_after,
    choosing_sides,
    latest,
    reproduce,
)
from benchfleet.orchestrator.services.before_and_after import Sides
from benchfleet.orchestrator.services.previous_run import place_of, previous_results
from benchfleet.orchestrator.store import history, nodes, results, runs, series
from benchfleet.orchestrator.store.database import Transaction
from benchfleet.orchestrator.store.sides import full_revisions


class Comparisons(Service):
    def compare(self, what: str, names: tuple[str, str], options: CompareOptions) -> Comparison:
        """Compare two of a kind that `Compared` lists. Only nodes are compared across CPUs."""
        across = what == Compared.NODES
        with self._database.reading() as transaction:
            sides = _sides(transaction, what, names, options)
            both = sides.old, sides.new
            old, new = both
            before, after = ({result.series for result in side} for side in both)
            compared = before | after if across else before & after
            pasts = history.recent(transaction, sorted(compared), RECENT)
            notes = _differences(transaction, old, new, across=across)
            notes += sides.notes
            unknown = results.unmatched_patterns(transaction, options.patterns)
        if not unpaired.share_a_case(old, new, across_cpus=across):
            raise _nothing_in_common(what, names, old, new)
        # At the usual threshold, each metric has its own.
        given = None if options.threshold == DEFAULT_THRESHOLD else options.threshold
        threshold = _threshold(given, options.metrics)
        cases = unpaired.compare_sides(old, new, pasts, threshold, across_cpus=across)
        if across:
            cases, of_clock = latest.with_clocks(cases, old, new)
            notes += of_clock
        for name, found in zip(names, (str(side[0].revision) for side in both), strict=True):
            if what == "revisions" and found != name and not is_hash(found):
                notes.insert(0, f'name: "{name}" is taken for the revision "{found}"')
        lacking = unmatched(options.patterns, [*(case.case for case in cases), *sides.passed_over])
        left_out = dict.fromkeys(lacking, "no case on either side matches this pattern")
        for pattern in filter(unknown.get, left_out):
            left_out[pattern] += f" {advice_on({pattern: unknown[pattern]}, 'results')}"
        left_out |= sides.left_out
        whole = outcome.conclude(list(map(pass_rules.require_direction, cases)))
        whole = replace(whole, problem=None) if across else whole  # Machines cannot fail a gate.
        periods = list(map(Period.of, _titles(what, names), both))
        return replace(
            whole, differences=notes, left_out=left_out, of_machines=across, periods=periods
        )

    def first_comparable(self) -> str | None:
        with self._database.reading() as transaction:
            return choosing_sides.first_comparable(transaction)

    def choices(
        self, what: str, project: str | None = None, old: str | None = None, new: str | None = None
    ) -> Choices | None:
        """Return the "revisions" or "runs" to choose from, given what has been chosen so far."""
        with self._database.reading() as transaction:
            return choosing_sides.choices(transaction, what, project, old, new)

    def as_speeds(self, cases: Sequence[CaseVerdict]) -> Speeds:
        return speeds.of_verdicts(cases)

    def with_history(self, run: Run, options: JudgeOptions) -> Comparison:
        """Judge each result of a run against what came before it in its series."""
        if not_done := outcome.unfinished(run):
            raise NothingToCompare(str(not_done))
        patterns, threshold = options.patterns, _threshold(options.threshold, options.metrics)
        with self._database.reading() as transaction:
            lacking = results.unmatched_patterns(transaction, patterns, run.id)
            if not (found := results.find(transaction, patterns, [ALL], run=run.id)):
                if not patterns:
                    raise NothingToCompare(f"run {run.id} measured no case")
                advice = advice_on(lacking, f"results --run {run.id}")
                raise BadInput(f"run {run.id} measured no case that matches {advice}")
            sides = list(grouped(found, lambda result: result.series).values())
            pasts = history.read_with_earlier_minima(
                transaction, [side[0].series for side in sides]
            )
            judged = unpaired.judge_run(sides, pasts, threshold)
            cases, skipped = [], {}
            before = previous_results(transaction, run, sides, pasts, patterns)
            for (*_, last), case in zip(sides, judged, strict=True):
                previous = before.pop(place_of(last), None)
                if case.verdict != Verdict.NEW:
                    cases.append(_unless_newly_skipped(case, last, previous))
                elif last.status == Status.SKIPPED and any(
                    map(last.metric.is_named, options.metrics)
                ):
                    cases.append(replace(case, verdict=Verdict.UNMEASURED, reason=last.reason))
                elif last.status == Status.SKIPPED:
                    skipped[f"{last.title} on {last.node}"] = f"skipped: {last.reason}"
                else:
                    cases.append(_without_history(transaction, last, case))
            cases += [_lost(result) for result in before.values() if result.status == Status.OK]
        cases = outcome.of_metrics(cases, options.metrics)
        cases = pass_rules.apply(cases, GateSettings(allow=options.allow))
        is_within_noise = partial(unpaired.is_within_noise, threshold=threshold)
        comparison = outcome.conclude(
            cases, run, lacking, strict=options.strict, is_within_noise=is_within_noise
        )
        return replace(
            comparison,
            left_out=skipped,
            reproduce=reproduce.of_run(run, found, comparison),
            periods=[Period.of(f"run {run.id}", found)],
        )


def _without_history(transaction: Transaction, result: Result, new: CaseVerdict) -> CaseVerdict:
    """Return `new`, unless the result's node has measured the case in an unlike series."""
    for other in series.alike(transaction, result.series):
        if other.node == result.node and other.series != result.series:
            reason = unpaired.why_unlike(other, result)
            return replace(new, verdict=Verdict.UNMEASURED, reason=reason)
    return new


def _threshold(given: float | None, metrics: Sequence[str]) -> unpaired.Threshold:
    return GateSettings().with_threshold(given, metrics).threshold_of


def _sides(
    transaction: Transaction, what: str, names: tuple[str, str], options: CompareOptions
) -> Sides:
    if (project := options.project) and project not in runs.visible_projects(transaction):
        raise NothingToCompare(f'there is no project "{project}"')
    if what == Compared.DATES:
        return before_and_after.at_dates(transaction, names, options)
    if what == Compared.ENVIRONMENTS:
        return before_and_after.in_environments(transaction, names, options)
    if what == Compared.NODES:
        if options.selector:
            raise BadInput("--on has no effect where the two nodes are named")
        metrics = options.metrics or [ALL]
        old, new = latest.of_pair(transaction, names, options.patterns, metrics, project)
        return Sides(old, new)
    if what == Compared.REVISIONS:
        project = _project_of_revisions(transaction, names, options, project)
    old, new = (_side(transaction, what, name, options, project) for name in names)
    return Sides(old, new)


def _titles(what: str, names: Sequence[str]) -> list[str]:
    return [f"{what[:-1]} {short_revision(name)}" for name in names]


def _nothing_in_common(what: str, names: Sequence[str], old: Side, new: Side) -> NothingToCompare:
    problem = f"{what} {' and '.join(map(short_revision, names))} have no case in common"
    projects = [sorted({result.project for result in side}) for side in (old, new)]
    machines = [sorted({result.node for result in side}) for side in (old, new)]
    if set(projects[0]).isdisjoint(projects[1]):
        first, second = map(name_some, projects)
        return NothingToCompare(f"{problem}: one has the project {first}, and the other {second}")
    if what != "nodes" and set(machines[0]).isdisjoint(machines[1]):
        first, second = map(name_some, machines)
        where = f"one is from {first}, and the other from {second}"
        return NothingToCompare(f"{problem}: {where}; to compare machines, use `compare nodes`")
    return NothingToCompare(problem if what == "nodes" else f"{problem} on one node")


def _project_of_revisions(
    transaction: Transaction, names: Sequence[str], options: CompareOptions, project: str | None
) -> str:
    """Return the one project that has both revisions. "v1.0" is other code in each project."""
    first, second = (full_revisions(transaction, name, project) for name in names)
    if not (shared := sorted(first.keys() & second.keys())):
        raise NothingToCompare(
            f'the revision "{names[0]}" is of the project {name_some(list(first))}, '
            f'and "{names[1]}" of {name_some(list(second))}'
        )
    if shared[1:] and options.patterns:
        matching = (series.find(transaction, options.patterns, project=name) for name in shared)
        shared = [found[0].project for found in matching if found] or shared[:1]
    if shared[1:]:
        raise BadInput(f"these revisions are in the projects {name_some(shared)}: give --project")
    return shared[0]


def _side(
    transaction: Transaction, what: str, name: str, options: CompareOptions, project: str | None
) -> list[Result]:
    metrics, on = options.metrics or [ALL], latest.matching_nodes(transaction, options.selector)
    find = partial(results.find, transaction, options.patterns, metrics, project=project)
    if what == "revisions":
        (revision,) = full_revisions(transaction, name, project).values()
        found = find(nodes=on, revision=revision)
        clean = {result.series for result in found if result.in_history}
        found = [result for result in found if result.in_history or result.series not in clean]
    elif (number := choosing_sides.run_number(name)) is not None:
        found = unpaired.of_newest_revisions(find(nodes=on, run=runs.get(transaction, number).id))
    else:
        raise BadInput(f'"{name}" is not a run\'s number (see: benchfleet runs list)')
    if not found:
        which = "results that match" if options.patterns or options.metrics else "results"
        within = f" in {project}" if project else ""
        where = f" on {', '.join(on)}" if on else ""
        unknown = results.unmatched_patterns(transaction, options.patterns)
        advice = f" {advice_on(unknown, 'results')}" if unknown else ""
        raise NothingToCompare(f"{what[:-1]} {name} has no {which}{within}{where}{advice}")
    return found


def _lost(previous: Result) -> CaseVerdict:
    """Results do not show whether a benchmark was deleted, filtered out or cut off by a crash."""
    why = f"run {previous.run} measured it, and this run did not: if it was deleted, give --allow"
    return pass_rules.not_measured_on_head(unpaired.verdict_on(previous, Verdict.REMOVED), why)


def _unless_newly_skipped(case: CaseVerdict, last: Result, previous: Result | None) -> CaseVerdict:
    was_skipped = previous and previous.status == Status.SKIPPED
    if last.status == Status.SKIPPED and not was_skipped:
        return pass_rules.not_measured_on_head(case, f"skipped: {last.reason}")
    return case


def _differences(transaction: Transaction, old: Side, new: Side, *, across: bool) -> list[str]:
    features = nodes.cpu_features(transaction)
    lines = latest.pair_differences(old, new) if across else []
    before, after = (
        grouped(side, lambda result: "" if across else result.node) for side in (old, new)
    )
    for node in sorted(before.keys() & after.keys(), key=str):
        first, second, where = before[node][-1], after[node][-1], node and f" on {node}"
        if first.cpu != second.cpu:
            names = (result.cpu_name or "unknown" for result in (first, second))
            lines.append(f"cpu{where}: {' → '.join(names)}")
        if (gpus := _gpus(before[node])) != _gpus(after[node]):
            lines.append(f"gpu{where}: {gpus} → {_gpus(after[node])}")
        had, has = features[first.cpu], features[second.cpu]
        if had != has:
            signed = [f"+{name}" for name in has - had] + [f"−{name}" for name in had - has]
            lines.append(f"features{where}: {' '.join(sorted(signed))}")
        facts = [nodes.environment(transaction, result.environment) for result in (first, second)]
        if any(facts) and not all(facts):
            lines.append(f"environment{where}: it is on record for only one side")
        elif changed := differences(*facts):
            lines.append(f"environment{where}: {describe(changed)}")
    return lines


def _gpus(side: Side) -> str:
    names = {result.device for result in side if result.device}
    return ", ".join(sorted(names)) or "none"
