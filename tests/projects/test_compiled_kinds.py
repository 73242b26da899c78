"""Go, Catch2 and criterion suites, with their real toolchains."""

from pathlib import Path

import pytest

from support import needs
from support.rounds import Rounds

GO = {
    "go.mod": "module example.invalid/demo\n\ngo 1.19\n",
    "work/work.go": """package work

var Kept []byte

func Spin(n int) (x uint64) {
	for i := 0; i < n * 1; i++ {
		x = x*6364136223846793005 + 1
	}
	return
}

func Hold() {
	for i := 0; i < 2; i++ {
		Kept = make([]byte, 1024)
	}
}
""",
    "work/tagged_test.go": "//go:build x\n\npackage work\n\nfunc BenchmarkTagged() {}\n",
    "work/testdata/input": "",
    "work/work_test.go": """package work

import ("fmt"; "os"; "testing"; "time")

var sink uint64

func BenchmarkSpin(b *testing.B) {
	for _, name := range []string{"a b", "x[1]+(2", "a/b-2", "twin", "twin"} {
		b.Run(name, func(b *testing.B) {
			fmt.Print("chatter")
			for i := 0; i < b.N; i++ { sink += Spin(20000) }
		})
	}
}

func BenchmarkHold(b *testing.B) {
	if _, err := os.Stat("testdata/input"); err != nil { b.Fatal(err) }
	b.SetBytes(2048)
	for i := 0; i < b.N; i++ { Hold() }
}

func BenchmarkSetUp(b *testing.B) {
	time.Sleep(30 * time.Millisecond)
	for i := 0; i < b.N; i++ { sink += Spin(20000) }
}

func BenchmarkSkips(b *testing.B) { b.Skip("no") }

func BenchmarkFails(b *testing.B) { b.Fatal("out of cheese") }
""",
}
CATCH = {
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.16)
project(demo CXX)
set(CMAKE_CXX_COMPILER_LAUNCHER ccache)
option(DEMO_BENCHMARKS "" OFF)
if(DEMO_BENCHMARKS)
  find_package(Catch2 REQUIRED)
  add_executable(speed main.cc speed.cc work.cc)
  target_compile_definitions(speed PRIVATE CATCH_CONFIG_ENABLE_BENCHMARKING)
  set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS "-O0;-g0")
  target_link_libraries(speed Catch2::Catch2)
endif()
""",
    "main.cc": "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n",
    "work.cc": """unsigned long spin(int n) {
  volatile unsigned long x = 0;
  for (int i = 0; i < n * 1; i++) x = x * 6364136223846793005 + 1;
  return x;
}
""",
    "speed.cc": """#include <catch2/catch.hpp>
unsigned long spin(int);
TEST_CASE("odd, [name] \\"q\\" *", "[.]") {
  BENCHMARK("other") { return std::make_shared<int>(1); };
  SECTION("part") { BENCHMARK("spin <1>") { return spin(20000); }; }
}
TEST_CASE("fails") { REQUIRE(1 == 2); BENCHMARK("never") { return 1; }; }
TEST_CASE("advanced", "[!benchmark]") {
  BENCHMARK_ADVANCED("spin")(Catch::Benchmark::Chronometer meter) {
    spin(100000);
    meter.measure([] { return spin(20000); });
  };
}
""",
}
DEBIAN_CRATES = Path("/usr/share/cargo/registry")
RUST = {
    ".cargo/config.toml": '[source.crates-io]\nreplace-with = "debian"\n'
    f'[source.debian]\ndirectory = "{DEBIAN_CRATES}"\n',
    "Cargo.toml": """[package]
name = "demo"
version = "0.1.0"
edition = "2021"
[features]
more = []
[dev-dependencies]
criterion = "*"
[[bench]]
name = "speed"
harness = false
[[bench]]
name = "plain"
harness = false
required-features = ["more"]
""",
    "src/lib.rs": """#[inline(never)]
pub fn spin(n: u64) -> u64 {
    let mut x = 0u64;
    for _ in 0..n * 1 {
        x = std::hint::black_box(x).wrapping_mul(6364136223846793005) + 1;
    }
    x
}
""",
    "benches/plain.rs": "fn main() {}\n",
    "benches/speed.rs": """use criterion::*;
