"""Compiled benchmarks that their tools would time wrongly, for too long, or not at all."""

import platform
from pathlib import Path

import pytest

from benchfleet.agent.measure.describe import describe
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.profilers import valgrind_level
from support import needs
from support.rounds import Rounds

pytestmark = pytest.mark.full

MIB = 1 << 20


def config(kind, build="", **keys):
    lines = ['project = "demo"', f"build = '{build}'" if build else "", "[[suite]]", 'name = "s"']
    return "\n".join([*lines, f'kind = "{kind}"', *(f"{k} = {v!r}" for k, v in keys.items()), ""])


def untimed(rounds):
    return {name: case.reason for name, case in rounds.cases[1].items() if case.status != "ok"}


def timed(rounds):
    return {name for name, case in rounds.cases[1].items() if case.status == "ok"}


def same_body(rounds, old, new):
    return rounds.cases[0][old].body == rounds.cases[1][new].body != ""


GOOGLE = """#include <benchmark/benchmark.h>
#include <unistd.h>
#include <cstring>
#include <vector>
int spin(long n) { for (long i = 0; i < n * 1; i++) benchmark::DoNotOptimize(i); return 1; }
void spins(benchmark::State& state) { for (auto _ : state) spin(100); }
void lazy(benchmark::State& state) {
  for (auto _ : state) { static int table = usleep(300000); spin(100 + table); }
}
void leaks(benchmark::State& state) {
  std::vector<std::vector<char>> kept;
  for (auto _ : state) { kept.emplace_back(20000, 1); kept.pop_back(); }
}
void old_name(benchmark::State& state) { for (auto _ : state) spin(state.range(0)); }
void forgotten(benchmark::State& state) { for (auto _ : state) spin(1); }
void DISABLED_off(benchmark::State& state) { for (auto _ : state) spin(2); }
void unwanted(benchmark::State& state) { for (auto _ : state) spin(3); }
BENCHMARK(spins)->MinTime(1000)->MinWarmUpTime(1000)->Repetitions(1000);
BENCHMARK(spins)->Iterations(100000000000);
BENCHMARK(spins)->Iterations(7);
BENCHMARK(lazy);
BENCHMARK(leaks);
BENCHMARK(old_name)->Arg(8);
BENCHMARK(DISABLED_off);
BENCHMARK(unwanted);
struct Manager : benchmark::MemoryManager {
  void Start() {}
  void Stop(Result*) {}
  void Stop(Result&) {}
} manager;
int registered = (benchmark::RegisterMemoryManager(&manager), 0);
BENCHMARK_MAIN();
"""


def test_google_benchmark(repo):
    needs.program("valgrind", "valgrind")
    build = "g++ -O1 $CXXFLAGS bench.cc $LDFLAGS -lbenchmark -o bench"
    command = "bench --benchmark_filter=-unwanted --benchmark_min_warmup_time=1000"
    project = repo(
        {
            "benchfleet.toml": config("google-benchmark", build, command=command),
            "bench.cc": GOOGLE,
            "unbuilt.cc": "BENCHMARK(elsewhere);\n",
            "third_party/theirs.cc": "BENCHMARK(theirs);\n",
        }
    )
    for old, new in (("n * 1", "n * 4"), ("old_name", "new_name"), ("kept.pop_back();", "")):
        project.edit("bench.cc", old, new)
    rounds = Rounds(project)
    assert untimed(rounds) == {
        "s/forgotten": "it is not registered (bench.cc:15)",
        "s/off": "its name begins with DISABLED_ (bench.cc:24)",
        "s/elsewhere": "no program of the suite lists it (unbuilt.cc:1)",
    }
    assert same_body(rounds, "s/old_name/8", "s/new_name/8")
    long = "s/spins/min_time:1000.000/min_warmup_time:1000.000/repeats:1000"
    many, few = "s/spins/iterations:100000000000", "s/spins/iterations:7"
    sides = [
        timing.replicates[0][0] for timing in rounds.timings("time", long, many, few, "s/lazy")
    ]
    assert [bool(side.reason) for side in sides] == [False, True, False, False]
    assert sides[-1].readings[0].value < 0.01  # Far from the 0.3 s of its first call.
    assert rounds.pairs("mean", "s/lazy")[0][0] < 0.01
    for base, head in rounds.pairs("instructions", long, "s/lazy"):
        assert 300 < base < 600 and head / base == pytest.approx(4, 0.1)
    ((base, head),) = rounds.pairs("memory", "s/leaks")
    assert base < 2 * MIB and head > 100 * MIB


