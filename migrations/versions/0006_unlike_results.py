"""Statistics, dirty trees, subjects and imported intervals; where directions and names are from.

A series that holds times of two statistics, such as asv's medians and then least times, is parted.
"""

import re
import tomllib
from collections import defaultdict
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_ASV_TIMING = re.compile(r"[^(]*\.(time|timeraw)_\w*(\(|/|$)")  # As against `track_`.
_LATEST = """
    UPDATE series SET latest_result_id = (
        SELECT id FROM results WHERE series_id = series.id
        ORDER BY in_history DESC, measured_at DESC, id DESC LIMIT 1
    ) WHERE id = :series
"""
# The results of a series that have one environment, and are all measured or all imported.
_GROUPS = """
    SELECT series.id, cases.name, cases.suite, results.environment_id,
        max(CASE WHEN runs.kind <> 'import' THEN runs.id END), min(results.id)
    FROM results JOIN runs ON runs.id = results.run_id
    JOIN series ON series.id = results.series_id JOIN cases ON cases.id = series.case_id
    JOIN metrics ON metrics.id = series.metric_id AND metrics.name = 'time'
    GROUP BY series.id, cases.name, cases.suite, results.environment_id, runs.kind = 'import'
    ORDER BY min(results.id)
"""
_Group = tuple[int | None, bool]  # An environment, and whether its results were imported.


def upgrade() -> None:
    op.add_column("series", sa.Column("statistic", sa.Text()))
    op.add_column("revisions", sa.Column("subject", sa.Text()))
    op.add_column("results", sa.Column("least", sa.Double()))
    op.add_column("results", sa.Column("rounds", sa.Integer()))
    op.add_column("results", sa.Column("margin", sa.Double()))
    for table, name in (("results", "dirty"), ("nodes", "name_was_chosen")):
        op.add_column(
            table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
        )
    op.add_column(
        "metrics", sa.Column("better_from", sa.Text(), nullable=False, server_default="file")
    )
    # Until now, a rate got "higher" and any other unit "lower", unless the file said otherwise.
    op.execute(
        "UPDATE metrics SET better_from = 'guess' WHERE unit NOT IN ('s', 'B') AND CASE better "
        "WHEN 'lower' THEN unit NOT LIKE '%/s' ELSE unit LIKE '%/%' OR unit LIKE '% per %' END"
    )
    op.drop_index("uq_series", "series")
    key = ("coalesce(cpu_id, 0)", "coalesce(device_id, 0)", "coalesce(statistic, '')")
    op.create_index(
        "uq_series", "series", ["metric_id", "node_id", *map(sa.text, key)], unique=True
    )
    _name_statistics(_read_runs())


def _execute(statement: str, **values: object) -> Any:
    return op.get_bind().execute(sa.text(statement), values)


def _documents(table: str, column: str) -> list[tuple[int, Any]]:
    rows = sa.table(table, sa.column("id"), sa.column(column, sa.JSON()))
    return [(number, document) for number, document in op.get_bind().execute(rows.select())]


def _read_runs() -> set[tuple[int, str]]:
    """Mark the results of dirty trees, and return each run's suites of the kind `report`."""
    reports = set()
    for run, request in _documents("runs", "request"):
        with suppress(LookupError, TypeError, ValueError):  # Only a project's run has a source.
            source = request["sources"][-1]
            if source["dirty"]:
                _execute("UPDATE results SET dirty = :yes WHERE run_id = :run", yes=True, run=run)
            suites = tomllib.loads(source["config"])["suite"]
            reports |= {(run, suite["name"]) for suite in suites if suite["kind"] == "report"}
    return reports


def _imported_statistic(case: str, facts: dict[str, str]) -> str | None:
    """Tell a file's format, and so its statistic, by the facts that its reader recorded."""
    if facts.get("harness") == "asv":
        return "median" if _ASV_TIMING.match(case) else None
    if "library_build_type" in facts or {"python", "compiler"} <= facts.keys():
        return "median"  # Google Benchmark, or pytest-benchmark.
    return "mean" if facts.keys() == {"python"} else None  # pyperf.


def _name_statistics(reports: set[tuple[int, str]]) -> None:
    environments = dict(_documents("environments", "facts"))
    found = defaultdict[int, dict[str, list[_Group]]](lambda: defaultdict(list))
    for series, case, suite, environment, run, _ in _execute(_GROUPS).all():
        if run is None:
            statistic = _imported_statistic(case, environments.get(environment, {}))
        else:
            statistic = None if (run, suite) in reports else "least"
        if statistic:
            found[series][statistic].append((environment, run is None))
    for series, groups in found.items():
        first, *others = groups
        _execute(
            "UPDATE series SET statistic = :name WHERE id = :series", name=first, series=series
        )
        for statistic in others:
            _move(series, statistic, groups[statistic])


def _move(old: int, statistic: str, groups: list[_Group]) -> None:
    """Give results a new series, with their changes. A change across the two is withdrawn."""
    columns = "case_id, metric_id, node_id, cpu_id, device_id"
    new = _execute(
        f"INSERT INTO series ({columns}, statistic) "
        f"SELECT {columns}, :statistic FROM series WHERE id = :old RETURNING id",
        statistic=statistic,
        old=old,
    ).scalar_one()
    for environment, imported in groups:
        _execute(
            "UPDATE results SET series_id = :new WHERE series_id = :old "
            "AND coalesce(environment_id, 0) = :environment "
            "AND run_id IN (SELECT id FROM runs WHERE (kind = 'import') = :imported)",
            new=new,
            old=old,
            environment=environment or 0,
            imported=imported,
        )
    series_of = "(SELECT series_id FROM results WHERE id = changes.{})".format
    _execute(
        "UPDATE changes SET withdrawn = :yes WHERE series_id = :old AND kind <> 'cpu' "
        f"AND {series_of('before_id')} <> {series_of('after_id')}",
        yes=True,
        old=old,
    )
    _execute(
        f"UPDATE changes SET series_id = {series_of('result_id')} WHERE series_id = :old", old=old
    )
    for series in (old, new):
        _execute(_LATEST, series=series)
