"""Every reader puts a series in the same order, whichever of its results have a commit time."""

import random
from datetime import timedelta

import pytest

from benchfleet.agent.formats.entry import Entry, Origin
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.store import history, results
from support.histories import START, noisy, store
from support.in_process import as_json, benchfleet
from support.projects import Repo
from support.simulation import lab_of, read


def measured(*commit_days):
    """A result for each day, whose value is that day's number. None has no commit time."""
    for day, commit_day in enumerate(commit_days, 1):
        committed = commit_day and START - timedelta(100 - commit_day)
        revision = f"commit-{commit_day}" if commit_day else f"undated-{day}"
        origin = Origin("demo", "ci", START + timedelta(day), revision, committed=committed)
        yield Entry("parse", origin, day)


def days(database, last=None):
    return [point.value for point in read(database, history.read, [1], last)[1].points]


@pytest.mark.parametrize(
    ("commit_days", "expected"),
    [
        ((3, 1, 2), [2, 3, 1]),
        ((2, 1, None, None), [2, 1, 3, 4]),
        ((None, None, 1), [1, 2, 3]),  # That commit was made before the others were measured.
        ((5, None, 1, 2), [3, 4, 1, 2]),
        ((5, None, 5), [1, 2, 3]),
    ],
)
def test_a_result_without_a_commit_time_follows_those_measured_before_it(
    database, commit_days, expected
):
    store(database, measured(*commit_days))
    assert days(database) == expected
    assert [result.value for result in read(database, results.find)] == expected[-1:]


def test_the_last_results_and_the_latest_are_the_end_of_the_whole_history(database):
    chance = random.Random(1)
    entries = measured(*(chance.choice([None, chance.randint(1, 30)]) for _ in range(25)))
    for entry in entries:
        store(database, [entry])
        whole = days(database)
        assert [days(database, last) for last in (1, 4)] == [whole[-1:], whole[-4:]]
        assert read(database, results.find)[0].value == whole[-1]


@pytest.mark.parametrize("clone_comes_first", [True, False])
def test_imports_with_and_without_a_clone_make_one_history(tmp_path, clone_comes_first):
    repo = Repo(tmp_path / "codec")
    commits = [repo.first, *(repo.commit({}) for _ in range(19))]
    values = noisy(20, at14=0.3)
    rows = [f"parse,{value},s,{commit}\n" for value, commit in zip(values, commits, strict=True)]
    (older := tmp_path / "older.csv").write_text("case,value,unit,revision\n" + "".join(rows[:14]))
    imports = [[older, "--repository", repo.folder]]
    for value, commit in zip(values[14:], commits[14:], strict=True):
        (file := tmp_path / f"{commit}.csv").write_text(f"case,value,unit\nparse,{value},s\n")
        imports.append([file, "--project", "codec", "--revision", commit, "--branch", "main"])
    for arguments in imports if clone_comes_first else [*imports[1:], imports[0]]:
        benchfleet("import", *arguments)

    (alert,) = as_json("alerts")
    assert (alert["kind"], alert["good"], alert["bad"]) == ("regression", *commits[13:15])
    assert as_json("results")[0]["revision"] == commits[-1]
    with Lab() as lab:
        rows = lab.histories.timeline(lab.histories.series_of("codec", "parse"), 100)
        assert [row.point.revision for row in rows] == commits
        assert [row.column for row in rows] == list(range(20))


def test_each_node_is_drawn_in_its_order_and_a_shared_revision_has_one_column(database):
    def undated(node, first_day, revisions):
        for day, revision in enumerate(revisions, first_day):
            yield Entry("parse", Origin("demo", node, START + timedelta(day), revision), day)

    store(database, undated("a", 1, "135"), undated("b", 10, "123451"))
    histories = lab_of(database).histories
    rows = histories.timeline(histories.series_of("demo", "parse"), 100)
    columns = {node: [row.column for row in rows if row.series.node == node] for node in "ab"}
    assert columns == {"a": [0, 2, 4], "b": [0, 1, 2, 3, 4, 5]}
