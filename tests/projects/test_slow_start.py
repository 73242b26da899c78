"""Compiled benchmarks whose first calls are slow: several of them, in every run, or on head."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from benchfleet.agent.engine.messages import CaseRequest
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.suites.slow_start import SlowStart
from support import needs
from support.rounds import Rounds


def test_what_a_trial_finds_holds_for_both_sides_but_stops_only_its_own_count(tmp_path):
    trees = [SimpleNamespace(lasting=tmp_path, scratch=tmp_path / side) for side in "ab"]
    for tree in trees:
        tree.scratch.mkdir()
    base, head = (SlowStart(tree, "s/case") for tree in trees)
    base.look_for(0.003, 1, lambda seconds: 0.002)
    assert base.is_tried and not (base.is_found or head.is_tried)
    head.look_for(0.003, 1, lambda seconds: 1e-6)
    assert base.is_found
    base.check_countable()
    with pytest.raises(Refused, match="first calls"):
        head.check_countable()


def config(kind, build=None):
    building, command = (f"build = '{build}'", 'command = "bench"') if build else ("", "")
    return f'project = "demo"\n{building}\n[[suite]]\nname = "s"\nkind = "{kind}"\n{command}\n'


def warm_pairs(rounds, *names):
    """Each case's two measurements, which must be of later calls and not of the sleeping ones."""
    sides = (tuple(side[name] for side in rounds.cases) for name in names)
    timings = rounds.measure(*(CaseRequest(cases, compared=True) for cases in sides))
    assert not any(timing.failure for timing in timings), [timing.failure for timing in timings]
    pairs = [timing.replicates[0] for timing in timings]
    assert all(side.readings[0].value < 1e-4 for pair in pairs for side in pair)
    return pairs


GOOGLE = """#include <benchmark/benchmark.h>
#include <ctime>
void busy() { for (auto end = clock() + CLOCKS_PER_SEC / 500; clock() < end;); }
void each_run(benchmark::State& state) {
  bool built = false;
  for (auto _ : state) { if (!built) busy(); benchmark::DoNotOptimize(built = true); }
}
void cached(benchmark::State& state) {
  static long calls;
  for (auto _ : state) { if (calls < 16) busy(); benchmark::DoNotOptimize(++calls); }
}
BENCHMARK(each_run);
BENCHMARK(cached);
BENCHMARK_MAIN();
"""


@pytest.mark.full
def test_google_benchmark(repo):
    suite = config("google-benchmark", "g++ $CXXFLAGS bench.cc $LDFLAGS -lbenchmark -o bench")
    rounds = Rounds(repo({"benchfleet.toml": suite, "bench.cc": GOOGLE}))
    assert all(head.first_call > 0.001 for _, head in warm_pairs(rounds, "s/each_run", "s/cached"))
    needs.program("valgrind", "valgrind")
    assert "first calls" in rounds.timings("allocations", "s/each_run")[0].failure.reason


SLOWER_LATER = """#include <benchmark/benchmark.h>
#include <ctime>
void grows(benchmark::State& state) {
  static long calls;
  for (auto _ : state) {
    for (auto end = clock() + CLOCKS_PER_SEC * (calls++ ? 0.3 : 0.30); clock() < end;);
  }
}
BENCHMARK(grows);
BENCHMARK_MAIN();
"""


@pytest.mark.full
def test_a_long_first_call_does_not_stand_for_slower_later_ones(repo):
    suite = config("google-benchmark", "g++ $CXXFLAGS bench.cc $LDFLAGS -lbenchmark -o bench")
    project = repo({"benchfleet.toml": suite, "bench.cc": SLOWER_LATER})
    project.edit("bench.cc", "? 0.3", "? 0.6")
    rounds = Rounds(project)
    sides = tuple(side["s/grows"] for side in rounds.cases)
    ((base, head),) = rounds.measure(CaseRequest(sides, compared=True, turns=1))[0].replicates
    assert head.readings[0].value > 1.5 * base.readings[0].value  # The clock is the CPU's.


CATCH = """#include <catch2/catch.hpp>
#include <unistd.h>
TEST_CASE("cached") {
  long calls = 0;
  BENCHMARK("get") { return ++calls < 16 ? usleep(2000) : calls; };
}
TEST_CASE("lazy") { BENCHMARK("get") { static int table = 0; return table; }; }
"""


@pytest.mark.full
def test_catch2(repo):
    if not Path("/usr/include/catch2/catch.hpp").exists():
        needs.lacking("Catch2 (apt install catch2)")
    compiler = "ccache g++ $CXXFLAGS -DCATCH_CONFIG_ENABLE_BENCHMARKING"
    build = f"for file in *.cc; do {compiler} -c $file; done; g++ *.o $LDFLAGS -o bench"
    main = "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n"
    project = repo({"benchfleet.toml": config("catch2", build), "main.cc": main, "b.cc": CATCH})
    project.edit("b.cc", "table = 0", "table = usleep(50000)")
    _, (base, head) = warm_pairs(Rounds(project), "s/cached/get", "s/lazy/get")
    assert base.first_call and head.first_call >= 0.05


GO = """package demo

import ("fmt"; "testing"; "time")

var calls int

func BenchmarkCached(b *testing.B) {
	for i := 0; i < b.N; i++ {
		if calls++; calls < 16 { time.Sleep(3 * time.Millisecond) }
	}
}

func BenchmarkPrints(b *testing.B) {
	fmt.Println("BenchmarkPrints 1 5000000 ns/op")
	for i := 0; i < b.N; i++ { calls++ }
}
"""


@pytest.mark.full
def test_go(repo):
    needs.program("go", "golang-go")
    module = "module example.invalid/demo\n\ngo 1.19\n"
    rounds = Rounds(repo({"benchfleet.toml": config("go"), "go.mod": module, "a_test.go": GO}))
    warm_pairs(rounds, "s/BenchmarkCached", "s/BenchmarkPrints")


DEBIAN_CRATES = Path("/usr/share/cargo/registry")
RUST = {
    ".cargo/config.toml": '[source.crates-io]\nreplace-with = "debian"\n'
    f'[source.debian]\ndirectory = "{DEBIAN_CRATES}"\n',
    "Cargo.toml": '[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n'
    '[dev-dependencies]\ncriterion = "*"\n[[bench]]\nname = "speed"\nharness = false\n',
    "src/lib.rs": "",
    "benches/speed.rs": """use criterion::*;
fn sleep(ms: u64) { std::thread::sleep(std::time::Duration::from_millis(ms)) }
fn all(c: &mut Criterion) {
    let (mut calls, table) = (0u64, std::sync::Once::new());
    c.bench_function("cached", |b| b.iter(|| { calls += 1; if calls < 16 { sleep(3) }; calls }));
    c.bench_function("lazy #2", |b| b.iter(|| table.call_once(|| sleep(0))));
}
criterion_group!(benches, all);
criterion_main!(benches);
""",
}


@pytest.mark.full
def test_criterion(repo):
    needs.program("cargo", "cargo")
    if not list(DEBIAN_CRATES.glob("criterion-0*")):
        needs.lacking("criterion (apt install librust-criterion-dev)")
    project = repo({"benchfleet.toml": config("criterion"), **RUST})
    project.edit("benches/speed.rs", "sleep(0)", "sleep(50)")
    _, (base, head) = warm_pairs(Rounds(project), "s/cached", "s/lazy #2")
    assert base.first_call and head.first_call >= 0.05