fn all(c: &mut Criterion) {
    std::fs::metadata("Cargo.toml").unwrap();
    let mut group = c.benchmark_group("spin");
    group.throughput(Throughput::Bytes(8));
    group.bench_function("x[1]+(2", |b| b.iter(|| demo::spin(20000)));
    group.bench_function("long".repeat(30), |b| b.iter(|| vec![1u8; black_box(64)]));
}
criterion_group!(benches, all);
criterion_main!(benches);
""",
}


def started(repo, files, source):
    """Run `init`, and then make `spin` do four times the work."""
    project = repo(files)
    project.run("init")
    project.commit({})
    project.edit(source, "n * 1", "n * 4")
    return project


def reasons(rounds):
    return {name: case.reason for name, case in rounds.cases[1].items() if case.status != "ok"}


def test_go(repo):
    needs.program("go", "golang-go")
    project = started(repo, GO, "work/work.go")
    project.edit("work/work.go", "i < 2", "i < 5")
    rounds = Rounds(project)
    left = reasons(rounds)
    assert "skips" in left.pop("go/BenchmarkSkips") and "cheese" in left.pop("go/BenchmarkFails")
    assert "build tags" in left.pop("go/BenchmarkTagged")
    spins = [
        f"go/BenchmarkSpin/{label}" for label in ("a_b", "x[1]+(2", "a/b-2", "twin", "twin#01")
    ]
    assert not left and [name for name in rounds.cases[1] if "Spin" in name] == spins
    assert all(
        timing.replicates and not timing.failure for timing in rounds.timings("time", *spins)
    )
    assert rounds.pairs("allocations", "go/BenchmarkHold") == [[2, 5]]
    ((base, _),) = rounds.timings("time", "go/BenchmarkHold")[0].replicates
    # Go's runtime allocates a little too.
    assert [base.counters["B/op"], base.work["bytes/s"]] == pytest.approx([2048, 2048], 0.1)
    ((base, _),) = rounds.pairs("time", "go/BenchmarkSetUp")
    assert base < 0.003  # In a run of 20 ms, its one call would carry the set-up's 30 ms.
    first = rounds.explain("go/BenchmarkHold", "allocations", 2, 1.5).functions[0]
    assert (first.name, first.place) == ("example.invalid/demo/work.Hold", "work/work.go:14")
    for metric, weights in (("allocations", [2, 5]), ("memory", [2048, 5120])):
        (pair,) = rounds.profiles("go/BenchmarkHold", metric).pairs
        assert [side.total for side in pair] == pytest.approx(weights, 0.2)  # None is Go's own.


@pytest.mark.full
def test_go_is_counted_explained_and_gated(repo):
    needs.program("go", "golang-go")
    project, case = started(repo, GO, "work/work.go"), "go/BenchmarkSpin/a_b"
    rounds = Rounds(project)
    ((base, head),) = rounds.pairs("instructions", case)
    assert head / base == pytest.approx(4, 0.02)
    first = rounds.explain(case, change=3).functions[0]
    assert first.name.endswith("work.Spin") and first.file == "work/work.go"
    project.edit("work/work_test.go", 'b.Fatal("out of cheese")', "b.Skip()")
    assert project.verdicts(case, status=1) == {case: "regressed"}


@pytest.mark.full
def test_catch2(repo):
    if not Path("/usr/include/catch2").exists():
        needs.lacking("Catch2 (apt install catch2)")
    rounds = Rounds(started(repo, CATCH, "work.cc"))
    odd, advanced = 'catch2/odd, [name] "q" */', "catch2/advanced/spin"
    spin, other = f"{odd}part/spin <1>", f"{odd}other"
    assert reasons(rounds) == {"catch2/fails": "its test failed: 1 == 2"}
    assert rounds.cases[1].keys() == {spin, other, advanced, "catch2/fails"}
    assert all(min(pair) > 0 for pair in rounds.pairs("time", spin, advanced))
    ((base, head),) = rounds.pairs("instructions", spin)
    assert head / base == pytest.approx(4, 0.02)
    assert rounds.pairs("allocations", other) == [[1, 1]]
    assert "set-up" in rounds.timings("instructions", advanced)[0].failure.reason
    first = rounds.explain(spin, change=3).functions[0]
    assert (first.name, first.file) == ("spin", "work.cc")


@pytest.mark.full
def test_criterion(repo):
    needs.program("cargo", "cargo")
    if not list(DEBIAN_CRATES.glob("criterion-0*")):
        needs.lacking("criterion (apt install librust-criterion-dev)")
    rounds, spin = Rounds(started(repo, RUST, "src/lib.rs")), "rust/spin/x[1]+(2"
    assert reasons(rounds) == {"rust/plain": "it does not use criterion"}
    (long,) = (name for name in rounds.cases[1] if "long" in name)
    (base, head), _ = rounds.pairs("time", spin, long)
    assert 2 < head / base < 8
    ((base, head),) = rounds.pairs("instructions", spin)
    assert head / base == pytest.approx(4, 0.02)
    assert rounds.pairs("allocations", long) == [[1, 1]]
    first = rounds.explain(spin, change=3).functions[0]
    assert (first.name, first.file) == ("demo::spin", "src/lib.rs")
