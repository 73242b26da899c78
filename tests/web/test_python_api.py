"""The Python API does what the commands do, with a database and through a server."""

from datetime import date

import pytest

from benchfleet.orchestrator.api import BadInput, Client
from support.projects import Repo, fixed

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
ABS = "unary/abs/f32/3840"
HISTORY = "case,value,unit,time\n" + "".join(
    f"parse,{1 + (day > 9) + day % 3 / 1000},s,2026-01-{day:02}T12:00\n" for day in range(1, 20)
)


@pytest.fixture(params=["database", "server"])
def client(request, api, database_url):
    served = request.param == "server"
    with Client(api.address if served else database_url, token=api.token("admin")) as opened:
        yield opened


def test_a_history_is_imported_read_compared_and_alerted_on(client, tmp_path):
    (file := tmp_path / "old.csv").write_text(HISTORY)
    imported = client.import_file(file, project="old", node="n")
    assert (imported.results, imported.failed, imported.note) == (19, 0, None)
    assert client.import_file(str(file), project="old", node="n").note == "nothing new"
    span = client.results("parse", since="2026-01-09", until=date(2026, 1, 10))
    assert list(span["value"]) == [1, 2.001] and list(span["status"]) == ["ok", "ok"]
    assert client.results(since="7d").empty
    (alert,) = client.alerts().itertuples()
    assert (alert.state, alert.cases, round(alert.change)) == ("open", ["parse"], 1)
    found = client.compare("dates", date(2026, 1, 9), "now", project="old")
    assert (bool(found), found.verdict, list(found.cases["case"])) == (
        False,
        "regressed",
        ["parse"],
    )
    assert client.compare("dates", "2026-01-12", "2026-01-15").cases["change"][0] == 0
    file.write_text("{")
    with pytest.raises(BadInput, match=r"old\.csv"):
        client.import_file(file)


def test_a_project_is_run_and_gated(client, api, tmp_path):
    repo = Repo(tmp_path / "repo", fixed(a=1, b=1))
    repo.write(fixed(a=2, b=1))
    with api.coordinating():
        found = client.gate(base="main", folder=repo.folder, on="node=builder")
        run = client.run(folder=repo.folder, revision="main", on="node=builder")
        ranks = client.rank("fixed/{}", folder=repo.folder, chosen="a", on="node=builder")
    assert not ranks and list(ranks.entries["entry"]) == ["b", "a"] and ranks.problem is None
    assert not found and found.problem is None and found.functions.empty
    verdicts = dict(zip(found.cases["case"], found.cases["verdict"], strict=True))
    assert verdicts == {"fixed/a": "regressed", "fixed/b": "unchanged"}
    assert client.judge(found.run).cases.equals(found.cases)
    assert client.judge(found.run, allow="fixed/a") and client.judge(found.run, "fixed/b")
    assert list(client.results(run=run)["revision"]) == [repo.first] * 2
    for wrong in ({"threshold": 2}, {"threshold": 0.02}, {"treshold": "2%"}, {"folder": tmp_path}):
        with pytest.raises(BadInput):
            client.gate(base="main", **{"folder": repo.folder} | wrong)


def test_samples_and_environments_come_on_request(client, api):
    with api.coordinating():
        run = client.run(ABS, on="node=a")
    (plain,), samples = client.results(run=run).to_dict("records"), client.samples(run=run)
    assert "samples" not in plain and not any(name.startswith("environment") for name in plain)
    assert set(samples["id"]) == {plain["id"]} and samples["round"].nunique() == plain["rounds"]
    assert samples["value"].min() <= plain["value"] <= samples["value"].max()
    described = client.results(run=run, environment=True)
    assert any(name.startswith("environment.") for name in described)
    assert client.samples("no-such-case").empty and "summary" in client.alerts()
