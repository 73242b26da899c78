"""The reasoning of an investigation: confirm, then bisect, explain and try the other cpus."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

from benchfleet.agent.errors import BadInput
from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.analysis import culprits
from benchfleet.orchestrator.analysis.culprits import Step, harm
from benchfleet.orchestrator.analysis.paired import log_ratio_of
from benchfleet.orchestrator.model.alerts import Alert, Change
from benchfleet.orchestrator.model.investigations import (
    CpuVerdict,
    GuiltyCommit,
    Investigation,
    Outcome,
    Subject,
)
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Verdict
from benchfleet.orchestrator.model.wording import counted, name_some, quantity
from benchfleet.orchestrator.services.commit_graph import CommitGraph
from benchfleet.orchestrator.services.investigations import subjects
from benchfleet.orchestrator.services.investigations.questions import Questions

_CLEARING = (Outcome.NOT_REPRODUCED, Outcome.MACHINE, Outcome.ENVIRONMENT)
_MOST_FUNCTIONS = 3
# Of the outcomes of an alert's cases, the first in this order is the alert's.
_PRECEDENCE = (
    Outcome.CULPRIT,
    Outcome.ENVIRONMENT,
    Outcome.MACHINE,
    Outcome.INCONCLUSIVE,
    Outcome.NOT_REPRODUCED,
)


@dataclass
class Inquiry:
    """Any of its methods may raise `Unanswered`."""

    questions: Questions
    alert: Alert
    known: Investigation
    _guilty: dict[str, GuiltyCommit] = field(default_factory=dict)  # By revision.
    _cleared: list[int] = field(default_factory=list)
    _remarks: list[str] = field(default_factory=list)
    _confirmed: dict[Subject, str] = field(default_factory=dict)  # With its last good commit.

    def conclude(self) -> Investigation:
        outcomes = [self._examine(subject) for subject in self.known.subjects]
        self._cleared = [place for place, outcome in enumerate(outcomes) if outcome in _CLEARING]
        found = replace(self.known, cleared=self._cleared)
        untested = {
            f"{change.title} on {change.node}" for change in subjects.left_out(self.alert, found)
        }
        # Only if every case was either confirmed or cleared can pairs show that all is well again.
        cases = zip(self.known.subjects, outcomes, strict=True)
        doubtful = [subject for subject, outcome in cases if outcome != Outcome.NOT_REPRODUCED]
        is_whole = not untested and all(subject in self._confirmed for subject in doubtful)
        if untested:
            self._remarks.append(f"not tested: {name_some(sorted(untested))}")
            outcomes.append(Outcome.INCONCLUSIVE)
        return replace(
            found,
            outcome=min(outcomes, key=_PRECEDENCE.index),
            culprits=list(self._guilty.values()),
            remarks=list(dict.fromkeys(self._remarks)),
            restored_by=self._restoring_revision() if is_whole else None,
        )

    def _examine(self, subject: Subject) -> Outcome:
        good, bad = subject.good, subject.bad
        whole = self.questions.compare(subject, good, bad)
        is_unconfirmed = not isinstance(whole, str) and whole.verdict != Verdict.REGRESSED
        if is_unconfirmed and subject.wider != (good, bad):
            wider = self.questions.compare(subject, *subject.wider)
            if not isinstance(wider, str) and (_is_no_worse(whole) or not _is_no_worse(wider)):
                whole, (good, bad) = wider, subject.wider
        ends = f"{short_revision(bad)} against {short_revision(good)} on {subject.node}"
        if isinstance(whole, str):
            self._remarks.append(f"cannot measure {ends}: {whole}")
            return Outcome.INCONCLUSIVE
        source = f"{whole.pairs} pairs, run {self.questions.run_of(whole)}"
        evidence = f"{whole.title} is {culprits.in_words(whole)} ({source}) for {ends}"
        blamed = self._blame_the_machine(subject, good, whole)
        if whole.verdict == Verdict.REGRESSED:
            self._confirmed[subject] = good
            return self._bisect(subject, (good, bad), whole, evidence)
        if blamed:
            self._remarks.append(evidence)
            return blamed
        if self._rules_out(subject, (good, bad), subject.node, subject.size):
            self._remarks.append(f"it does not reproduce: {evidence}")
            return Outcome.NOT_REPRODUCED
        self._remarks.append(f"the pairs neither confirm it nor rule it out: {evidence}")
        return Outcome.INCONCLUSIVE

    def _blame_the_machine(self, subject: Subject, good: str, whole: CaseVerdict) -> Outcome | None:
        """Say so if the old commit has itself become worse, by most of the alert's change."""
        size, now = log_ratio_of(subject.size), max(whole.base or 0, whole.metric.floor)
        if harm(whole) > abs(size) / 2 or not (now > 0 and size):
            return None
        if math.log(now / subject.level_before) / size < 0.5:
            return None
        then, unit = subject.level_before, whole.metric.unit
        levels = f"{quantity(then, unit)} then, {quantity(now, unit)} now"
        cause = subject.environment_change or "nothing on record has changed there"
        self._remarks.append(
            f"the old commit {short_revision(good)} has itself changed by {now / then - 1:+.1%} "
            f"on {subject.node} ({levels}): {cause}"
        )
        return Outcome.ENVIRONMENT if subject.environment_change else Outcome.MACHINE

    def _rules_out(self, subject: Subject, ends: tuple[str, str], node: str, size: float) -> bool:
        """Return whether pairs exclude half of a change, which "unchanged" alone need not mean."""
        half, verdict = abs(size) / 2, self.questions.compare(subject, *ends, node=node)
        if not isinstance(verdict, str) and (verdict.threshold or 0) > half:
            verdict = self.questions.compare(subject, *ends, half, node)
        return _is_no_worse(verdict)

    def _bisect(
        self, subject: Subject, ends: tuple[str, str], whole: CaseVerdict, evidence: str
    ) -> Outcome:
        graph = CommitGraph(self.questions.checkout.repository)
        if not graph.is_ancestor(*ends):
            good, bad = map(short_revision, ends)
            raise BadInput(
                f"{good} is no ancestor of {bad}: the branch's history may have been rewritten"
            )
        measure = partial(self.questions.compare, subject)
        found = culprits.find_culprits(graph, ends, whole, measure, self._guilty)
        for step in found.steps:
            if (revision := step.commits[-1]) not in self._guilty:
                self._guilty[revision] = self._describe(subject, step)
            elif self._guilty[revision].case != whole.title:
                also = f"{whole.title} {step.verdict.change:+.1%}"
                self._remarks.append(f"{short_revision(revision)} also makes {also}")
        if not found.steps:
            commits = counted(len(graph.line(*ends)) - 1, "commit")
            self._remarks.append(f"{evidence}, but none of its {commits} makes a clear step alone")
        elif not found.is_complete:
            self._remarks.append(f"that is only a part of the change: {evidence}")
        return Outcome.CULPRIT if found.steps else Outcome.INCONCLUSIVE

    def _describe(self, subject: Subject, step: Step) -> GuiltyCommit:
        revision, verdict = step.commits[-1], step.verdict
        explained = self.questions.explanation(verdict)
        blamed = explained.blamed[:_MOST_FUNCTIONS] if explained else []
        log = self.questions.checkout.repository.output("log", "-1", "--format=%an%n%s", revision)
        author, _, title = log.decode(errors="replace").rstrip("\n").partition("\n")
        assert verdict.change is not None
        return GuiltyCommit(
            *(revision, author, title, verdict.title, verdict.change, verdict.low, verdict.high),
            run=self.questions.run_of(verdict),
            untested=tuple(step.commits[:-1]),
            edited=verdict.edited,
            functions=tuple(
                f"{function.name} ({function.place})".removesuffix(" ()") for function in blamed
            ),
            cpus=tuple(self._on_each_cpu(subject, step)),
        )

    def _on_each_cpu(self, subject: Subject, step: Step) -> list[CpuVerdict]:
        for earlier in self.known.culprits:  # Nodes have come and gone since, so this stands.
            if earlier.revision == step.commits[-1]:
                return list(earlier.cpus)
        questions, ends = self.questions, (step.before, step.commits[-1])

        def rank(node: Node) -> tuple[bool, bool, bool]:
            asked = questions.was_asked(subject, *ends, node.name)
            return asked, node.state == "online", node.name not in questions.busy

        best = {node.cpu: node for node in sorted(questions.nodes.values(), key=rank)}
        best.pop(step.verdict.cpu, None)
        first = questions.nodes.get(subject.node)
        found = [self._cpu_verdict(first, step.verdict)] if first else []
        for node in sorted(best.values(), key=lambda node: str(node.cpu_name)):
            if not any(rank(node)[:2]):
                found.append(CpuVerdict(str(node.cpu_name), (), "not tried"))
                continue
            found.append(self._cpu_verdict(node, questions.compare(subject, *ends, node=node.name)))
        return found

    def _cpu_verdict(self, node: Node, verdict: CaseVerdict | str) -> CpuVerdict:
        name, features = str(node.cpu_name), tuple(sorted(node.features))
        if isinstance(verdict, str):
            return CpuVerdict(name, features, "not measured")
        run = self.questions.run_of(verdict)
        return CpuVerdict(name, features, verdict.verdict, node.name, verdict.change, run)

    def _restoring_revision(self) -> str | None:
        """Return a revision with the old level back, in every series and in pairs on each cpu."""
        standing = [change for change in self.alert.changes if not change.undone]
        latest = self.questions.latest_points([change.series for change in standing])
        if not (self._confirmed and all(latest[change.series].revision for change in standing)):
            return None
        levels = {subject.series: subject.level_before for subject in self.known.subjects}

        def looks_restored(change: Change) -> bool:
            before = levels.get(change.series, change.before.value)
            floor, now = max(change.metric.floor, 1e-300), latest[change.series].value
            moved = math.log(max(now, floor) / max(before, floor))
            return moved / (log_ratio_of(change.size or 0) or math.inf) < 0.5

        still_high = [change for change in standing if not looks_restored(change)]
        looks_back_to_normal, was_back_to_normal = not still_high, bool(self.known.restored_by)
        if looks_back_to_normal == was_back_to_normal:  # The history has nothing new to check.
            return self.known.restored_by
        cleared = {self.known.subjects[place].series for place in self._cleared}
        # The worst node of each cpu is measured; or, where the level has gone again, that node.
        worst_by_cpu = {(change.title, change.cpu): change for change in reversed(standing)}
        for change in still_high or worst_by_cpu.values():
            revision = str(latest[change.series].revision)
            if change.series not in cleared and not self._is_restored(change, revision):
                return None
        return self.known.restored_by or latest[standing[0].series].revision

    def _is_restored(self, change: Change, revision: str) -> bool:
        for subject, good in self._confirmed.items():
            if (subject.case, subject.metric) == (change.case, change.metric.name):
                return self._rules_out(subject, (good, revision), change.node, change.size or 0)
        return False


def _is_no_worse(verdict: CaseVerdict | str) -> bool:
    return not isinstance(verdict, str) and verdict.verdict in (Verdict.UNCHANGED, Verdict.IMPROVED)
