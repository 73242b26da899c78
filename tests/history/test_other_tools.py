"""Importing what asv, Go, JMH, Catch2, pyperf, Bencher and github-action-benchmark write."""

import gzip
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import console, read
from benchfleet.agent.formats.faults import explained
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.orchestrator.store import results
from support import simulation
from support.marks import sqlite_only_in_full
from support.projects import Repo

GO = """goos: linux
goarch: amd64
pkg: example.invalid/a
cpu: Example 9
BenchmarkParse/size-16-8   \t 1000\t  1200 ns/op\t  13.3 MB/s\t  64 B/op\t  2 allocs/op
BenchmarkParse/size-16-8   \t 1000\t  1000 ns/op\t  16.0 MB/s\t  64 B/op\t  2 allocs/op
BenchmarkLoud-8   \tit printed 3 things
     500\t  2.5 ns/op
    a_test.go:9: BenchmarkOther \t5 3 ns/op
--- FAIL: BenchmarkBad-8
pkg: example.invalid/b
BenchmarkLoud-8   \t 5\t  7e+06 ns/op
"""
FROM_GO = {
    "BenchmarkParse/size-16": 1.1e-6,
    "BenchmarkParse/size-16 (allocations)": 2,
    "example.invalid/a/BenchmarkLoud": 2.5e-9,
    "BenchmarkBad": "failed",
    "example.invalid/b/BenchmarkLoud": 7e-3,
}
CATCH = """Some banner
<?xml version="1.0" encoding="UTF-8"?>
<Catch2TestRun name="speed"><TestCase name="sort"><Section name="big">
<BenchmarkResults name="a &lt; b" samples="3" iterations="2">
<mean value="1.5e+06"/></BenchmarkResults>
</Section><OverallResult success="true"/></TestCase>
<TestCase name="bad"><BenchmarkResults name="x"><failed message="no"/></BenchmarkResults>
<OverallResult success="false"/></TestCase></Catch2TestRun>
"""


def jmh(mode, score, unit):
    return {
        "benchmark": "a.B.c",
        "mode": mode,
        "params": {"n": "1"},
        "primaryMetric": {"score": score, "scoreUnit": unit},
    }


def action_run(date, tool, value, unit):
    return {
        "commit": {"id": f"r{date}"},
        "date": date,
        "tool": tool,
        "benches": [{"name": "x", "value": value, "unit": unit}],
    }


PYPERF = {
    "version": "1.0",
    "metadata": {"name": "timeit", "unit": "second", "hostname": "a"},
    "benchmarks": [{"runs": [{"warmups": [[1, 9.0]]}, {"values": [1.0, 2.0]}, {"values": [6.0]}]}],
}
ACTION = {
    "entries": {"Go": [action_run(1, "go", 5, "ns/op\t 3 B/op"), action_run(2, "go", 3, "B/op")]}
}
FILES = {
    "go.txt": (GO, FROM_GO),
    "go.json": (
        "".join(
            json.dumps({"Action": "output", "Output": GO[at : at + 50]}) + "\n"
            for at in range(0, len(GO), 50)
        ),
        FROM_GO,
    ),
    "catch.xml": (CATCH, {"sort/big/a < b": 1.5e-3, "bad/x": "failed"}),
    "jmh.json": (
        json.dumps(
            [jmh("avgt", 2, "us/op"), jmh("thrpt", 5, "ops/ms"), jmh("ss", "NaN", "s/op")], indent=1
        ),
        {"a.B.c/n=1/mode=avgt": 2e-6, "a.B.c/n=1/mode=thrpt": 5, "a.B.c/n=1/mode=ss": "failed"},
    ),
    "jmh.csv": (
        '"Benchmark","Mode","Threads","Samples","Score","Score Error (99,9%)",'
        '"Unit","Param: maxN"\n'
        '"a.B.c","avgt",4,5,"2,500000","0,100000","us/op",1\n'
        '"a.B.c:gc.count","avgt",4,5,"7,000000",NaN,"counts",1\n'
        '"a.B.d","thrpt",1,5,NaN,NaN,"ops/hr",\n',
        {"a.B.c/maxN=1/threads=4": 2.5e-6, "a.B.d": "failed"},
    ),
    "table.csv": ("case,value,unit\nstart,2,µs\n", {"start": 2e-6}),
    "cargo.txt": (
        "test a b ... bench:      46,993.50 ns/iter (+/- 348)\nc  time:   [1 µs 2 µs 3 µs]\n",
        {"a b": 46993.5e-9, "c": 2e-6},
    ),
    "custom.json": (
        json.dumps([{"name": "a", "unit": "ms", "value": value} for value in (1, "2", 9)]),
        {"a": 2e-3},
    ),
    "pyperf.json": (json.dumps(PYPERF), {"timeit": 3}),
    "bmf.json": (
        json.dumps({"benchmarks": {"throughput": {"value": 4}, "Latency": {"value": 88.0}}}),
        {"benchmarks (latency)": 88e-9, "benchmarks (throughput)": 4},
    ),
    "data.js": (
        f"window.BENCHMARK_DATA = {json.dumps(ACTION, indent=1)};\n",
        {"Go/x": 5e-9, "Go/x (B/op, lower is better)": 3},
    ),
}


