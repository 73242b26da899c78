"""The command `publish`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput, NothingToCompare
from benchfleet.agent.metrics import FIRST
from benchfleet.orchestrator.cli.options import Url, option
from benchfleet.orchestrator.cli.output import opened, say
from benchfleet.orchestrator.model.alerts import IMPROVEMENT, OF_MACHINES
from benchfleet.orchestrator.model.capabilities import ReportOptions
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.trends import Trend
from benchfleet.orchestrator.model.wording import counted
from benchfleet.orchestrator.reports import site
from benchfleet.orchestrator.reports.capabilities import side_by_side
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.services.opening import require_database

_WRITTEN = ".benchfleet-pages"  # The files that the next `publish` may replace or remove.


def publish(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where the site goes.")],
    project: Annotated[
        list[str] | None, option("NAME", "Only this project. It may be repeated.")
    ] = None,
    last: Annotated[int, option(None, "Results in each history.", min=2, max=10_000)] = 200,
    db: Url = None,
) -> None:
    """Write a static site of histories, regressions and machines."""
    require_database(db)
    with Lab(db) as lab:
        known = lab.histories.cases()
        if unknown := [name for name in project or () if name not in known]:
            raise BadInput(f'there is no project "{unknown[0]}": use {", ".join(known) or "none"}')
        if not known:
            raise NothingToCompare("there are no results to publish: see `benchfleet run`")
        count = _write(folder, _pages(lab, sorted(set(project or known)), last))
    say(f"Wrote {counted(count, 'page')}. Open {folder / 'index.html'}")


def _pages(lab: Lab, projects: Sequence[str], last: int) -> Iterator[site.Page]:
    forges = lab.histories.forges()
    alerts = [alert for alert in lab.alerts.find() if alert.project in projects]
    alerts = [alert for alert in alerts if alert.kind != IMPROVEMENT]
    summaries, latest = [], defaultdict[str, list[Result]](list)
    drawn = set[tuple[str, str]]()
    for name in projects:
        if not (grids := lab.trends.of_project(name, last)):
            continue
        summaries.append(site.ProjectSummary.of(name, grids))
        yield from (site.project(name, view, grids) for view in grids)
        by_case = defaultdict[str, list[Trend]](list)
        for trend in chain(*grids.values()):
            by_case[trend.latest.title].append(trend)
        yield from (site.case(of_case, forges) for of_case in by_case.values())
        drawn |= {(name, title) for title in by_case}
        for node, metric in grids:
            if metric == FIRST:
                last_results = (trend.last_result for trend in grids[node, metric])
                latest[node] += {result.id: result for result in last_results}.values()
    yield site.regressions(alerts, forges)
    for alert in alerts:
        if alert.kind not in OF_MACHINES:
            yield site.alert(alert, lab.histories.around(alert), drawn, forges)
    used = [node for node in lab.nodes.every() if node.name in latest]
    for machine in used:
        yield site.machine(machine, lab.results.with_limits(latest[machine.name]).rows, forges)
    figures = []
    if built_in := [name for name, of_node in latest.items() if _has_built_in(of_node)]:
        report = lab.machines.report(asked := ReportOptions(tuple(built_in), labelled=False))
        figures = side_by_side(report, asked.model_weights) if report.figures else []
    yield site.machines(used, figures)
    yield site.index(summaries, alerts)


def _has_built_in(found: Sequence[Result]) -> bool:
    return any(result.project == BUILT_IN for result in found)


def _write(folder: Path, pages: Iterable[site.Page]) -> int:
    """Write the pages, and remove those of the last time that are gone. Other files stay."""
    record = folder / _WRITTEN
    present = {path.name for path in folder.glob("*.html")}
    ours = set(record.read_text().split()) if record.exists() else set()
    if taken := sorted(present & {*site.FIXED_FILES} - ours):
        raise BadInput(
            f"{folder} has a {taken[0]} that benchfleet did not write: choose another folder"
        )
    folder.mkdir(parents=True, exist_ok=True)
    written = set()
    for name, text in pages:
        with opened(record, "a") as file:  # First, so that an interrupted run can be repeated.
            print(name, file=file)
        with opened(folder / name) as file:
            file.write(text)
        written.add(name)
    for name in present & ours - written:
        (folder / name).unlink()
    record.write_text("".join(f"{name}\n" for name in sorted(written)))
    return len(written)
