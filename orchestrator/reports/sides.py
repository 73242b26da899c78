"""Names for the revisions and runs that can be compared."""

from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.model.sides import Candidate
from benchfleet.orchestrator.model.wording import joined, moment, printable


def revision_label(revision: Candidate) -> str:
    parts = short_revision(revision.name), revision.date.date(), revision.origin, revision.subject
    return printable(joined(*parts, by=" · "))


def run_label(run: Candidate) -> str:
    parts = run.name, moment(run.date), run.origin, short_revision(run.revision), run.subject
    return printable(joined(*parts, by=" · "))
