"""The metrics beside time, of Python suites and of a benchmark's own counters."""

import shutil

import pytest

from benchfleet.agent.metrics import processor
from benchfleet.agent.profilers import tools
from benchfleet.agent.suites import offers
from support import needs
from support.projects import fixed
from support.rounds import Rounds

MIB = 1 << 20
PYTHON = 'project = "demo"\n[[suite]]\nname = "py"\nkind = "python"\n'
PYTEST = 'project = "demo"\n[[suite]]\nname = "t"\nkind = "pytest"\n'
TASK_CLOCK = (1, 1)  # A counter that every kernel has: nanoseconds on a CPU.


def changed(repo, benchmarks, config=PYTHON, file="benchmarks/bench_it.py"):
    """A project in which `size.N` is 1 on main, and 2 in the working tree."""
    made = repo(
        {"benchfleet.toml": config, file: f"from size import N\n{benchmarks}", "size.py": "N = 1"}
    )
    made.write({"size.py": "N = 2"})
    return made


def test_memory_is_what_the_call_adds_natively_and_in_children_too(repo):
    project = changed(
        repo,
        """
import ctypes, subprocess, sys
def bench_after_a_large_set_up():
    kept, freed = b"x" * (60 << 20), b"x" * (90 << 20)
    del freed
    return lambda: len(kept) + len(b"y" * (N * 20 << 20))
def bench_native():
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    return lambda: libc.free(ctypes.memset(libc.malloc(N * 20 << 20), 1, N * 20 << 20))
def bench_children():
    hold = [sys.executable, "-Sc", "import sys; x = b'x' * (20 << 20); print(flush=True); input()"]
    def call():
        children = [subprocess.Popen(hold, stdin=-1, stdout=-1) for _ in range(N)]
        [child.stdout.readline() for child in children]
        subprocess.run(["sleep", "0.3"])
        [child.communicate(b"\\n") for child in children]
    return call
""",
    )
    rounds = Rounds(project)
    for base, head in rounds.pairs("memory", *rounds.cases[0]):
        assert (base, head) == pytest.approx((21 * MIB, 42 * MIB), rel=0.15)


def test_a_gate_fails_on_memory_from_none_and_names_the_line(repo):
    config = PYTHON + 'metrics = ["memory"]\n'
    project = repo(
        {
            "benchfleet.toml": config,
            "benchmarks/bench_it.py": "import lib\nbench_it = lambda: lib.work\n",
            "lib.py": "def work():\n    pass\n",
        }
    )
    project.write({"lib.py": "def work():\n    pass\n    return b'x' * (40 << 20)\n"})
    found = project.json("gate", "--base", "main", "--metric", "memory", status=1)
    (case,), (why,) = found["cases"], found["explanations"]
    assert case["verdict"] == "regressed" and case["head"] == pytest.approx(40 * MIB, rel=0.05)
    first = why["functions"][0]
    assert (first["name"], first["file"], first["line"]) == ("work", "lib.py", 3)
    assert first["blamed"] and first["changed"]
    assert (
        found["reproduce"]
        == f"benchfleet gate --local --base {project.first} --metric memory py/bench_it"
    )


def test_allocations_are_counted_in_the_timed_call_alone(repo):
    tests = """
def make(count):
    return [object() for _ in range(count)]
def test_plain(benchmark):
    benchmark(make, 200 * N)
def test_with_set_up(benchmark):
    benchmark.pedantic(make, setup=lambda: ((200 * N,), {}) if make(5000) else None, rounds=5)
def test_once(benchmark):
    benchmark.pedantic(make, (200 * N,), rounds=1)
"""
    rounds = Rounds(changed(repo, tests, PYTEST, "tests/test_it.py"))
    for base, head in rounds.pairs("allocations", *rounds.cases[0]):
        assert 200 <= base < 300 and 400 <= head < 650


LOOPS = """
import subprocess
def bench_loop():
    sum(range(3_000_000))
    return lambda: sum(range(100_000 + 1000 * N))
def bench_child():
    return lambda: subprocess.run("true")
"""


@pytest.fixture
def counters(monkeypatch):
    """Have the hardware's counters stood in for by a software event, or by none."""

    def use(event):
        for metric in processor.EVENTS:
            monkeypatch.setitem(processor.EVENTS, metric, event)

    return use


