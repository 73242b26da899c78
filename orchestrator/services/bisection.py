"""`benchfleet bisect`: runs the search for culprits here and now, with a gate for each step."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from benchfleet.agent.errors import BadInput, BenchfleetError, NothingToCompare
from benchfleet.agent.metrics import ALL, FIRST, METRICS, TIME
from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.analysis import culprits
from benchfleet.orchestrator.analysis.outcome import unfinished
from benchfleet.orchestrator.analysis.step_verdicts import (
    answer_of,
    in_clearest_setups,
    verdicts_named,
)
from benchfleet.orchestrator.model.options import BisectOptions, GateOptions, Place
from benchfleet.orchestrator.model.runs import RunState, Tell, Watch
from benchfleet.orchestrator.model.verdicts import (
    CaseVerdict,
    Commit,
    Comparison,
    Culprit,
    Verdict,
)
from benchfleet.orchestrator.services import Lab, Service
from benchfleet.orchestrator.services.commit_graph import CommitGraph
from benchfleet.orchestrator.services.gate_settings import settings_of
from benchfleet.orchestrator.services.sources.checkout import Checkout
from benchfleet.orchestrator.services.sources.git import Repository

_MOST = 100  # No gate takes a larger threshold than this factor.


class Bisection(Service):
    def find(
        self, folder: Path, asked: BisectOptions, place: Place, watch: Watch, tell: Tell
    ) -> Culprit:
        if asked.alert is not None:
            asked = self._with_alert(asked, asked.alert, place, tell)
        if not (asked.case and asked.good and asked.bad):
            raise BadInput("give CASE --good REV --bad REV, or --alert ID")
        if ALL in asked.metrics:
            raise BadInput("a bisection follows one metric: name it with --metric")
        checkout = Checkout(folder)
        repository, graph = checkout.repository, CommitGraph(checkout.repository)
        ends = repository.commit(asked.good), repository.commit(asked.bad)
        good, bad = map(short_revision, ends)
        if ends[0] == ends[1] or not graph.is_ancestor(*ends):
            raise BadInput(f"--good ({good}) must be an ancestor of --bad ({bad})")
        gates = _StepGates(self._lab, checkout, ends, asked, place, watch, tell)
        whole = culprits.check_for_improvement(ends, gates.compare_ends(), gates.measure)
        _require_change(whole)
        tell(f"The ends differ by {whole.change:+.1%}.")
        found = culprits.find_culprits(graph, ends, whole, gates.measure)
        if not found.steps:
            raise NothingToCompare(
                f"no commit makes a clear step: the change came bit by bit, within {good}..{bad}"
            )
        return _largest_culprit(repository, found, whole)

    def _with_alert(
        self, asked: BisectOptions, number: int, place: Place, tell: Tell
    ) -> BisectOptions:
        """Take from an alert's worst change whatever the user has not given."""
        if not (alert := self._lab.alerts.show(number)).can_be_bisected:
            hint = f"see: benchfleet alerts show {number}"
            raise BadInput(f"alert {number} does not lie between two revisions ({hint})")
        worst, on_fleet = alert.changes[0], self._lab.runs.on_fleet()
        if place.local or not on_fleet:
            tell(f"Alert {number} is worst on {worst.node}. This measures the machine at hand.")
        return replace(
            asked,
            case=asked.case or worst.changed_case,
            metric=asked.metric or worst.metric.name,
            good=asked.good or worst.good,
            bad=asked.bad or worst.bad,
            selector=asked.selector or (f"node={worst.node}" if on_fleet else ""),
        )


