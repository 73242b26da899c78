import json
import os
from dataclasses import replace

import pytest

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.store import history, imports, results, runs
from support.histories import START, entries, import_file, store
from support.in_process import as_json, benchfleet
from support.simulation import lab_of, read

HEADER = "case,value,unit,time,revision,node\n"
FIRST, SECOND = "send,900,MB/s,2026-03-01,r1,a\n", "send,1.1,GB/s,2026-03-02,r2,a\n"


@pytest.fixture
def load(database, tmp_path):
    def load(text, **given):
        (tmp_path / "file").write_text(text)
        return import_file(database, tmp_path / "file", **given)

    return load


def stored(database):
    return read(database, results.find, every=True)


def test_the_same_file_or_a_longer_one_adds_only_what_is_new(database, load):
    assert load(HEADER + FIRST).results == 1
    again = load(HEADER + FIRST), load(HEADER + "\n" + FIRST)
    assert [(done.run, done.results) for done in again] == [(1, 0), (None, 0)]
    grown = load(HEADER + FIRST + SECOND)
    assert (grown.results, grown.known) == (1, 1)
    assert [(row.value, row.metric.unit) for row in stored(database)] == [
        (900, "MB/s"),
        (pytest.approx(1100), "MB/s"),
    ]
    assert len(read(database, runs.list_runs)) == 2


def test_rows_without_a_time_are_recognised_by_their_revision(database, load):
    load("case,value,unit,revision\na,1,s,r1\n")
    load("case,value,unit,revision\na,1,s,r1\na,1,s,r2\n")
    assert [row.revision for row in stored(database)] == ["r1", "r2"]


def test_a_file_goes_in_whole_or_not_at_all(database, load, monkeypatch):
    monkeypatch.setattr(imports, "_CHUNK", 1)
    with pytest.raises(BadInput, match="line 4"):
        load(HEADER + FIRST + SECOND + "send,x,MB/s,,,\n")
    with pytest.raises(BadInput, match="is in MB/s"):
        load(HEADER + FIRST + "send,3,ms,,,\n")
    assert stored(database) == read(database, runs.list_runs) == []


def test_flags_override_the_file_and_raw_samples_are_kept(database, load):
    document = {
        "context": {"host_name": "a"},
        "benchmarks": [{"name": "f", "real_time": time, "time_unit": "s"} for time in (1, 3)],
    }
    load(json.dumps(document), node="b", revision="r9", project="p", time=START.isoformat())
    (result,) = stored(database)
    assert (result.node, result.revision, result.project, result.measured_at) == (
        "b",
        "r9",
        "p",
        START,
    )
    assert read(database, results.samples, result.id) == [[1, 3]]


def test_a_side_branch_feeds_no_history(database, load):
    assert load(HEADER + SECOND, branch="feature").outside_history == 1
    assert [row.revision for row in read(database, results.find)] == ["r2"]
    load(HEADER + FIRST, branch="main")
    assert [row.revision for row in read(database, results.find)] == ["r1"]
    assert len(read(database, history.read, [1])[1].points) == 1


def test_a_history_is_in_commit_order_where_that_is_known(database):
    late_first = list(entries("f", "a", [2, 1]))
    for entry, committed in zip(late_first, (START.replace(day=9), START), strict=True):
        entry.origin = replace(entry.origin, committed=committed)
    store(database, late_first)
    assert [point.value for point in read(database, history.read, [1])[1].points] == [1, 2]


@pytest.mark.parametrize("style", ["json", "csv"])
def test_benchfleets_own_output_imports_into_another_database(tmp_path, style):
    (tmp_path / "in.csv").write_text(HEADER + FIRST + "=1+1,2,ms,2026-03-01,r1,a\n")
    assert (
        "bad.csv: No such file"
        in benchfleet(
            "import", tmp_path / "bad.csv", tmp_path / "in.csv", "--here", status=2
        ).stderr
    )
    (tmp_path / "out").write_text(benchfleet("results", "--format", style).stdout)
    other = ["--db", f"sqlite:///{tmp_path}/other.db"]
    benchfleet("import", tmp_path / "out", *other, *(["--here"] if style == "csv" else []))
    copied, original = ([row | {"id": 0} for row in as_json("results", *db)] for db in (other, []))
    assert copied == original
    assert next((row["case"], row["cpu"]) for row in as_json("results")) == (
        "=1+1",
        as_json("probe")["key"],
    )


def test_a_growing_file_follows_a_rename(database, load):
    load(HEADER + FIRST)
    lab_of(database).imports.rename("send", "transmit", None)
    load(HEADER + FIRST + SECOND)
    assert [(row.case, row.revision) for row in stored(database)] == [
        ("transmit", "r1"),
        ("transmit", "r2"),
    ]


def test_benchmarks_left_over_in_criterions_folder_are_not_new_results(database, tmp_path):
    def measure(name, revision):
        (folder := tmp_path / "criterion" / name / "new").mkdir(parents=True)
        (folder / "benchmark.json").write_text(json.dumps({"full_id": name}))
        (folder / "sample.json").write_text('{"iters": [1], "times": [5]}')
        os.utime(folder / "sample.json", (0, 1.7e9 + len(name) + 0.25))
        import_file(database, tmp_path / "criterion", revision=revision)

    measure("f", "r1")
    measure("gg", "r2")
    assert [(row.case, row.revision) for row in stored(database)] == [("f", "r1"), ("gg", "r2")]
