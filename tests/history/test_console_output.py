"""What `go test` and `cargo bench` print, when it is not only results."""

import json
from functools import partial

import pytest
from pytest import approx

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import console
from benchfleet.agent.formats.console import UNNAMED_FAILURE
from support.result_files import read_content

HEADER = "goos: linux\ngoarch: amd64\npkg: example.invalid/a\ncpu: Example 9\n"
FIRST = f"{HEADER}BenchmarkOk-8   \t    1000\t  5 ns/op\n"
PANIC = "panic: no input\n\ngoroutine 7 [running]:\nexample.invalid/a.BenchmarkB.func1(0xc0)\n"
FAILED = "exit status 2\nFAIL\texample.invalid/a\t0.1s\nFAIL\n"
CRITERION = "Benchmarking ok: Warming up for 3 s\nok    time:   [4 ns 5 ns 6 ns]\n"
RUST_PANIC = "thread 'main' (7) panicked at a.rs:4:39:\nno input\n"
LIBTEST = "running 2 tests\ntest ok ... bench:   5 ns/iter (+/- 0)\n"


@pytest.fixture
def read(tmp_path):
    return partial(read_content, tmp_path)


@pytest.mark.parametrize(
    ("text", "case", "reason"),
    [
        (f"{FIRST}BenchmarkB-8 \t{PANIC}{FAILED}", "BenchmarkB", "panic: no input"),
        (f"{FIRST}{PANIC}{FAILED}", "BenchmarkB", "panic: no input"),
        (f"{FIRST}BenchmarkB\nBenchmarkB/x\n{PANIC}", "BenchmarkB/x", "panic: no input"),
        (f"{FIRST}BenchmarkB-8 \t100 0.5 seconds\n{PANIC}", "BenchmarkB", "panic"),
        (f"{FIRST}BenchmarkB-8 \tsignal: killed\n{FAILED}", "BenchmarkB", "killed"),
        (f"{FIRST}BenchmarkB-8 \t", "BenchmarkB", "ends before"),
        (f"{FIRST}BenchmarkB-8 \t     100\t 12 ns/o", "BenchmarkB", "ends before"),
        (f"{FIRST}BenchmarkB-8 \t     100\t NaN ns/op\nPASS\n", "BenchmarkB", "not a number"),
        (
            f"{FIRST}--- FAIL: BenchmarkB/x\n  a.go:9: no input\n--- FAIL: BenchmarkB\nFAIL\n",
            "BenchmarkB/x",
            "no input",
        ),
        (f"{FIRST}{FAILED}", "example.invalid/a", "FAIL"),
        (f"{FIRST}PASS\n--- FAIL: TestX (0.00s)\nFAIL\nFAIL\tb\t1s\n", "b", "TestX"),
        (f"FAIL\tb [build failed]\n{FIRST}PASS\nFAIL\n", "b", "build failed"),
        (f"{FIRST}PASS\nmake: *** [bench] Error 1\n", UNNAMED_FAILURE, "make"),
        (f"{CRITERION}Benchmarking b: Warming up for 3 s\n{RUST_PANIC}", "b", "no input"),
        (f"{CRITERION}Benchmarking b: Warming up for 3 s\n", "b", "never came"),
        (f"{CRITERION}{RUST_PANIC}", UNNAMED_FAILURE, "panicked"),
        (f"{CRITERION}Segmentation fault (core dumped)\n", UNNAMED_FAILURE, "Segmentation"),
        (
            f"{LIBTEST}test b ... FAILED\n---- b stdout ----\n{RUST_PANIC}test result: FAILED. 0\n",
            "b",
            "no input",
        ),
        (f"{LIBTEST}test b ... ", "b", "never came"),
        (LIBTEST, "cargo bench", "before its summary"),
    ],
)
def test_a_failure_is_a_failed_case_and_the_results_before_it_stay(read, text, case, reason):
    entries = read(text).entries
    assert [entry.value for entry in entries if entry.value] == [approx(5e-9)]
    (failure,) = [entry for entry in entries if not entry.value]
    assert (failure.case, failure.status) == (case, "failed") and reason in failure.reason


@pytest.mark.parametrize(
    "printed",
    [
        "calls 100 0.001 seconds\n",
        "100 0.5 seconds\n",
        "100 7 ns/op\n",
        "100\t0.5 seconds\n",
        "n=100",
        "cpu: 45%\ncommit: done\n",
        "BenchmarkB\n",
        "panic: it is recovered\n",
    ],
)
def test_what_a_benchmark_prints_is_not_its_result(read, printed):
    text = f"{FIRST}{printed}BenchmarkB-8 \t{printed}     100\t 1900 ns/op\nPASS\n"
    reading = read(text)
    assert reading.outcomes == approx({"BenchmarkOk": 5e-9, "BenchmarkB": 1.9e-6})
    assert reading.entries[0].origin == reading.entries[1].origin