class _StepGates:
    """Gates one case, commit against commit. The first gate settles the node and the case."""

    def __init__(
        self,
        lab: Lab,
        checkout: Checkout,
        ends: tuple[str, str],
        asked: BisectOptions,
        place: Place,
        watch: Watch,
        tell: Tell,
    ) -> None:
        self._lab, self._checkout, self._ends = lab, checkout, ends
        self._place, self._watch, self._tell = place, watch, tell
        self._pack = lru_cache(maxsize=2)(checkout.pack)  # Most steps share one side.
        usual = settings_of(self._pack(ends[1]).source, GateOptions(budget=asked.budget))
        self._options = GateOptions(
            patterns=asked.patterns,
            metrics=asked.metrics or (FIRST,),
            on=asked.on,
            isa=asked.isa,
            variants=asked.variants,
            budget=usual.budget,
            case_timeout=asked.case_timeout,
        )
        metric = METRICS.get(self._options.metrics[0], TIME)
        usual_threshold = usual.threshold_of(self._case, metric)
        self._threshold = usual_threshold if asked.threshold is None else asked.threshold

    @property
    def _case(self) -> str:
        return self._options.patterns[0]

    def compare_ends(self) -> CaseVerdict:
        """Return the verdict on --bad against --good, which may be that nothing was measured."""
        if isinstance(gate := self._gate(*self._ends, None), str):
            raise BenchfleetError(f"the ends cannot be compared: {gate}")
        if gate.error and not gate.cases:
            raise gate.error
        named = verdicts_named(self._case, gate.cases)
        cases = named or gate.cases
        if self._options.isa or self._options.variants:
            named, cases = [], in_clearest_setups(gate.cases, self._case)
        measured = [case for case in cases if case.change is not None]
        if len(measured) > 1:
            example = cases[0].case
            raise BadInput(f"{self._case} matches {len(cases)} cases: name one, such as {example}")
        found = (measured or cases)[0]
        name = self._case if named else found.case
        self._options = replace(
            self._options, patterns=(name,), only_nodes=(found.node,), isa=(), variants=()
        )
        return found

    def measure(self, base: str, head: str, threshold: float | None) -> CaseVerdict | str:
        try:
            self._pack(base), self._pack(head)
        except BadInput as error:  # Such as a benchfleet.toml that is not valid.
            gate: Comparison | str = str(error)
        else:
            gate = self._gate(base, head, threshold)
        if isinstance(gate, str):
            answer: CaseVerdict | str = gate
        else:
            answer = answer_of(self._case, verdicts_named(self._case, gate.cases))
        if isinstance(answer, str):
            answer = answer.partition("\n")[0]
            self._tell(f"That is stepped over: {answer}")
        else:
            self._tell(f"It differs by about {answer.change:+z.1%}.")
        return answer

    def _gate(self, base: str, head: str, threshold: float | None) -> Comparison | str:
        """Return the verdicts of one gate, or why its run failed."""
        sides = self._pack(base), self._pack(head)
        self._tell(f"Measuring {short_revision(head)} against {short_revision(base)}.")
        options = replace(self._options, threshold=min(threshold or self._threshold, _MOST))
        step = self._lab.measuring.order_gate(self._checkout, sides, options)
        run = self._lab.measuring.carry_out(replace(step, kind="bisect"), self._place, self._watch)
        if run.state == RunState.FAILED:
            return str(run.reason)
        if cancelled := unfinished(run):
            raise cancelled
        return self._lab.gates.judge(run.id)


def _require_change(found: CaseVerdict) -> None:
    if found.verdict == Verdict.BROKEN:
        details = f"{found.reason}\n{found.output}".strip()
        raise BenchfleetError(f"the case is broken at --bad: {details}")
    if found.verdict not in (Verdict.REGRESSED, Verdict.IMPROVED):
        seen = found.reason or found.verdict if found.change is None else culprits.in_words(found)
        raise NothingToCompare(f"the ends do not clearly differ ({seen}): there is nothing to find")


def _largest_culprit(
    repository: Repository, found: culprits.Findings, whole: CaseVerdict
) -> Culprit:
    largest = max(found.steps, key=lambda step: abs(culprits.harm(step.verdict)))
    # A commit that is named alone may be a merge, whose branch was searched in vain.
    which = ("--reverse", "--topo-order", f"{largest.before}..{largest.commits[-1]}")
    subjects = repository.subjects(*(which if largest.commits[1:] else ("-1", *largest.commits)))
    commits = [
        Commit(commit, subject, found.skipped.get(commit)) for commit, subject in subjects.items()
    ]
    remarks = [
        f"{_span(step)} also changes it, by {step.verdict.change:+.1%}."
        for step in found.steps
        if step is not largest
    ]
    if not found.is_complete:
        remarks.append("No commit was found for the rest of the change.")
    return Culprit(commits, largest.before, largest.verdict, whole, found.skipped, remarks)


def _span(step: culprits.Step) -> str:
    last = short_revision(step.commits[-1])
    return f"{short_revision(step.before)}..{last}" if step.commits[1:] else f"{last}"
