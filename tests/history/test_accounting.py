"""Whatever a file holds, each benchmark in it is stored, stored as failed, or named."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchfleet.agent.errors import BadInput
from support.result_files import read_content

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

_PRINTED = st.sampled_from(
    ["", "calls 7 0.5 seconds\n", "3 0.5 seconds\n", "n=3", "seed: 4\n", "\n", "load\t3 rows\n"]
)


def go(name, nanoseconds, printed, fails):
    ending = "panic: no\nexit status 2\nFAIL\tp\t1s" if fails else "PASS"
    figures = "" if fails else f"{1000:8}\t{nanoseconds:10} ns/op\n"
    return f"goos: linux\npkg: p\n{printed}{name}-8   \t{printed}{figures}{ending}\n"


def libtest(name, nanoseconds, printed, fails):
    outcome = "FAILED" if fails else f"{printed}bench: {nanoseconds:11,} ns/iter (+/- 1)"
    summary = "FAILED" if fails else "ok"
    return f"running 1 test\ntest {name} ... {outcome}\ntest result: {summary}. 0 passed\n"


def criterion(name, nanoseconds, printed, fails):
    times = " ".join([f"{nanoseconds} ns"] * 3)
    ending = "thread 'main' panicked at a.rs:1:1:\nno" if fails else f"{name}  time:   [{times}]"
    return f"Benchmarking {name}: Warming up for 3 s\n{printed}{ending}\n"


def unread(name, nanoseconds, printed, fails):
    return f"{name}  {nanoseconds} ns  {nanoseconds} ns  1000\n"


_BENCHMARKS = st.lists(
    st.tuples(
        st.sampled_from([go, libtest, criterion, unread]),
        st.integers(1, 10**7),
        _PRINTED,
        st.booleans(),
    ),
    max_size=6,
)


def log_of(benchmarks):
    """Return each benchmark's text and outcome, by name. The first is always there."""
    parts = {}
    for number, (tool, nanoseconds, printed, fails) in enumerate([(go, 1, "", False), *benchmarks]):
        name = f"BenchmarkN{number}" if tool is go else f"bench{number}"
        outcome = None if tool is unread else "failed" if fails else nanoseconds * 1e-9
        parts[name] = tool(name, nanoseconds, printed, fails), outcome
    return parts


@seeded
@given(_BENCHMARKS)
def test_each_benchmark_of_a_mixed_log_has_its_own_outcome(tmp_path_factory, benchmarks):
    parts = log_of(benchmarks)
    log = "".join(text for text, _ in parts.values())
    reading = read_content(tmp_path_factory.getbasetemp(), log)
    expected = {name: outcome for name, (_, outcome) in parts.items() if outcome}
    assert reading.outcomes == pytest.approx(expected)
    assert all(name in reading.said for name in parts.keys() - expected.keys())


@seeded
@given(_BENCHMARKS, st.sampled_from([go, libtest, criterion]), _PRINTED, st.data())
def test_a_log_cut_anywhere_has_no_wrong_figure_and_loses_no_begun_benchmark(
    tmp_path_factory, benchmarks, tool, printed, data
):
    before = "".join(text for text, _ in log_of(benchmarks).values())
    name = "BenchmarkLast" if tool is go else "last"
    last = tool(name, 123456, printed, False)
    begun = last.index(name) + len(name) + len(": Warming up for")
    cut = last[: data.draw(st.integers(min(begun, len(last)), len(last)))]
    outcomes = read_content(tmp_path_factory.getbasetemp(), before + cut).outcomes
    assert outcomes[name] in ("failed", pytest.approx(123456e-9))


def google_benchmark(rows):
    return {
        "benchmarks": [
            {"name": name, "real_time": value, "time_unit": "s", "error_occurred": not value}
            for name, value in rows
        ]
    }


def hyperfine(rows):
    return {
        "results": [
            {"command": name, "median": value or 1, "exit_codes": [0 if value else 1]}
            for name, value in rows
        ]
    }


def pyperf(rows):
    return {
        "benchmarks": [
            {"metadata": {"name": name}, "runs": [{"values": [value] if value else []}]}
            for name, value in rows
        ]
    }


def jmh(rows):
    return [
        {
            "benchmark": name,
            "mode": "avgt",
            "primaryMetric": {"score": value or "NaN", "scoreUnit": "s/op"},
        }
        for name, value in rows
    ]


def bencher(rows):
    return {name: {"latency": {"value": value * 1e9}} if value else {} for name, value in rows}


def custom(rows):
    return [{"name": name, "unit": "s", "value": value} for name, value in rows]


def data_js(rows):
    run = {"commit": {"id": "c1"}, "date": 1, "tool": "go", "benches": custom(rows)}
    return f"window.BENCHMARK_DATA = {json.dumps({'entries': {'suite': [run]}})}"


def checkasm(rows):
    def versions(value):
        estimate = {"unit": "nsec", "mode": (value or 0) * 1e9}
        return {"c": {"adjustedTime": estimate, "adjustedCycles": estimate}} if value else {}

    functions = {name: {"versions": versions(value)} for name, value in rows}
    return {"checkasmVersion": "1", "functions": functions}


def catch2(rows):
    def test(name, value):
        result = f'<BenchmarkResults name="b"><mean value="{value}e9"/></BenchmarkResults>'
        body = result if value else '<OverallResult success="false"/>'
        return f'<TestCase name="{name}">{body}</TestCase>'

    return f"<Catch2TestRun>{''.join(test(*row) for row in rows)}</Catch2TestRun>"


def table(rows):
    return "case,value,unit\n" + "".join(f"{name},{value or ''},s\n" for name, value in rows)


def jmh_csv(rows):
    lines = (f"{name},avgt,{value or ''},s/op\n" for name, value in rows)
    return "Benchmark,Mode,Score,Unit\n" + "".join(lines)


_JOINABLE = [
    google_benchmark,
    hyperfine,
    pyperf,
    jmh,
    bencher,
    custom,
    checkasm,
    catch2,
    table,
    jmh_csv,
]
_VALUES = st.lists(st.none() | st.integers(1, 999), max_size=4)


def written(tool, values, prefix):
    rows = [(f"{prefix}{number}x", value) for number, value in enumerate([1, *values])]
    content = tool(rows)
    return rows, content if isinstance(content, str) else json.dumps(content)


def assert_accounted(reading, rows):
    for name, value in rows:
        found = [outcome for case, outcome in reading.outcomes.items() if name in case]
        if value:
            assert found == [pytest.approx(value)]
        else:
            assert found in (["failed"], ["skipped"]) or (not found and name in reading.said)


@settings(seeded, max_examples=120)
@given(st.sampled_from([*_JOINABLE, data_js]), _VALUES, _VALUES)
def test_each_record_of_joined_documents_is_accounted_for(tmp_path_factory, tool, first, second):
    rows, text = written(tool, first, "a")
    more_rows, more_text = written(tool, second, "b") if tool in _JOINABLE else ([], "")
    reading = read_content(tmp_path_factory.getbasetemp(), f"{text}\n{more_text}")
    assert_accounted(reading, [*rows, *more_rows])


@seeded
@given(st.sampled_from([*_JOINABLE[:-2], data_js]), _VALUES, st.data())
def test_a_document_that_is_cut_short_is_refused(tmp_path_factory, tool, values, data):
    _, text = written(tool, values, "a")
    with pytest.raises(BadInput):
        read_content(
            tmp_path_factory.getbasetemp(), text[: data.draw(st.integers(0, len(text) - 1))]
        )
