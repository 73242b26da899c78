"""`benchfleet run`, for real: the task process, workers and SQLite."""

import csv
import re
import signal
import subprocess
import sys
from functools import partial

import pytest

from support import needs
from support.commands import (
    BENCHFLEET,
    alive,
    as_json,
    benchfleet,
    command_line,
    descendants,
    wait_until,
)
from support.marks import sqlite_only_in_full

FIELDS = {
    "case",
    "suite",
    "params",
    "node",
    "cpu",
    "revision",
    "run",
    "status",
    "reason",
    "value",
    "unit",
    "rates",
}


def run_with_no_network(tmp_path, *patterns):
    """Run under strace, and check that no address was used."""
    trace = tmp_path / "trace"
    strace = [
        needs.program("strace", "strace"),
        "--follow-forks",
        "--seccomp-bpf",
        "--output",
        trace,
    ]
    strace += ["--trace=connect,bind,sendto,sendmsg,sendmmsg", "--signal=none", "--string-limit=0"]
    done = benchfleet("run", *patterns, "--time-limit", "0s", prefix=[*needs.namespaces(), *strace])

    assert "exited with 0" in trace.read_text() and "AF_INET" not in trace.read_text()
    return done


def test_a_run_of_each_suite_uses_no_network(tmp_path):
    cases = ["bandwidth/read/16KiB", "unary/clamp/f32/3840", "quantize/requantize/s32-u8/4194304"]
    run_with_no_network(tmp_path, *cases, "matmul/gemm/f32/64x64x64", "--threads", "1")
    stored = as_json("results")
    assert {row["suite"] for row in stored} == {"bandwidth", "unary", "quantize", "matmul"}
    assert all(row["low"] < row["value"] < row["high"] for row in stored)


@pytest.mark.full
def test_the_main_job_measures_all_four_suites_and_uses_no_network(tmp_path):
    done = run_with_no_network(tmp_path)
    headlines = done.stdout.partition("headline")[2]
    assert re.search(r"f32 gemm, one core .* GFLOP/s", headlines) and "memory read" in headlines
    assert "benchfleet dashboard" in done.stderr
    stored = as_json("results")
    assert {row["suite"] for row in stored} == {"bandwidth", "unary", "quantize", "matmul"}
    assert {row["status"] for row in stored} == {"ok"}
    assert all(row["low"] < row["value"] < row["high"] for row in stored)
    assert "generating, 4-bit weights" in benchfleet("report", "--model-size", 1).stdout


@sqlite_only_in_full
def test_run_prints_what_it_stores(database_url):
    rows = as_json(
        "run",
        "unary/clamp/f32/3840",
        "bandwidth/read/9000GiB",
        "--threads",
        "1,2",
        "--time-limit",
        "0s",
        "--db",
        database_url,
    )
    assert all(row.keys() >= FIELDS for row in rows)
    assert [(row["status"], row["value"] is None) for row in rows] == [("skipped", True)] * 2 + [
        ("ok", False)
    ] * 2
    clamp = rows[2]
    assert (clamp["case"], clamp["unit"], clamp["params"]["op"]) == (
        "unary/clamp/f32/3840",
        "s",
        "clamp",
    )
    assert clamp["rates"]["elements/s"] == pytest.approx(3840 / clamp["value"])
    assert clamp["cpu"] == as_json("probe")["key"]
    assert as_json("results", "--db", database_url) == rows
    assert (
        as_json("results", "unary", "--run", 1, "--on", "cores>=1", "--db", database_url)
        == rows[2:]
    )
    table = benchfleet("results", "--db", database_url).stdout
    assert "elem/s" in table and "9000GiB of memory" in table
    sheet = benchfleet("results", "--format", "csv", "--db", database_url).stdout
    assert float(list(csv.DictReader(sheet.splitlines()))[2]["value"]) == clamp["value"]


def test_a_case_that_times_out_makes_the_run_exit_3():
    done = benchfleet("run", "unary/abs/f32/1", "--timeout", "0.01s", status=3)
    assert "1 of 1 cases broke" in done.stderr
    assert [row["status"] for row in as_json("results")] == ["timeout"]


@pytest.mark.parametrize(
    "how", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.full), signal.SIGKILL]
)
def test_an_interrupted_run_keeps_its_rounds_and_leaves_no_process(how):
    command = [BENCHFLEET, "run", "bandwidth/read/?MiB", "--threads", "1"]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        next(line for line in process.stderr if "round 2" in line)
        wait_until(
            lambda: any(
                "workers/start.py" in command_line(child) for child in descendants(process.pid)
            )
        )
        family = descendants(process.pid)
        process.send_signal(how)
        if how != signal.SIGKILL:
            assert process.wait(60) == 130
            assert "Finished rounds are kept" in process.stderr.read()
    wait_until(lambda: not alive(family), seconds=20)
    assert {row["status"] for row in as_json("results")} == {"ok"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "unary/nothing"], "no case matches"),
        (["run", "--threads", "1,x"], '"x" is not a thread count'),
        (["run", "--isa", "mmx"], "unknown isa"),
        (["cases", "nothing"], "no case matches"),
        (["results", "--run", "7"], "there is no run 7"),
    ],
)
def test_bad_input_exits_2_with_the_cause(arguments, message):
    assert message in benchfleet(*arguments, status=2).stderr


def test_cases_lists_names_with_their_parts():
    listed = {row["case"]: row for row in as_json("cases")}
    assert listed["unary/convert/f32-qs8/5760"]["params"]["dtype"] == "f32-qs8"
    assert {"bandwidth/read/16KiB/threads=3", "quantize/requantize/s32-u8/4194304"} <= listed.keys()


@pytest.mark.parametrize("command", ["--help", "cases", "results"])
def test_commands_that_measure_nothing_load_neither_ray_nor_numba(command):
    log = benchfleet(command, prefix=[sys.executable, "-X", "importtime"]).stderr
    loaded = set(re.findall(r"\| +([\w.]+)$", log, re.MULTILINE))
    assert "typer" in loaded and not loaded & {"ray", "numba", "cpuinfo", "streamlit"}
