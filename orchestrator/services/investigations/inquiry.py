"""The reasoning of an investigation: confirm, then bisect, explain and try the other cpus."""

import math
from collections.abc import Sequence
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
from benchfleet.orchestrator.services.investigations import subjects
from benchfleet.orchestrator.services.investigations.questions import Questions

_NO_WORSE = (Verdict.UNCHANGED, Verdict.IMPROVED)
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
        untested = {f"{own.title} on {own.node}" for own in subjects.left_out(self.alert, found)}
        # Only if every case was either confirmed or cleared can pairs show that all is well again.
        cases = zip(self.known.subjects, outcomes, strict=True)
        doubtful = [own for own, outcome in cases if outcome != Outcome.NOT_REPRODUCED]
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
        measure = partial(self.questions.compare, subject)
        good, bad = subject.good, subject.bad
        whole = culprits.settle(measure, good, bad)
        if whole and whole.verdict != Verdict.REGRESSED and subject.wider != (good, bad):
            wider = culprits.settle(measure, *subject.wider)
            if wider and (wider.verdict not in _NO_WORSE or whole.verdict in _NO_WORSE):
                whole, (good, bad) = wider, subject.wider
        ends = f"{short_revision(bad)} against {short_revision(good)} on {subject.node}"
        if not whole:
            self._remarks.append(f"cannot measure {ends}: {self.questions.why_unmeasured}")
            return Outcome.INCONCLUSIVE
        run = self.questions.run_of(whole)
        interval = f"{whole.low:+.1%} to {whole.high:+.1%}, {whole.pairs} pairs, run {run}"
        evidence = f"{whole.title} is {whole.change:+.1%} ({interval}) for {ends}"
        blamed = self._blame_the_machine(subject, good, whole)
        if whole.verdict == Verdict.REGRESSED:
            self._confirmed[subject] = good
            return self._bisect(subject, self._chain(good, bad), whole, evidence)
        if blamed:
            self._remarks.append(evidence)
            return blamed
        if _rules_out(whole, subject.size):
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

    def _chain(self, good: str, bad: str) -> list[str]:
        """Return `good`, and then the commits that lead to `bad` along first parents."""
        repository = self.questions.checkout.repository
        if repository.maybe("merge-base", "--is-ancestor", good, bad) is None:
            ends = f"{short_revision(good)} is no ancestor of {short_revision(bad)}"
            raise BadInput(f"{ends}: the branch's history may have been rewritten")
        listed = repository.git("rev-list", "--first-parent", "--reverse", f"{good}..{bad}", "--")
        return [good, *listed.split()]

    def _bisect(
        self, subject: Subject, chain: Sequence[str], whole: CaseVerdict, evidence: str
    ) -> Outcome:
        measure = partial(self.questions.compare, subject)
        steps = culprits.find_steps(chain, whole, measure, self._guilty) if chain[1:] else []
        for step in (inner for outer in steps for inner in self._within_a_merge(subject, outer)):
            if (revision := step.commits[-1]) not in self._guilty:
                self._guilty[revision] = self._describe(subject, step)
            elif self._guilty[revision].case != whole.title:
                also = f"{whole.title} {step.verdict.change:+.1%}"
                self._remarks.append(f"{short_revision(revision)} also makes {also}")
        if not steps:
            commits = counted(len(chain) - 1, "commit")
            self._remarks.append(f"{evidence}, but none of its {commits} makes a clear step alone")
        elif culprits.unexplained(whole, steps):
            self._remarks.append(f"that is only a part of the change: {evidence}")
        return Outcome.CULPRIT if steps else Outcome.INCONCLUSIVE

    def _within_a_merge(self, subject: Subject, step: Step) -> list[Step]:
        """Return the steps on the branch that a commit merged, if they explain it; else its own."""
        repository = self.questions.checkout.repository
        tip = None if step.commits[1:] else repository.find(f"{step.commits[0]}^2")
        if not (tip and (fork := repository.maybe("merge-base", step.before, tip))):
            return [step]
        measure = partial(self.questions.compare, subject)
        branch = culprits.settle(measure, fork, tip)
        if not branch or branch.verdict != Verdict.REGRESSED:
            return [step]
        inner = culprits.find_steps(self._chain(fork, tip), branch, measure)
        return [step] if culprits.unexplained(step.verdict, inner) else inner

    def _describe(self, subject: Subject, step: Step) -> GuiltyCommit:
        revision, verdict = step.commits[-1], step.verdict
        explained = self.questions.explanation(verdict)
        blamed = explained.blamed[:_MOST_FUNCTIONS] if explained else []
        log = self.questions.checkout.repository.output("log", "-1", "--format=%an%n%s", revision)
        author, _, title = log.decode(errors="replace").rstrip("\n").partition("\n")
        assert verdict.change is not None and verdict.low is not None and verdict.high is not None
        return GuiltyCommit(
            *(revision, author, title, verdict.title, verdict.change, verdict.low, verdict.high),
            run=self.questions.run_of(verdict),
            untested=tuple(step.commits[:-1]),
            edited=verdict.edited,
            functions=tuple(f"{own.name} ({own.place})".removesuffix(" ()") for own in blamed),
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
            measure = partial(questions.compare, subject, node=node.name)
            found.append(self._cpu_verdict(node, culprits.settle(measure, *ends)))
        return found

    def _cpu_verdict(self, node: Node, verdict: CaseVerdict | None) -> CpuVerdict:
        name, features = str(node.cpu_name), tuple(sorted(node.features))
        if not verdict:
            return CpuVerdict(name, features, "not measured")
        run = self.questions.run_of(verdict)
        return CpuVerdict(name, features, verdict.verdict, node.name, verdict.change, run)

    def _restoring_revision(self) -> str | None:
        """Return a revision with the old level back, in every series and in pairs on each cpu."""
        standing = [change for change in self.alert.changes if not change.undone]
        latest = self.questions.latest_points([change.series for change in standing])
        if not (self._confirmed and all(latest[own.series].revision for own in standing)):
            return None
        levels = {subject.series: subject.level_before for subject in self.known.subjects}

        def looks_restored(change: Change) -> bool:
            before = levels.get(change.series, change.before.value)
            floor, now = max(change.metric.floor, 1e-300), latest[change.series].value
            moved = math.log(max(now, floor) / max(before, floor))
            return moved / (log_ratio_of(change.size or 0) or math.inf) < 0.5

        still_high = [change for change in standing if not looks_restored(change)]
        if bool(still_high) != bool(self.known.restored_by):
            return self.known.restored_by  # The history agrees with what is known.
        cleared = {self.known.subjects[place].series for place in self._cleared}
        # The worst node of each cpu is measured; or, where the level has gone again, that node.
        chosen = still_high or {(own.title, own.cpu): own for own in reversed(standing)}.values()
        for change in (own for own in chosen if own.series not in cleared):
            if not self._is_restored(change, str(latest[change.series].revision)):
                return None
        return self.known.restored_by or latest[standing[0].series].revision

    def _is_restored(self, change: Change, revision: str) -> bool:
        for subject, good in self._confirmed.items():
            if (subject.case, subject.metric) == (change.case, change.metric.name):
                measure = partial(self.questions.compare, subject, node=change.node)
                return _rules_out(culprits.settle(measure, good, revision), change.size or 0)
        return False


def _rules_out(verdict: CaseVerdict | None, size: float) -> bool:
    """Return whether pairs exclude half of a change, which "unchanged" alone need not mean."""
    if not verdict or verdict.verdict not in _NO_WORSE:
        return False
    ends = (replace(verdict, change=end) for end in (verdict.low, verdict.high))
    return max(map(harm, ends)) < abs(log_ratio_of(size)) / 2
