"""What the readers of documents, tables and folders keep apart, and what they name."""

import json
import os
from datetime import UTC, datetime
from functools import partial

import pytest
from pytest import approx

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.spelling import Dates, Spelling
from support.in_process import as_json, benchfleet
from support.result_files import read_content, read_path

DAY = 86400


@pytest.fixture
def read(tmp_path):
    return partial(read_content, tmp_path)


def test_hyperfine_2_gives_wall_times_under_the_names_of_version_1(read):
    def result(code=0, **more):
        runs = [{"time_wall_clock": {"value": time, "unit": "second"}} for time in (1, 2, 6)]
        summary = {
            "time_wall_clock": {"unit": "second", "median": 2},
            "instructions": {"median": 9},
        }
        runs = [run | {"exit_code": code} for run in runs]
        return {"command": "sort", "measurements": runs, "summary": summary, **more}

    results = [result(parameters={"n": "1"}), result(1, parameters={"n": "2"}), result(name="new")]
    document = {"schema_version": 2, "primary_metric": "instructions", "results": results}
    reading = read(document | {"metadata": {"start_time": "2026-03-01T10:00:00Z"}})
    assert reading.outcomes == {
        "sort/n=1": 2,
        "sort/n=1 (instructions)": 9,
        "sort/n=2": "failed",
        "new": 2,
        "new (instructions)": 9,
    }
    first = reading.entries[0]
    assert (first.samples, first.least, first.origin.time.hour) == ([1, 2, 6], 1, 10)
    with pytest.raises(BadInput, match="schema_version is 3"):
        read(document | {"schema_version": 3})


def test_llama_bench_names_a_test_by_its_model_and_unusual_settings(read):
    usual = {"build_commit": "abc", "model_filename": "models/tiny.gguf", "backends": "CPU"}
    usual |= {"n_threads": 8, "n_prompt": 0, "n_gen": 128, "n_batch": 2048, "flash_attn": -1}
    changes = ({}, {"n_prompt": 512, "n_gen": 0, "n_depth": 64}, {"flash_attn": 0, "new": "x"})
    tests = [usual | change | {"avg_ts": 30.5, "avg_ns": 4} for change in changes]
    reading = read(tests)
    assert reading.outcomes == {
        "tiny/tg128/CPU/threads=8": 30.5,
        "tiny/pp512@d64/CPU/threads=8": 30.5,
        "tiny/tg128/CPU/threads=8/flash_attn=0/new=x": 30.5,
    }
    assert (reading.entries[0].metric.better, reading.entries[0].origin.revision) == (
        "higher",
        "abc",
    )
    assert read("\n".join(map(json.dumps, tests))) == reading
    assert list(read(tests[0]).outcomes) == ["tiny/tg128/CPU/threads=8"]


def test_checkasm_gives_each_version_a_time_and_reports_failed_checks(read):
    version = {
        "adjustedTime": {"unit": "nsec", "mode": 20, "median": 21},
        "adjustedCycles": {"unit": "cycle", "mode": 60},
    }
    functions = {"sad": {"testName": "pixel", "versions": {"avx2": version}}}
    reading = read(
        {"checkasmVersion": "1", "numFailed": 2, "cpuInfo": ["X"], "functions": functions}
    )
    assert reading.outcomes == {"checkasm": "wrong", "sad/avx2": approx(20e-9)}
    assert (reading.entries[1].counters, reading.entries[1].origin.cpu.name) == (
        {"cycles": 60},
        "X",
    )


def test_two_jdks_in_one_file_differ_in_their_origins_and_not_their_names(read):
    score = {
        "benchmark": "a",
        "mode": "thrpt",
        "primaryMetric": {"score": 1, "scoreUnit": "ops/hr"},
    }
    jdks = [{"jdkVersion": "11.0.2"}, {"jdkVersion": "21.0.1", "vmName": "Other VM"}]
    entries = read([score | jdk for jdk in jdks]).entries
    assert [
        (entry.case, entry.metric.better, entry.origin.environment["jdk"]) for entry in entries
    ] == [
        ("a", "higher", "11.0.2"),
        ("a", "higher", "21.0.1 (Other VM)"),
    ]


def test_pyperfs_appended_runs_of_another_build_are_another_result(read):
    builds = ("", "", "'--disable-gil'")
    runs = [
        {
            "metadata": {"python_config_args": build, "date": f"2026-03-0{day}T10:00"},
            "values": [day],
        }
        for day, build in enumerate(builds, 1)
    ]
    metadata = {"name": "a", "python_version": "3.13.1 (64-bit)"}
    entries = read({"metadata": metadata, "benchmarks": [{"runs": runs}]}).entries
    assert [(entry.case, entry.value, entry.origin.environment["python"]) for entry in entries] == [
        ("a", 1.5, "3.13.1"),
        ("a", 3, "3.13.1t"),
    ]


def test_a_csv_tells_machines_commits_and_tools_by_their_usual_columns(read):
    text = (
        "case,value,unit,Host,SHA,CPU,java,size\na,1,s,n1,c1,Example 9,21,8\na,2,s,n2,c2,97.5,,9\n"
    )
    reading = read(text)
    first, second = (entry.origin for entry in reading.entries)
    assert (first.node, first.revision, first.cpu.name) == ("n1", "c1", "Example 9")
    assert (first.environment, second.node, second.cpu) == ({"jdk": "21"}, "n2", None)
    assert not reading.said