def values(path):
    with explained(path):
        found = list(read.entries(path, Spelling()))
    return {
        result.case
        + ("" if result.metric.is_first else f" ({result.metric.short_name})"): result.value
        or result.status
        for result in found
    }


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_each_format_gives_its_values_however_it_was_saved(tmp_path, name, encoding, newline):
    text, expected = FILES[name]
    (tmp_path / name).write_text(f"\n{text}\n", encoding, newline=newline)
    assert values(tmp_path / name) == pytest.approx(expected)


def test_pyperf_may_be_compressed(tmp_path):
    (file := tmp_path / "a.json.gz").write_bytes(
        packed := gzip.compress(json.dumps(PYPERF).encode())
    )
    assert values(file) == {"timeit": 3}
    file.write_bytes(packed[:-20])
    with pytest.raises(BadInput, match="cut short"):
        values(file)


@given(st.sampled_from(list(FILES)), st.data())
def test_a_damaged_file_is_read_or_refused_and_nothing_else(tmp_path_factory, name, data):
    text, file = FILES[name][0], tmp_path_factory.getbasetemp() / name
    at = data.draw(st.integers(0, len(text)))
    file.write_text(
        text[:at]
        + data.draw(st.sampled_from(["", "-", "9e999", '"', " "]))
        + text[at + data.draw(st.integers(0, 30)) :]
    )
    try:
        assert all(
            isinstance(value, str) or math.isfinite(value) for value in values(file).values()
        )
    except BadInput as error:
        assert name in str(error)


def test_go_keeps_the_number_of_cpus_only_where_it_varies():
    found = console.entries("BenchmarkA 1 2 ns/op\nBenchmarkA-4 1 1 ns/op\n")
    assert [entry.case for entry in found] == ["BenchmarkA", "BenchmarkA-4"]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('{"Title": "x", "HostEnvironmentInfo": {}, "Benchmarks": []}', "BenchmarkDotNet"),
        ("<testsuites/>", "JUnit"),
        ("Benchmark  (n)  Mode  Cnt  Score  Error  Units\n", "-rf json"),
        ("fib x 1,234 ops/sec ±0.74% (93 runs sampled)\n", "Benchmark.js"),
        ("command,mean,stddev,median\nls,1,0,1\n", "--export-json"),
        ('[{"Julia": "1.7", "BenchmarkTools": "1.0"}, []]', "Julia"),
        ('{"reason":"benchmark-complete","id":"a"}\n' * 2, "cargo-criterion"),
        ("name,suffix,cycles,stddev,nanoseconds\n", "checkasm's text or CSV"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, text, named):
    (tmp_path / "file").write_text(text)
    with pytest.raises(BadInput, match=named):
        values(tmp_path / "file")


