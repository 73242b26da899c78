"""The kinds of job. A new kind is a subclass of Request in a file here, and an entry in KINDS."""

from typing import Any

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.fleet.request import Request
from benchfleet.orchestrator.jobs.bisection_step import BisectionStep
from benchfleet.orchestrator.jobs.branch_run import BranchRun
from benchfleet.orchestrator.jobs.check import Check
from benchfleet.orchestrator.jobs.file_import import FileImport
from benchfleet.orchestrator.jobs.gate import Gate, GateToExplain
from benchfleet.orchestrator.jobs.kernel_run import KernelRun
from benchfleet.orchestrator.jobs.profiles import ProfileBoth, ProfileOne
from benchfleet.orchestrator.jobs.project_run import ProjectRun
from benchfleet.orchestrator.jobs.ranking import KernelRanking, ProjectRanking
from benchfleet.orchestrator.jobs.screening import Screening

__all__ = ["BranchRun", "Check", "Gate", "KernelRun", "ProjectRun", "load"]

KINDS = (
    KernelRun,
    ProjectRun,
    BranchRun,
    Gate,
    BisectionStep,
    GateToExplain,
    Screening,
    ProfileBoth,
    ProfileOne,
    KernelRanking,
    ProjectRanking,
    Check,
    FileImport,
)


def load(stored: Any) -> Request:
    """Read a stored request of this version or an earlier one."""
    try:
        if not isinstance(stored, dict):
            raise BadInput("it is no JSON object")
        name = stored.get("type") or _type_in_first_release(stored)
        if not (kind := next((kind for kind in KINDS if kind.type == name), None)):
            raise BadInput(f"its type {name!r} is unknown")
        return kind.read(stored)
    except BadInput as error:
        raise BadInput(f"its stored request cannot be read: {error}") from None


def _type_in_first_release(stored: dict[str, Any]) -> str:
    """Return the type of a request of version 0.1.0, which names none, by the fields it has set."""
    if (gate := stored.get("gate")) is not None:
        return "bisect" if isinstance(gate, dict) and gate.get("bisecting") else "gate"
    by_field = {"file": "import", "sources": "project", "repository": "branch"}
    return next((name for field, name in by_field.items() if stored.get(field)), "kernels")
