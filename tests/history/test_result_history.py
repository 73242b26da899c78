"""The view `result_history`, and the Grafana dashboard that reads it."""

import json
import re

import pytest
import sqlalchemy as sa

from benchfleet.agent.formats.entry import Entry, Origin
from benchfleet.agent.metrics import ALL
from benchfleet.orchestrator.model.options import BUILT_IN, ResultQuery
from support import fleets, histories, needs, uneven_lab
from support.simulation import lab_of

DASHBOARD = json.loads((needs.REPOSITORY / "examples/grafana/history.json").read_text())


def rows(database, query):
    with database.reading() as transaction:
        return transaction.execute(sa.text(query.replace(":", r"\:"))).mappings().all()


def test_the_view_has_what_the_command_shows_of_each_history(database, database_url, tmp_path):
    uneven_lab.fill(database_url, tmp_path)
    histories.store(database, [Entry("f", Origin("p", "n", dirty=True), 1)])
    every = lab_of(database).results.find(ResultQuery(metrics=(ALL,), every=True)).rows
    shown = {result.id: result for result in every if result.in_history}
    in_view = rows(database, "SELECT * FROM result_history")
    assert sorted(row["result_id"] for row in in_view) == sorted(shown) and len(shown) < len(every)
    assert any(result.low for result in shown.values())
    for row in in_view:
        result = shown[row["result_id"]]
        names = ("project", "node", "cpu", "revision", "status", "value", "low", "high")
        assert [row[name] for name in names] == [getattr(result, name) for name in names]
        assert (row["case_name"], row["unit"]) == (result.case, result.metric.unit)


def test_the_manuals_query_finds_what_a_microcode_cost(database):
    fleets.make_fleet(database, count=2, days=20, cases=[fleets.WORN])
    manual = (needs.REPOSITORY / "docs/store.md").read_text()
    (query,) = re.findall(r"```sql\n([^`]*FROM result_history[^`]*)```", manual)
    seconds = {(row["node"], row["microcode"]): row["seconds"] for row in rows(database, query)}
    assert len(seconds) == 3
    assert seconds["node-01", "0x2"] / seconds["node-01", "0x1"] == pytest.approx(1.3, rel=0.02)


def as_grafana_sends(query, chosen):
    def quoted(variable):
        return ",".join("'{}'".format(value.replace("'", "''")) for value in chosen[variable[1]])

    query = re.sub(r"\$__timeFilter\((\w+)\)", r"\1 > now() - interval '252 hours'", query)
    variables = r"\$\{(\w+):sqlstring\}"
    assert "$" not in re.sub(variables, "", query)
    return re.sub(variables, quoted, query)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_every_query_of_the_grafana_dashboard_gives_its_rows(database):
    names = fleets.make_fleet(database, count=10, days=20, cases=[fleets.WORN])
    chosen = {}
    for variable in DASHBOARD["templating"]["list"][1:]:
        found = rows(database, as_grafana_sends(variable["query"], chosen))
        chosen[variable["name"]] = sorted(value for row in found for value in row.values())
    assert chosen == {
        "project": [BUILT_IN],
        "case": [fleets.WORN],
        "metric": ["time"],
        "node": sorted(names),
        "unit": ["s"],
    }
    chart, results, environments = (
        rows(database, as_grafana_sends(panel["targets"][0]["rawSql"], chosen))
        for panel in DASHBOARD["panels"]
    )
    assert len(chart) == len(results) == 10 * 10 and len({row["metric"] for row in chart}) == 10
    assert [row["time"] for row in chart] == sorted(row["time"] for row in chart)
    assert [row["results"] for row in environments] == [10] * 10
