"""Metrics and profiles of compiled programs, with the real perf and Valgrind."""

import pytest

from benchfleet.agent.metrics import processor
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.profilers import perf
from benchfleet.agent.suites import offers
from support import needs
from support.projects import Repo
from support.rounds import Rounds

MIB = 1 << 20
LIBRARY = """#include <stdlib.h>
#include <string.h>
static int spin(int turns) {
  volatile int sum = 0;
  for (int i = 0; i < turns * 1; i++) sum += i;
  return sum;
}
__attribute__((noinline)) int steady(void) {
  volatile int sum = 0;
  for (int i = 0; i < 5000; i++) sum ^= i;
  return sum;
}
int work(void) { return spin(5000) + steady(); }
void *volatile held[4];
void hold(void) {
  held[0] = memset(malloc(10 << 20), 1, 10 << 20);
  held[1] = 0;
  free(held[0]), free(held[1]);
}
"""
BENCHMARKS = """#include <benchmark/benchmark.h>
extern "C" { int work(); void hold(); }
static void set_up() { for (int i = 0; i < 1000000; i++) benchmark::DoNotOptimize(i); }
static void works(benchmark::State &state) { set_up(); for (auto _ : state) work(); set_up(); }
static void holds(benchmark::State &state) { for (auto _ : state) hold(); }
BENCHMARK(works);
BENCHMARK(holds);
BENCHMARK_MAIN();
"""
MAIN = "int work(void); int main(void) { for (int i = 0; i < 1000; i++) work(); }"
CONFIG = """project = "demo"
build = '''
cc -O2 -g -c lib.c && ccache c++ -O1 -c bench.cc && c++ bench.o lib.o -lbenchmark -o bench
cc -O2 main.c lib.c -o plain
'''
[[suite]]
name = "gb"
kind = "google-benchmark"
command = "bench"
[[suite]]
name = "whole"
kind = "command"
command = "./plain"
"""


@pytest.fixture
def rounds(tmp_path, monkeypatch):
    """In the working tree, `spin` takes three times as long, and `hold` a second block."""
    for tool in ("g++", "ccache", "valgrind"):
        needs.program(tool, tool)
    files = {"benchfleet.toml": CONFIG, "lib.c": LIBRARY, "bench.cc": BENCHMARKS, "main.c": MAIN}
    project = Repo(tmp_path / "demo", files)
    project.edit("lib.c", "turns * 1", "turns * 3")
    project.edit("lib.c", "held[1] = 0", "held[1] = memset(malloc(5 << 20), 1, 5 << 20)")

    def make(event=(1 << 20, 0)):
        for metric in processor.EVENTS:
            monkeypatch.setitem(processor.EVENTS, metric, event)
        return Rounds(project)

    return make


def place(function):
    return function.name, function.file, function.line, function.changed


def test_counts_leave_out_set_up_and_memory_leaves_out_the_program(rounds):
    measuring = rounds()
    (base, head), (whole_base, whole_head) = measuring.pairs(
        "instructions", "gb/works", "whole/wall"
    )
    assert 50_000 < base < 80_000 and head / base == pytest.approx(2, rel=0.1)
    assert whole_head - whole_base == pytest.approx(1000 * (head - base), rel=0.01)
    assert measuring.pairs("allocations", "gb/holds") == [[1, 2]]
    assert measuring.pairs("memory", "gb/holds")[0] == pytest.approx([10 * MIB, 15 * MIB], rel=0.1)
    for metric in ("mean", "p99"):
        assert all(1e-6 < side < 0.1 for side in measuring.pairs(metric, "gb/works")[0])


def test_a_hardware_counter_follows_the_librarys_timer(rounds):
    if reason := offers._not_counted((1, 1)):  # Nanoseconds on a CPU stand in for instructions.
        pytest.skip(reason)
    loop, whole = rounds((1, 1)).pairs("instructions", "gb/works", "whole/wall")
    assert 1e3 < loop[0] < 2e5 and 1e6 < whole[0] < 1e9


def test_massif_names_the_allocating_line(rounds):
    found = rounds().explain("gb/holds", "memory", 10 * MIB, 0.5)
    assert [place(function) for function in found.blamed] == [("hold", "lib.c", 17, True)]
    assert found.blamed[0].added == pytest.approx(5 * MIB, rel=0.01)


def test_without_perf_callgrind_finds_an_inlined_function(rounds, monkeypatch):
    monkeypatch.setattr(perf, "usable", lambda _: False)
    found = rounds().explain("gb/works")
    assert [place(function) for function in found.blamed] == [("spin", "lib.c", 5, True)]
    assert found.profiler == "callgrind" and "estimated" in found.note
    assert "set_up" not in {function.name for function in found.functions}


@pytest.mark.full
def test_perf_leaves_out_set_up_and_finds_sources_without_debugging_data(rounds):
    if not perf.usable(NodeSettings()):
        pytest.skip("perf is not installed, or not allowed")
    measuring = rounds()
    found = measuring.explain("gb/works")
    assert (found.profiler, place(found.functions[0])) == ("perf", ("spin", "lib.c", 5, True))
    assert sum(function.head for function in found.functions if function.name == "set_up") == 0
    assert sum(function.added for function in found.functions) == pytest.approx(1, abs=1e-3)
    whole = measuring.explain("whole/wall")
    assert place(whole.functions[0])[:3] == ("work", "lib.c", 13) and "-g" in whole.note


RUST = """#[inline(never)]
fn spin(turns: u64) -> u64 { (0..turns * 1).fold(0, |sum, i| std::hint::black_box(sum ^ i)) }
#[inline(never)]
fn steady() -> u64 { (0..10_000_000).fold(0, |sum, i| std::hint::black_box(sum | i)) }
fn main() { println!("{}", spin(10_000_000) + steady()); }
"""
GO = """package main

//go:noinline
func spin(turns int) (sum int) {
	for i := 0; i < turns*1; i++ { sum = sum*3 + i }
	return
}

//go:noinline
func steady() (sum int) {
	for i := 0; i < 20000000; i++ { sum = sum*5 + i }
	return
}
func main() { println(spin(20000000) + steady()) }
"""
EXTENSION = """import ctypes
library = ctypes.CDLL("./libwork.so")
def bench_work():
    return lambda: library.work()
"""
COMMAND = 'kind = "command"\ncommand = "./main"'


@pytest.mark.parametrize(
    ("tool", "files", "build", "suite", "line"),
    [
        (
            "cc",
            {"main.c": LIBRARY, "benchmarks/bench_it.py": EXTENSION},
            "cc -O2 -g -shared -fPIC main.c -o libwork.so",
            'kind = "python"',
            5,
        ),
        pytest.param(
            "rustc", {"main.rs": RUST}, "rustc -O -g main.rs", COMMAND, 2, marks=pytest.mark.full
        ),
        pytest.param("go", {"main.go": GO}, "go build main.go", COMMAND, 5, marks=pytest.mark.full),
    ],
)
def test_a_slower_function_is_found_under_python_in_rust_and_in_go(
    repo, tool, files, build, suite, line
):
    needs.program(tool, tool)
    config = f'project = "demo"\nbuild = "{build}"\n[[suite]]\nname = "s"\n{suite}\n'
    project, source = repo({"benchfleet.toml": config, **files}), next(iter(files))
    project.write(
        {source: files[source].replace("turns * 1", "turns * 5").replace("turns*1", "turns*5")}
    )
    measuring = Rounds(project)
    first = measuring.explain(next(iter(measuring.cases[0])), change=2).functions[0]
    assert first.name.endswith("spin") and place(first)[1:] == (source, line, True)
