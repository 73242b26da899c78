"""`gate`."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from benchfleet.agent.errors import BadInput, BenchfleetError, NothingToCompare
from benchfleet.agent.spans import seconds, share
from benchfleet.orchestrator.cli.options import (
    CaseTimeout,
    Db,
    Local,
    NodeName,
    OfflineWait,
    Patterns,
    say,
)
from benchfleet.orchestrator.cli.run import attend
from benchfleet.orchestrator.records import GateTerms, Request, RunRecord
from benchfleet.orchestrator.reports import sheet
from benchfleet.orchestrator.reports.sheet import GateFormat

if TYPE_CHECKING:
    from benchfleet.orchestrator.history.judged import Comparison

REGRESSED = 1  # The exit status.

Threshold = Annotated[
    str | None,
    typer.Option(metavar="PERCENT", help="Smaller changes do not count. Default: [gate]'s, or 2%."),
]
Budget = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="For measuring, builds aside. Default: [gate]'s, or 10m."),
]
ReportFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Write this report too.")]
Files = Sequence[tuple[GateFormat, Path]]


def gate(
    patterns: Patterns = None,
    base: Annotated[
        str | None, typer.Option(metavar="REV", help="Measure against its merge base with head.")
    ] = None,
    head: Annotated[
        str | None, typer.Option(metavar="REV", help="Default: the working tree.")
    ] = None,
    run: Annotated[
        int | None,
        typer.Option(
            metavar="ID", help="Instead, judge a stored run by its history, or show a stored gate."
        ),
    ] = None,
    on: Annotated[
        list[str] | None, typer.Option(metavar="SELECTOR", help="One node for each that is given.")
    ] = None,
    threshold: Threshold = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Accept these cases' slowdown.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Any inconclusive case fails.")] = False,
    budget: Budget = None,
    shard: Annotated[str, typer.Option(metavar="I/N", help="Take every Nth case.")] = "1/1",
    local: Local = False,
    node: NodeName = None,
    timeout: CaseTimeout = "3m",
    offline_wait: OfflineWait = "10m",
    markdown: ReportFile = None,
    junit: ReportFile = None,
    json: ReportFile = None,
    db: Db = None,
    style: Annotated[
        GateFormat, typer.Option("--format", help="How to print it.")
    ] = GateFormat.TABLE,
) -> None:
    """Measure two revisions of a project in pairs. Exits 1 for a regression."""
    from benchfleet.orchestrator.gate import asking, verdicts
    from benchfleet.orchestrator.history.run_gate import judge_run
    from benchfleet.orchestrator.projects.checkout import Checkout
    from benchfleet.orchestrator.store import runs
    from benchfleet.orchestrator.store.database import Database

    named = {GateFormat.MARKDOWN: markdown, GateFormat.JUNIT: junit, GateFormat.JSON: json}
    files = [(kind, path) for kind, path in named.items() if path]
    if missing := next((path for _, path in files if not path.absolute().parent.is_dir()), None):
        raise BadInput(f"cannot write {missing}: there is no such folder")
    limit = None if threshold is None else share(threshold)
    if (base is None) == (run is None) or (run is not None and (head or on or allow)):
        raise BadInput(
            "give --base REV to measure two revisions, or --run ID alone to judge a stored run"
        )
    if run is not None and (budget or shard != "1/1" or local or node):
        say("--budget, --shard, --local and --node have no effect with --run: nothing is measured.")
    if budget and not seconds(budget):
        raise BadInput("--budget must be above 0")
    given = asking.Overrides(
        limit, seconds(budget) if budget else None, on or (), allow or (), _shard(shard), strict
    )
    request = Request(
        tuple(patterns or ()), case_timeout=seconds(timeout), offline_wait=seconds(offline_wait)
    )
    with Database(db) as database:
        if base is not None:
            checkout = Checkout(Path.cwd())
            sides = asking.pack_sides(checkout, base, head)
            if sides[0].source.revision == sides[1].source.revision and not sides[1].source.dirty:
                say(f"Head has no commit that {base} lacks, so both sides are the same revision.")
            terms = asking.terms_of(sides[0], given)
            request = asking.gate_request(database, checkout, request, sides, terms, local=local)
            record = attend(database, request, local=local, node=node)
        else:
            with database.reading() as transaction:
                record = runs.get(transaction, run or 0)
        with database.reading() as transaction:
            if not record.request.gate:
                limit = GateTerms.threshold if limit is None else limit
                found = judge_run(transaction, record.id, request.patterns, limit)
            else:  # A gate that has just run was given the patterns already.
                narrowed = request.patterns if base is None else ()
                found = verdicts.judge_gate(transaction, record, narrowed, limit)
    raise typer.Exit(report(record, replace(found, strict=strict), style, files))


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,5})/([0-9]{1,5})", text.strip())
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise BadInput(f'--shard "{text}" is not I/N, with I from 1 to N')
    return int(match[1]), int(match[2])


def report(run: RunRecord, found: "Comparison", style: GateFormat, files: Files = ()) -> int:
    """Write a gate's reports, and return its exit status."""
    from benchfleet.orchestrator.gate import verdicts

    _write(found, style, files)
    verdicts.check_complete(run, found)
    return _exit_status(found)


def _write(found: "Comparison", style: GateFormat, files: Files) -> None:
    from benchfleet.orchestrator.views.comparison import comparison_sheet

    report = comparison_sheet(found)
    sheet.write(report, style, sys.stdout)
    targets = [(kind, path, False) for kind, path in files]
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        targets.append((GateFormat.MARKDOWN, Path(summary), True))
    for kind, path, adding in targets:
        try:
            with path.open("a" if adding else "w", encoding="utf-8") as file:
                file.write("\n" * adding)
                sheet.write(report, kind, file)
        except OSError as error:
            raise BenchfleetError(f"cannot write {path}: {error.strerror}") from None


def _exit_status(found: "Comparison") -> int:
    from benchfleet.orchestrator.analysis.intervals import Verdict
    from benchfleet.orchestrator.views.comparison import overall, passes

    verdict = overall(found)
    worst = next((it for it in found.cases if it.verdict == verdict), None)
    if worst and verdict == Verdict.BROKEN:
        what = f"{worst.case} is broken on {worst.node}: {worst.reason}\n{worst.output}"
        raise BenchfleetError(what.rstrip())
    if verdict == Verdict.REGRESSED:
        return REGRESSED
    if worst and verdict in (Verdict.UNMEASURED, Verdict.INCONCLUSIVE):
        raise NothingToCompare(f"the gate does not pass: {worst.case} is {verdict}: {worst.reason}")
    if verdict == Verdict.INCONCLUSIVE:
        raise NothingToCompare(
            "no case has a baseline to be compared with, so the gate does not pass"
        )
    if not passes(found):
        raise NothingToCompare("a case is inconclusive, which --strict does not let pass")
    return 0