CATCH = {
    "main.cc": """#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
int main(int count, char** words) { return Catch::Session().run(count, words); }
#else
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
#endif
""",
    "timing.hpp": """#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/benchmark/catch_benchmark.hpp>
#include <catch2/catch_test_macros.hpp>
#else
#include <catch2/catch.hpp>
#define SKIP(why) return
#endif
inline void time_it(const char* name) { BENCHMARK(name) { return 1; }; }
""",
    "table.cc": '#include "timing.hpp"\nTEST_CASE("table") { time_it("lookup"); }\n',
    "speed.cc": """#include "timing.hpp"
#include <unistd.h>
#include <csignal>
TEST_CASE("crashes") { raise(SIGSEGV); BENCHMARK("never") { return 2; }; }
TEST_CASE("exits") { _exit(0); }
TEST_CASE("skips") { SKIP("not here"); BENCHMARK("unreached") { return 3; }; }
TEST_CASE("unwanted", "[slow]") { BENCHMARK("long") { return 4; }; }
TEST_CASE("hidden", "[.]") {
  BENCHMARK("old name") { static int table = usleep(20000); return table; };
}
""",
}


def test_catch2(repo):
    if not Path("/usr/include/catch2").exists():
        needs.lacking("Catch2 (apt install catch2)")
    compiler = "ccache g++ $CXXFLAGS -DCATCH_CONFIG_ENABLE_BENCHMARKING"
    build = f"for file in *.cc; do {compiler} -c $file; done; g++ *.o $LDFLAGS -o bench"
    command = "bench ~[slow] --benchmark-samples 100000000 -r console"
    project = repo({"benchfleet.toml": config("catch2", build, command=command), **CATCH})
    project.edit("speed.cc", "old name", "new name")
    rounds = Rounds(project)
    assert timed(rounds) == {"s/table/lookup", "s/hidden/new name"}
    assert same_body(rounds, "s/hidden/old name", "s/hidden/new name")
    statuses = {name: rounds.cases[1][name].status for name in untimed(rounds)}
    assert statuses == {"s/crashes": "failed", "s/exits": "failed", "s/skips/unreached": "skipped"}
    rounds.cases[0]["s/hidden/new name"] = rounds.cases[0]["s/hidden/old name"]
    assert rounds.pairs("time", "s/hidden/new name", "s/table/lookup")[0][0] < 0.001


GO = {
    "go.mod": "module example.invalid/demo\n\ngo 1.19\n",
    "demo_test.go": """package demo

import ("os"; "sync"; "testing"; "time")

var kept [][]byte
var table sync.Once

func BenchmarkLazy(b *testing.B) {
	for i := 0; i < b.N; i++ { table.Do(func() { time.Sleep(1100 * time.Millisecond) }) }
}

func BenchmarkRare(b *testing.B) {
	for i := 0; i < b.N; i++ {
		if i%10 < 0 { kept = make([][]byte, 1) }
	}
}

func BenchmarkLeaks(b *testing.B) {
	for i := 0; i < b.N; i++ {
		block := make([]byte, 20000)
		for at := range block { block[at] = 1 }
		kept = append(kept[:0], block)
	}
}

func BenchmarkRate(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(42, "blocks/s")
}

func BenchmarkParts(b *testing.B) {
	b.Run("old name", func(b *testing.B) { time.Sleep(time.Duration(b.N)) })
	if !testing.Short() { b.Run("long", func(b *testing.B) {}) }
}

func BenchmarkExits(b *testing.B) {
	b.Run("first", func(b *testing.B) {})
	os.Exit(0)
}
""",
    "inner/go.mod": "module example.invalid/inner\n\ngo 1.19\n",
    "inner/a_test.go": 'package inner\nimport "testing"\nfunc BenchmarkInner(b *testing.B) {}\n',
    "stale/go.mod": "module example.invalid/stale\n\ngo 1.19\n",
    "stale/a_test.go": "package stale\nfunc BenchmarkStale(b *missing.B) {}\n",
    "tagged/a_test.go": "//go:build x\n\npackage tagged\nfunc BenchmarkTagged(b *testing.B) {}\n",
}