@pytest.mark.full
def test_valgrind_sees_one_percent_and_refuses_what_it_would_miss(repo, counters):
    needs.program("valgrind", "valgrind")
    counters((1 << 20, 0))
    loop, child = Rounds(changed(repo, LOOPS)).timings(
        "instructions", "py/bench_loop", "py/bench_child"
    )
    base, head = (side.readings[0] for side in loop.replicates[0])
    assert base.metric.name == "instructions, Valgrind"
    assert head.value / base.value == pytest.approx(1.01, abs=0.003)
    assert child.failure.unmeasured and "other processes" in child.failure.reason


def test_a_hardware_count_is_a_series_apart_from_valgrinds(repo, counters):
    counters(TASK_CLOCK)
    if reason := offers._not_counted(TASK_CLOCK):
        pytest.skip(reason)
    project = changed(repo, LOOPS)
    (count,) = project.json("run", "py/bench_loop", "--metric", "instructions")
    assert (count["metric"], count["metric_source"]) == ("instructions", "hardware")
    assert 1e5 < count["value"] < 2e7  # Nanoseconds of one call, and none of the set-up.
    exported = project.run("results", "--metric", "instructions", "--format", "csv").stdout
    project.write({"simulated.csv": exported.replace("hardware", "Valgrind")})
    project.run("import", "simulated.csv")
    found = project.json("results", "--metric", "instructions")
    assert sorted(row["metric_source"] for row in found) == ["Valgrind", "hardware"]


def test_a_metric_that_this_machine_lacks_says_what_to_install_and_never_passes(
    repo, counters, monkeypatch
):
    counters((1 << 20, 0))
    monkeypatch.setattr(tools, "find", lambda _, name: name != "valgrind" and shutil.which(name))
    project = changed(repo, LOOPS)
    (case,) = project.gate("py/bench_loop", "--metric", "instructions", status=4).values()
    assert case["verdict"] == "unmeasured" and "apt install valgrind" in case["reason"]
    (result,) = project.json("run", "py/bench_loop", "--metric", "cycles")
    assert result["status"] == "skipped" and "no such hardware counter" in result["reason"]


STALLS = """
import itertools, time
def bench_stall():
    calls = itertools.count(1)
    return lambda: time.sleep(0.02) if N == 2 and next(calls) % 100 == 0 else sum(range(500))
"""


@pytest.mark.full
def test_a_stall_in_one_call_of_a_hundred_fails_at_the_defaults_in_the_cases_one_row(repo):
    project = changed(repo, STALLS)
    (case,) = project.gate("--threshold", "100%", status=1).values()
    assert (case["metric"], case["basis"], case["verdict"]) == ("time", "mean", "regressed")
    ((base, head),) = Rounds(project).pairs("p99", "py/bench_stall")
    assert head >= 0.02 > base


def test_extra_info_is_judged_in_the_direction_that_base_gives(repo):
    config = PYTEST + 'counters = { ratio = "higher" }\n'
    tests = """
def test_packs(benchmark):
    benchmark(int)
    benchmark.extra_info.update(ratio=4 / N, codec="text")
def test_has_none(benchmark):
    benchmark(int)
"""
    project = changed(repo, tests, config, "tests/test_it.py")
    rounds = Rounds(project)
    assert rounds.pairs("ratio", "t/tests/test_it.py::test_packs") == [[4, 2]]


def reporting(counters, ratio):
    first = f'{{"case": "a", "value": 1, "unit": "s", "counters": {{{ratio}}}}}'
    rows = f'[{first}, {{"case": "b", "value": 1, "unit": "s"}}]'
    return {
        "benchfleet.toml": fixed(rest=f"counters = {{ {counters} }}\n")["benchfleet.toml"],
        "values.csv": rows,
    }


@pytest.mark.parametrize(
    ("head", "status", "verdict"),
    [
        (reporting('size = "higher"', '"size": 2'), 1, "regressed"),
        (reporting('size = "lower"', '"size": 2'), 1, "regressed"),
        (reporting('size = "higher"', '"size": 8'), 0, "improved"),
        (reporting("", ""), 4, "unmeasured"),
    ],
)
def test_a_reports_counter_cannot_be_turned_round_or_dropped(repo, head, status, verdict):
    project = repo(reporting('size = "higher"', '"size": 4'))
    project.write(head)
    found = project.json("gate", "--base", "main", status=status)["cases"]
    assert {(row["case"], row["metric"]): row["verdict"] for row in found} == {
        ("fixed/a", "size"): verdict,
        ("fixed/a", "time"): "unchanged",
        ("fixed/b", "time"): "unchanged",
    }


def test_a_misspelt_counter_does_not_pass(repo):
    project = repo(reporting('sise = "higher"', '"size": 4'))
    assert "reports sise" in project.run("gate", "--base", "main", status=4).stderr
