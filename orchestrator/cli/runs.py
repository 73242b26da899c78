"""The command `runs`."""

from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.cli import commands, gate, rank
from benchfleet.orchestrator.cli.options import Db, Style, Wait, option
from benchfleet.orchestrator.cli.output import command_line, say, show
from benchfleet.orchestrator.cli.progress import RunProgress
from benchfleet.orchestrator.cli.run import report
from benchfleet.orchestrator.model.options import RankQuery
from benchfleet.orchestrator.model.runs import PROFILE, RANK, RunState
from benchfleet.orchestrator.reports.runs import job_table_with_logs, run_table
from benchfleet.orchestrator.reports.table import Format
from benchfleet.orchestrator.services import following

RunId = Annotated[int, typer.Argument(metavar="ID")]
Limit = Annotated[int, option(None, "How many of the newest.", min=1, max=10**6)]


def list_(lab: Db, limit: Limit = 50, style: Style = Format.TABLE) -> None:
    """List runs, newest first."""
    found = lab.runs.recent(limit, judged=style in (Format.TABLE, Format.MARKDOWN))
    show(run_table(found), style, "No runs yet. Start one with: benchfleet run")


def show_(run: RunId, lab: Db, style: Style = Format.TABLE) -> None:
    """Show a run's jobs, each with its log."""
    show(job_table_with_logs(lab.runs.get(run, with_logs=True)), style)


def follow(run: RunId, lab: Db, style: Style = Format.TABLE) -> None:
    """Show a run's progress, then its results. Ctrl-C leaves it running."""
    with RunProgress(following=True) as progress:
        ended = following.follow(lab, run, progress)
    if ended.has_verdicts:
        found = lab.gates.judge(run)
        gate.report(found, style, {}, to_unfold=gate.how_to_unfold(lab, found))
    elif ended.kind == RANK:
        rank.report(lab.rankings.of_run(run, RankQuery()), style)
    elif ended.kind == PROFILE and ended.state == RunState.DONE:
        say(f"Run {run} is done (see: {command_line(lab, f'explain --run {run}')})")
    else:
        report(lab, [ended], style)


def cancel(run: RunId, lab: Db) -> None:
    """Stop a run. Its finished rounds are kept."""
    if not lab.runs.cancel(run):
        raise BadInput(f"run {run} has already ended")
    say(f"Run {run} is cancelled.")


def delete(runs: Annotated[list[int], typer.Argument(metavar="ID...")], lab: Db) -> None:
    """Delete ended runs with their results, for good. Alerts that rest on them are withdrawn."""
    deleted = lab.imports.delete_runs(runs)
    for run, results in deleted.results.items():
        say(f"Deleted run {run}, with {results:,} results.")
    if withdrawn := deleted.withdrawn_alerts:
        say(f"Withdrawn alerts: {', '.join(map(str, withdrawn))}.")


def retry(run: RunId, lab: Db, wait: Wait = True, style: Style = Format.TABLE) -> None:
    """Start a new run like it, on the nodes that did not finish; if all did, on all."""
    with RunProgress() as progress:
        new = lab.measuring.retry(run, progress if wait else None)
    report(lab, [new], style)


_SUMMARY = "List, show, follow, cancel, retry and delete runs."
app = commands.family(_SUMMARY, list_, show_, follow, cancel, delete, retry)