def test_go(repo):
    needs.program("go", "golang-go")
    project = repo({"benchfleet.toml": config("go", args="-short -benchtime 1h"), **GO})
    for old, new in (("10 < 0", "10 < 9"), ("kept[:0]", "kept"), ("old name", "new name")):
        project.edit("demo_test.go", old, new)
    rounds = Rounds(project)
    left = untimed(rounds)
    assert "exited before" in left.pop("s/BenchmarkExits")
    assert "does not build" in left.pop("s/BenchmarkStale")
    assert "build tags" in left.pop("s/BenchmarkTagged")
    assert list(left) == ["s/BenchmarkParts/long"] and "s/BenchmarkInner" in timed(rounds)
    assert same_body(rounds, "s/BenchmarkParts/old_name", "s/BenchmarkParts/new_name")
    assert rounds.pairs("time", "s/BenchmarkLazy")[0][0] < 0.01
    assert rounds.pairs("allocations", "s/BenchmarkRare") == [[0, 0.9]]
    assert rounds.pairs("first", "s/BenchmarkRate") == [[42, 42]]
    assert rounds.cases[1]["s/BenchmarkRate"].metrics[0].better == "higher"
    ((base, head),) = rounds.pairs("memory", "s/BenchmarkLeaks")
    assert base < 10 * MIB and head > 100 * MIB

    project.write({"benchfleet.toml": config("go", args="-bench Parts/new")})
    rounds = Rounds(project)
    assert timed(rounds) == {"s/BenchmarkParts/new_name"}
    assert untimed(rounds).keys() == {"s/BenchmarkStale", "s/BenchmarkTagged"}


DEBIAN_CRATES = Path("/usr/share/cargo/registry")
CARGO_CONFIG = f"""[source.crates-io]
replace-with = "debian"
[source.debian]
directory = "{DEBIAN_CRATES}"
[env]
DEMO_DATA = {{ value = "Cargo.toml", relative = true }}
"""
RUST = {
    "Cargo.toml": """[package]
name = "demo"
version = "0.1.0"
edition = "2021"
[dev-dependencies]
criterion = "*"
[[bench]]
name = "speed"
harness = false
""",
    "src/lib.rs": "pub fn spin(n: u64) { for i in 0..n * 1 { std::hint::black_box(i); } }\n",
    "benches/speed.rs": """use criterion::*;
use std::{env, sync::Once, thread::sleep, time::Duration};
fn all(c: &mut Criterion) {
    std::fs::metadata(env::var("DEMO_DATA").unwrap()).unwrap();
    assert_eq!(env::var("CARGO_PKG_NAME").unwrap(), "demo");
    assert!(env::var("LD_LIBRARY_PATH").unwrap().contains("deps"));
    let (mut group, table, hour) = (c.benchmark_group("g"), Once::new(), Duration::new(3600, 0));
    group.measurement_time(hour).warm_up_time(hour).sample_size(1 << 30);
    group.bench_function("lazy", |b| b.iter(|| {
        table.call_once(|| { demo::spin(9_000_000); sleep(Duration::from_millis(300)) });
        demo::spin(1000)
    }));
    group.bench_function("leaks", |b| b.iter(|| drop(black_box(vec![1u8; 20000]))));
    group.bench_function("old name", |b| b.iter(|| demo::spin(2)));
    group.finish();
    c.bench_function("unwanted", |b| b.iter(|| 1));
}
fn forgotten(c: &mut Criterion) { c.bench_function("lost", |b| b.iter(|| 2)); }
fn main() { all(&mut Criterion::default().configure_from_args().nresamples(1 << 30)) }
""",
}


