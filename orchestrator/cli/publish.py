"""The command `publish`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput, NothingToCompare
from benchfleet.agent.metrics import FIRST
from benchfleet.orchestrator.cli.options import Url, option
from benchfleet.orchestrator.cli.output import opened, say
from benchfleet.orchestrator.model.alerts import IMPROVEMENT, Trend
from benchfleet.orchestrator.model.capabilities import ReportOptions
from benchfleet.orchestrator.model.options import BUILT_IN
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
    require_database(db, "publish")
    with Lab(db) as lab:
        known = lab.histories.cases()
        if unknown := [name for name in project or () if name not in known]:
            raise BadInput(f'there is no project "{unknown[0]}": use {", ".join(known) or "none"}')
        if not known:
            raise NothingToCompare("there are no results to publish: see `benchfleet run`")
        count = _write(folder, _pages(lab, sorted(set(project or known)), last))
    say(f"Wrote {counted(count, 'page')}. Open {folder / 'index.html'}")


def _pages(lab: Lab, projects: Sequence[str], last: int) -> Iterator[site.Page]:
    forges, drawn = lab.histories.forges(), set[tuple[str, str]]()
    nodes = {name: own for name in projects if (own := lab.histories.nodes_of(name))}
    for name, own in nodes.items():
        metrics = [FIRST, *lab.histories.further_metrics(name)]
        for metric in metrics:
            by_case = defaultdict[str, list[Trend]](list)
            for node in own:
                trends = lab.histories.trends(name, node, metric, last)
                yield site.project(name, node, metric, trends, (own, metrics))
                for trend in trends:
                    by_case[trend.series.title].append(trend)
            drawn |= {(name, title) for title in by_case}
            yield from (site.case(trends, forges) for trends in by_case.values())
    alerts = [own for own in lab.alerts.find() if own.project in nodes and own.kind != IMPROVEMENT]
    yield site.regressions(alerts, drawn, forges)
    used = [node for node in lab.nodes.every() if any(node.name in own for own in nodes.values())]
    for machine in used:
        latest = [
            result for result in lab.machines.latest([machine.name]) if result.project in nodes
        ]
        yield site.machine(machine, lab.results.with_limits(latest).rows, drawn, forges)
    figures = None
    if BUILT_IN in nodes:
        report = lab.machines.report(asked := ReportOptions(tuple(nodes[BUILT_IN]), labelled=False))
        figures = side_by_side(report, asked.model_weights) if report.figures else None
    yield site.machines(used, figures)
    cases = {name: len(own) for name, own in lab.histories.cases().items()}
    yield site.index({name: own[0] for name, own in nodes.items()}, cases, alerts)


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
