"""The commands `run`, `results`, `cases` and `init`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from benchfleet.agent.errors import BadInput
from benchfleet.agent.measure.messages import Status
from benchfleet.orchestrator.cli import check
from benchfleet.orchestrator.cli.options import BuiltIn, Db, Style, Wait, option
from benchfleet.orchestrator.cli.output import (
    command_line,
    mention_alerts,
    mention_if_new,
    say,
    show,
)
from benchfleet.orchestrator.cli.progress import RunProgress
from benchfleet.orchestrator.model.options import (
    OnNodes,
    Place,
    ResultQuery,
    Revisions,
    RunOptions,
    Setups,
    advice_on,
)
from benchfleet.orchestrator.model.orders import Search
from benchfleet.orchestrator.model.results import ListedCase
from benchfleet.orchestrator.model.runs import CHECK, Run
from benchfleet.orchestrator.model.wording import printable
from benchfleet.orchestrator.reports.results import (
    cache_notes,
    headline_table,
    machine_title,
    remarks,
    result_table,
)
from benchfleet.orchestrator.reports.table import Format, Table, field
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.services.head_start import head_start


def run(
    asked: RunOptions,
    revisions: Revisions,
    place: Place,
    lab: Db,
    built_in: BuiltIn = False,
    wait: Wait = True,
    style: Style = Format.TABLE,
) -> None:
    """Measure on every matching node, or with no fleet on this machine, and store the results.

    In a folder with a benchfleet.toml, it measures that project.
    """
    if built_in and revisions != Revisions():
        raise BadInput("--revision and --branch are for a project, not for --built-in")
    folder = None if built_in else Path.cwd()
    if wait:
        with head_start(lab), RunProgress() as progress:
            runs = lab.measuring.run(asked, folder, revisions, place, progress)
    else:
        runs = lab.measuring.run(asked, folder, revisions, place, watch=None)
    report(lab, runs, style)


def report(lab: Lab, runs: Sequence[Run], style: Format) -> None:
    """Print runs that are only queued; or ended runs' results, and fail if anything broke."""
    if not (last := runs[-1]).state.ended:
        show(Table(runs, [field("id", "run"), field("state")], Run), style)
        say(f"Follow it with: {command_line(lab, f'runs follow {last.id}')}")
        return
    if last.kind == CHECK:
        check.report(lab, lab.checks.of_run(last.id), style)
        return
    found = (outcome := lab.runs.outcome([run.id for run in runs])).results
    is_brief = style == Format.TABLE and found.headlines and _is_a_whole_profile(last)
    if is_brief:
        show(replace(headline_table(found.headlines), title=machine_title(found.rows)), style)
        if troubled := [row for row in found.rows if row.status != Status.OK]:
            print()
            show(replace(result_table(troubled), title=None), style)
    else:
        show(result_table(found.rows), style)
    if style == Format.TABLE:
        if notes := [*cache_notes(found), *(remarks(found.rows) if is_brief else ())]:
            print("", *map(printable, notes), sep="\n")
        if found.rows:
            which = f"runs {runs[0].id} to {last.id}" if runs[1:] else f"run {last.id}"
            onward = "" if lab.is_remote else f" Next: {command_line(lab, 'dashboard')}"
            if is_brief:
                table = command_line(lab, f"results --run {last.id}")
                which += f" (all {len(found.rows):,} results: {table})"
            say(f"\nStored as {which}.{onward}")
    if outcome.other_metrics:
        hint = command_line(lab, f"results --run {last.id} --metric all")
        say(f"Also measured: {', '.join(outcome.other_metrics)} (see: {hint})")
    if any(not result.in_history for result in found.rows):
        say("A dirty tree's or a side branch's results feed no history.")
    mention_alerts(lab)
    if outcome.error:
        raise outcome.error


def _is_a_whole_profile(run: Run) -> bool:
    """Return whether a run is of no cases, threads or levels in particular."""
    return not any(map(run.request.get, ("patterns", "threads", "isa", "sources")))


def results(asked: ResultQuery, lab: Db, style: Style = Format.TABLE) -> None:
    """Show each series' latest result; or all those of a run, or of a span of time."""
    if (asked.environment or asked.samples) and style not in (Format.JSON, Format.CSV):
        raise BadInput("--environment and --samples need --format json or csv")
    found, nothing = lab.results.find(asked), "No results match."
    if found.has_other_metrics:
        nothing += " Those of other metrics show with --metric all."
    elif replace(asked, every=False) == ResultQuery():
        nothing = "No results yet. Measure with: benchfleet run"
    mention_if_new(lab)
    table = result_table(found.rows)
    show(replace(table, notes=[*table.notes, *cache_notes(found)]), style, nothing)
    if lacking := found.unmatched:
        say(f"No stored case matches {' '.join(lacking)} {advice_on(lacking, 'results')}")


def cases(
    asked: Search,
    setups: Setups,
    revision: Annotated[
        str | None, option("REV", "A project's commit. Default: the working tree.")
    ] = None,
    built_in: BuiltIn = False,
    style: Style = Format.TABLE,
) -> None:
    """List the built-in cases; or, in a folder with a benchfleet.toml, build and list its own."""
    folder = None if built_in else Path.cwd()
    found = Lab().projects.cases(OnNodes(patterns=asked.patterns, **vars(setups)), folder, revision)
    show(Table(found.cases, [field("case")], ListedCase), style)
    for case, reason in found.skipped.items():
        say(f"Not timed: {case}: {reason}")
    if found.error:
        raise found.error


def init() -> None:
    """Write a benchfleet.toml that fits the benchmarks in this git repository."""
    kinds, branch = Lab().projects.init(Path.cwd())
    found = f"with suites of kind {', '.join(kinds)}"
    found = found if kinds else "but found no benchmarks: it says how to add one"
    say(f"Wrote benchfleet.toml, {found}.")
    say(f"Next: benchfleet cases, and then benchfleet gate --base {branch}")
