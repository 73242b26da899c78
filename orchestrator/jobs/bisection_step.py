"""One step of a search for culprits: a gate of one case, under the name that its history has."""

from dataclasses import dataclass, replace

from benchfleet.agent.builds.toolchain import facts_of
from benchfleet.orchestrator.jobs.gate import Gate
from benchfleet.orchestrator.jobs.project import AnyReport
from benchfleet.orchestrator.model import toolchains
from benchfleet.orchestrator.model.options import unmatched
from benchfleet.orchestrator.model.runs import ActiveJob
from benchfleet.orchestrator.store import jobs
from benchfleet.orchestrator.store.database import Transaction


@dataclass(frozen=True, kw_only=True)
class BisectionStep(Gate):
    """A history's name such as `parse/cc=clang` means `parse`, provided that clang built it."""

    type = kind = "bisect"

    def store_round(
        self, transaction: Transaction, job: ActiveJob, report: AnyReport, warning: str | None
    ) -> None:
        step = self
        if job.round == 0:
            listed = [case.name for side in report.content.sides for case in side]
            problem = report.content.failure
            if not problem and unmatched(self.patterns, listed):
                name, endings = toolchains.split_name(self.patterns[0])
                facts = facts_of(name.partition("/")[0], report.environment or {})
                if mismatch := toolchains.mismatch(endings, facts):
                    problem = f"{self.patterns[0]} cannot be measured on {job.node}: {mismatch}"
                step = replace(self, patterns=(name,))
            if problem:
                jobs.set_plan(transaction, job, {"unmeasurable": True})
                jobs.fail(transaction, job.id, problem)
                return
        Gate.store_round(step, transaction, job, report, warning)


def failed_by_its_commits(transaction: Transaction, run: int) -> bool:
    """Return whether a step would only fail again, as it does if a commit does not build."""
    return any(plan.get("unmeasurable") for plan in jobs.plans(transaction, run))