def test_criterion(repo, tmp_path):
    needs.program("cargo", "cargo")
    if not list(DEBIAN_CRATES.glob("criterion-0*")):
        needs.lacking("criterion (apt install librust-criterion-dev)")
    shared = f'[build]\nbuild-dir = "{tmp_path}/shared"\ntarget-dir = "{tmp_path}/shared"\n'
    settings = {
        "benchfleet.toml": config("criterion", args="-- ^g/"),
        ".cargo/config.toml": CARGO_CONFIG + shared,
    }
    project = repo({**settings, **RUST})
    project.edit("src/lib.rs", "n * 1", "n * 4")
    project.edit("benches/speed.rs", "drop(", "std::mem::forget(")
    project.edit("benches/speed.rs", "old name", "new name")
    rounds = Rounds(project)
    assert timed(rounds) == {"s/g/lazy", "s/g/leaks", "s/g/new name"}
    assert (
        list(untimed(rounds)) == ["s/lost"] and "in no criterion_group" in untimed(rounds)["s/lost"]
    )
    assert same_body(rounds, "s/g/old name", "s/g/new name")
    assert not rounds.cases[1]["s/g/lazy"].note
    assert rounds.pairs("time", "s/g/lazy")[0][0] < 0.01
    ((base, head),) = rounds.pairs("instructions", "s/g/lazy")
    assert base < 20_000 and head / base == pytest.approx(4, 0.05)
    ((base, head),) = rounds.pairs("memory", "s/g/leaks")
    assert base < 2 * MIB and head > 100 * MIB


def test_programs_that_a_change_was_not_built_into_get_a_note(repo):
    build = "cc -g built.c -o tool"
    files = dict.fromkeys(("built.c", "forgotten.c"), "int main(void) { return 0; }\n")
    project = repo({"benchfleet.toml": config("command", build, command="./tool"), **files})
    project.edit("forgotten.c", "return", "/* Only a comment. */ return")
    assert not Rounds(project).cases[1]["s/wall"].note
    project.edit("forgotten.c", "return", "main(); return")
    assert "byte-identical programs, though they differ in forgotten.c" in (
        Rounds(project).cases[1]["s/wall"].note
    )
    project.edit("built.c", "return", "volatile int more = 1; return")
    assert not Rounds(project).cases[1]["s/wall"].note


DISPATCHING = """#include <cpuid.h>
volatile int sum;
__attribute__((noinline)) void unrelated(void) { sum += 1; }
__attribute__((noinline)) void plain(void) { for (int i = 0; i < 1000; i++) sum += i; }
__attribute__((noinline)) void special(void) {
  for (int i = 0; i < 2000; i++, sum++) __asm__ volatile("sha256msg1 %%xmm0, %%xmm1" ::: "xmm1");
}
int main(void) {
  unsigned a, b, c, d;
  __cpuid_count(7, 0, a, b, c, d);
  unrelated();
  if (b & bit_SHA) special(); else plain();
}
"""


def test_a_count_under_valgrind_names_its_level_and_refuses_a_change_that_it_would_miss(repo):
    needs.program("valgrind", "valgrind")
    node = NodeSettings()
    if (
        platform.machine() != "x86_64"
        or "sha" not in valgrind_level.of(node, describe(node)).hidden
    ):
        pytest.skip("this CPU has no SHA instructions for Valgrind to hide")
    suite = config("command", "cc -O1 main.c -o tool", command="./tool")
    project = repo({"benchfleet.toml": suite, "main.c": DISPATCHING})
    project.edit("main.c", "sum += 1;", "sum += 1; sum *= 3; sum ^= 5;")
    rounds = Rounds(project)
    if rounds.cases[1]["s/wall"].choose_metrics(["instructions"]).keys() != {
        "instructions, Valgrind"
    }:
        pytest.skip("hardware counters count here")
    (timing,) = rounds.timings("instructions", "s/wall")
    assert timing.replicates[0][1].reason.startswith("Valgrind ran it at avx2, without this CPU's")
    project.edit("main.c", "2000", "9000")
    (timing,) = Rounds(project).timings("instructions", "s/wall")
    assert timing.failure.unmeasured and "uses sha (special)" in timing.failure.reason