def write_asv(folder, commit, date, body, environment="py3", machine="box"):
    (folder / machine).mkdir(parents=True, exist_ok=True)
    (folder / machine / "machine.json").write_text("{}")
    described = {"version": 2, "a.track_rows": {"unit": "rows", "version": "new"}}
    (folder / "benchmarks.json").write_text(json.dumps(described))
    head = {
        "commit_hash": commit,
        "date": date,
        "env_name": environment,
        "params": {"machine": machine},
    }
    (folder / machine / f"{commit[:8]}-{environment}.json").write_text(json.dumps(head | body))


def rows(value):
    return {
        "version": 2,
        "result_columns": ["result", "params", "version"],
        "results": {"a.track_rows": [[value], [], "new"]},
    }


def test_asv_in_both_formats_with_parameters_and_environments(tmp_path):
    old = {
        "a.time_x": {"result": [1.0, None, math.nan, 4.0], "params": [["1", "2"], ["'a'", "None"]]},
        "a.mem_y": 64,
    }
    write_asv(tmp_path, "1" * 40, 1e12, {"version": 1, "results": old})
    write_asv(tmp_path, "2" * 40, 2e12, rows(7))
    write_asv(tmp_path, "2" * 40, 2e12, rows(9), "py4")
    assert values(tmp_path) == {
        "asv/a.time_x(1, 'a')": 1,
        "asv/a.time_x(1, None)": "failed",
        "asv/a.time_x(2, 'a')": "skipped",
        "asv/a.time_x(2, None)": 4,
        "asv/a.mem_y": 64,
        "asv/a.track_rows": 7,
        "asv/a.track_rows/env=py4": 9,
    }
    later = {"result_columns": ["result", "started_at"], "results": {"a.track_rows": [[5], 4e12]}}
    write_asv(tmp_path, "2" * 40, 2e12, rows(0) | later, "py2")
    assert values(tmp_path)["asv/a.track_rows"] == 7
    write_asv(tmp_path, "3" * 40, 3e12, rows(1) | {"version": 3})
    with pytest.raises(BadInput, match=r"33333333-py3\.json: it is in asv's format 3"):
        values(tmp_path)


@sqlite_only_in_full
def test_an_asv_history_follows_the_clone_and_goes_on_in_a_run(database, database_url, tmp_path):
    suite = "def track_rows():\n    return 3\ntrack_rows.unit = 'rows'"
    files = {"asv.conf.json": "{}", "benchmarks/__init__.py": "", "benchmarks/a.py": suite}
    project, folder = Repo(tmp_path / "demo", files), tmp_path / ".asv/results"
    project.run("init")
    second = project.commit({})
    project.git("switch", "--create", "side")
    side = project.commit({"other": ""})
    project.git("switch", "main")
    third = project.commit({"more": ""})
    # Their dates are in the wrong order, as after a rebase.
    for commit, date, value in (
        (project.first, 1.6e12, 1),
        (second, 1.5e12, 2),
        (side, 1.7e12, 99),
    ):
        write_asv(folder, commit, date, rows(value))
    importing = ("import", folder, "--repository", ".", "--db", database_url)
    project.run(*importing)
    project.run("run", "--node", "box", "--db", database_url)
    write_asv(folder, third, 1.8e12, rows(4))
    assert project.json(*importing)[0]["results"] == 1
    found = simulation.read(database, results.find, every=True)
    assert len({row.series for row in found}) == 1 and {row.project for row in found} == {"demo"}
    ordered = sorted(
        (row for row in found if row.in_history), key=lambda row: (row.position, row.value)
    )
    assert [row.value for row in ordered] == [1, 2, 3, 4]
    write_asv(folder, third, 1.8e12, rows(4), machine="other")
    assert "merge its machines" in project.run(*importing, "--node", "box", status=2).stderr