def test_repetitions_in_data_js_are_one_result_and_namesakes_are_not(read):
    def run(tool, *benches):
        rows = [dict(zip(("name", "value", "unit", "extra"), row, strict=False)) for row in benches]
        return [{"commit": {"id": "c"}, "date": 1, "tool": tool, "benches": rows}]

    repeated = [row for n in (1, 2, 9) for row in (("A", n, "s/op"), ("A - B/op", 8, "B/op"))]
    by_cpus = [("B", n, "s/op", f"5 times\n{n} procs") for n in (2, 4)]
    suites = {
        "go": run("go", *repeated, ("C", 1, "s/op"), *by_cpus, ("C", 7, "s/op")),
        "cpp": run("googlecpp", ("f", 1, "s/iter"), ("f", 3, "s/iter"), ("f_stddev", 1, "s/iter")),
        "jmh": run("jmh", ("g", 1, "s/op"), ("g", 3, "s/op")),
    }
    reading = read({"entries": suites})
    assert reading.outcomes == {
        **{"go/A": 2, "go/A - B/op": 8, "go/B-2": 2, "go/B-4": 4},
        **{"go/C (1 of 2)": 1, "go/C (2 of 2)": 7},
        **{"cpp/f": 2, "jmh/g (1 of 2)": 1, "jmh/g (2 of 2)": 3},
    }
    assert "f_stddev" in reading.said


def test_a_measure_keeps_its_history_when_others_are_added(tmp_path):
    for day, names in enumerate(
        (["rows"], ["cycles", "latency", "rows"], ["cycles", "latency"]), 1
    ):
        measures = {name: {"value": len(name)} for name in names}
        (file := tmp_path / "bmf.json").write_text(json.dumps({"parse": measures}))
        benchfleet("import", file, "--time", f"2026-03-0{day}")
    found = [(row["metric"], row["unit"]) for row in as_json("results", "--all", "--metric", "all")]
    assert sorted(found) == [
        *[("cycles", "cycles")] * 2,
        *[("latency", "s")] * 2,
        *[("value", "rows")] * 2,
    ]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('{"a": {"latency": {"value": 1}}, "a": {"latency": {"value": 2}}}', 'the first "a"'),
        ('{"a": {"latency": {"value": 1}}}\n{"other": 1}', "document 2"),
        ('{"benchmarks": [{"name": "a", "real_time": 1, "time_unit": "s", "hits": NaN}]}', "hits"),
        ("BM_a 1 ns 1 ns 5\ncase,value,unit\na,1,s\n", "line 1"),
        (
            '<Catch><TestCase name="a"><BenchmarkResults name="b"><mean value="1"/>'
            '</BenchmarkResults></TestCase><TestCase name="c"><Skip>no GPU</Skip>'
            "</TestCase></Catch>",
            "no GPU",
        ),
    ],
)
def test_what_is_left_out_of_a_document_is_named(read, content, said):
    assert said in read(content).said


def write_criterion(root, name, written, unit=None, run="new"):
    (folder := root / name / run).mkdir(parents=True)
    (folder / "benchmark.json").write_text(json.dumps({"full_id": name}))
    (folder / "sample.json").write_text(json.dumps({"iters": [2, 4], "times": [600, 1200]}))
    if unit:
        rows = f"a,6,{unit},2\na,12,{unit},4\n"
        (folder / "raw.csv").write_text(f"group,sample_measured_value,unit,iteration_count\n{rows}")
    os.utime(folder / "sample.json", (written, written))


def test_criterions_folder_gives_its_last_run_in_the_units_that_it_measured(tmp_path):
    write_criterion(tmp_path, "stale", DAY)
    write_criterion(tmp_path, "baseline", 31 * DAY, run="main")
    for step, (name, unit) in enumerate((("first", None), ("counted", "kcycles"), ("last", None))):
        write_criterion(tmp_path, name, 31 * DAY + 3000 * step, unit)
    reading = read_path(tmp_path)
    assert reading.outcomes == approx({"counted": 3, "first": 300e-9, "last": 300e-9})
    assert reading.entries[0].metric.unit == "kcycles"
    assert '"stale" was skipped: it is from an earlier run, on 1970-01-02' in reading.said
    assert "baseline/main" in reading.said
    assert list(read_path(tmp_path / "stale").outcomes) == ["stale"]


def test_asv_keeps_cpus_apart_and_names_what_it_cannot_place(tmp_path):
    results = {"a.track_score": 1, "a.time_none": {"result": [], "params": [[]]}}
    for folder, commit, cpu in (("box", 1, "Old"), ("box", 2, "New"), ("stray", 3, "Old")):
        (tmp_path / folder).mkdir(exist_ok=True)
        head = {"commit_hash": f"c{commit}", "date": commit, "params": {"cpu": cpu}}
        (tmp_path / folder / f"c{commit}.json").write_text(json.dumps(head | {"results": results}))
    (tmp_path / "box/machine.json").write_text("{}")
    reading = read_path(tmp_path)
    old, new = reading.entries
    assert old.origin.cpu.key != new.origin.cpu.key and old.metric.better == "unknown"
    assert "a.time_none" in reading.said and "the folder stray" in reading.said


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-01T15:10:00 00:00",
        "2026-03-01T20:40:00 05:30",
        "2026-03-01T16:10:00.000 0100",
        "2026-03-01 16:10:00  0100",
        "2026-03-01T16:10 01",
        "20260301T161000 0100",
        "2026-03-01T15-10",
        "2026-03-01_15-10-00",
        "2026-03-01 15.10",
        "1 March 2026, 3:10 pm",
    ],
)
def test_a_time_that_lost_its_plus_or_its_colons_is_still_that_time(text):
    assert Dates.read_one(text, Spelling()) == datetime(2026, 3, 1, 15, 10, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    ["2026-03-01 15:30 00:00", "Mar 1 2026 15:30:00 01:00", "Sun Mar 01 2026 09:30:00 GMT 0100"],
)
def test_no_part_of_a_time_replaces_another(text):
    with pytest.raises(BadInput, match="not a date"):
        Dates.read_one(text, Spelling())