def test_events_of_go_are_read_among_plain_lines_and_may_be_cut_short(read):
    events = "".join(
        json.dumps({"Action": "output", "Package": "a", "Output": part}) + "\n"
        for part in (FIRST, "BenchmarkB-8 \t", "     100\t 7 ns/op\n")
    )
    assert read(f"go: downloading b v1\n{events}").outcomes["BenchmarkB"] == approx(7e-9)
    assert read(events[:-9]).outcomes["BenchmarkB"] == "failed"


def test_a_log_may_begin_with_a_line_of_json(read):
    reading = read(f'{{"level": "info"}}\n{FIRST}PASS\n')
    assert reading.outcomes == approx({"BenchmarkOk": 5e-9}) and "document 1" in reading.said


def test_output_that_stops_between_two_benchmarks_is_said_to(read):
    assert "may be cut short" in read(FIRST).said
    assert not read(f"{FIRST}PASS\nok  \texample.invalid/a\t1.2s\n").said


def test_settings_apply_to_the_results_below_them(read):
    line = "BenchmarkA-{} \t 10\t {} ns/op\n".format
    text = (
        f"{HEADER}commit: c1\n{line(4, 1)}{line(4, 3)}commit: c2\n{line(4, 5)}PASS\n"
        f"goos: darwin\ngoarch: arm64\ncpu: Other 1\n{line(8, 7)}PASS\n"
        f"goos: linux\ngoarch: arm64\n{line(2, 9)}PASS\n"
    )
    found = [
        (entry.case, round(entry.value * 1e9), entry.origin.revision, entry.origin.cpu.name)
        for entry in read(text).entries
    ]
    assert found == [
        ("BenchmarkA", 2, "c1", "Example 9"),
        ("BenchmarkA", 5, "c2", "Example 9"),
        ("BenchmarkA", 7, "c2", "Other 1"),
        ("BenchmarkA", 9, "c2", "unnamed cpu under linux"),
    ]


def test_any_other_setting_that_differs_becomes_part_of_the_name(read):
    text = "team: x\ninput: small\nBenchmarkA 1 2 ns/op\ninput: big\nBenchmarkA 1 9 ns/op\n"
    assert list(read(text).outcomes) == ["BenchmarkA/input=small", "BenchmarkA/input=big"]


def test_a_figure_is_a_metric_if_it_has_a_direction_or_the_time_is_hidden(read):
    text = (
        "BenchmarkA 1 2 ns/op 0.9 hits 4 rows\nBenchmarkB 1 5 req/s 3 rows\n"
        "Unit hits assume=exact better=higher\n"
    )
    found = [(entry.case, entry.metric.unit, entry.metric.better) for entry in read(text).entries]
    assert found == [
        ("BenchmarkA", "s", "lower"),
        ("BenchmarkA", "hits", "higher"),
        ("BenchmarkB", "req/s", "higher"),
        ("BenchmarkB", "rows", "unknown"),
    ]
    with pytest.raises(BadInput, match="line 4: an earlier line"):
        read(f"{text}Unit hits better=lower\n")


def test_every_harness_in_a_log_is_read_or_named(read):
    lines = [
        "BenchmarkGo-8 \t 10\t 1 ns/op",
        "test own ... loaded 3 rows",
        "bench:       2 ns/iter (+/- 0) = 29 MB/s",
        "test later ... ignored",
        "\x1b[32mcriterion\x1b[0m  time:   [1 ┬╡s 3 ┬╡s 5 ┬╡s]",
        "counted  time:   [1 cycles 4 cycles 5 cycles]",
        "BM_copy    12.0 ns    12.0 ns   1000",
        "fib x 1,234 ops/sec ±0.74% (93 runs sampled)",
    ]
    reading = read("".join(f"2026-03-01T10:00:00.123Z {line}\n" for line in lines))
    assert reading.outcomes == approx(
        {"BenchmarkGo": 1e-9, "own": 2e-9, "criterion": 3e-6, "counted": 4}
    )
    assert reading.entries[-1].metric.unit == "cycles"
    assert all(part in reading.said for part in ("line 7", "BM_copy", "Benchmark.js", '"later"'))


def test_a_panic_that_a_passing_test_logs_is_no_failure():
    logged = "2026/01/01 12:00:00 recovered from panic: boom\n"
    results = "goos: linux\nBenchmarkA-4   \t    1000\t  100.0 ns/op\nPASS\n"
    assert [entry.status for entry in console.entries(logged + results)] == ["ok"]
    assert [entry.status for entry in console.entries(results + logged)] == ["ok", "failed"]
