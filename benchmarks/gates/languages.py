"""The sources of a project with ten cases, in each language.

A case repeats one step. Both are functions of a library, which the benchmarks only call. Neither
is inlined, so an edit of a case's loop cannot change how its step is compiled.
"""

from collections.abc import Mapping
from typing import NamedTuple


class Language(NamedTuple):
    library: str  # The name of its file.
    start: str  # What that file begins with.
    steps: Mapping[str, str]  # By the name of the case. "divide" calls no other function.
    function: str  # With NAME and BODY.
    loops: tuple[str, str]  # Counting up and counting down, with COUNTER, TURNS and BODY.
    call: str  # A statement that calls NAME.
    other_files: Mapping[str, str]


def _for_each(steps: Mapping[str, str], text: str) -> str:
    return "".join(text.replace("NAME", f"{name}_case") for name in steps)


_PYTHON_STEPS = {
    "sum": "sum(x * x for x in NUMBERS[:40])",
    "sort": "sorted(NUMBERS[:60])",
    "dict": "{x: x for x in NUMBERS[:40]}",
    "join": "','.join(map(str, NUMBERS[:20]))",
    "split": "TEXT.split()",
    "regex": "WORD.findall(TEXT[:80])",
    "json": "json.dumps(NUMBERS[:20])",
    "hash": "hashlib.sha1(BYTES).digest()",
    "set": "set(NUMBERS[:50]) & set(NUMBERS[25:75])",
    "divide": "for number in NUMBERS: number // 7",
}
PYTHON = Language(
    library="work.py",
    start="""import hashlib, json, random, re
NUMBERS = random.Random(0).sample(range(10**6), 100)
TEXT = " ".join(map(hex, NUMBERS[:40]))
BYTES, WORD = TEXT.encode() * 3, re.compile(r"[a-f]+")
""",
    steps=_PYTHON_STEPS,
    function="def NAME():\n    BODY\n",
    loops=(
        "for COUNTER in range(0, TURNS, 1):\n        BODY",
        "for COUNTER in range(TURNS, 0, -1):\n        BODY",
    ),
    call="NAME()",
    other_files={
        "benchmarks/bench_ten.py": "import work\n"
        + _for_each(_PYTHON_STEPS, "def bench_NAME():\n    return work.NAME\n")
    },
)

_CPP_STEPS = {
    "sum": "double s = 0; for (int i = 0; i < 300; i++) s += reals[i]; keep(s);",
    "sort": "auto v = numbers; std::sort(v.begin(), v.begin() + 64); keep(v[0]);",
    "map": "std::map<int, int> m; for (int i = 0; i < 16; i++) m[numbers[i]] = i; keep(m.size());",
    "text": "std::string s; for (int i = 0; i < 24; i++) s += std::to_string(numbers[i]); "
    "keep(s[0]);",
    "hash": "unsigned h = 0; for (int n : numbers) h = (h ^ n) * 16777619; keep(h);",
    "copy": "auto v = reals; keep(v.data());",
    "sine": "double s = 0; for (int i = 0; i < 40; i++) s += std::sin(reals[i]); keep(s);",
    "count": "keep(std::count_if(reals.begin(), reals.end(), [](double x) { return x < 1; }));",
    "heap": "auto v = numbers; std::make_heap(v.begin(), v.end()); keep(v[0]);",
    "divide": "unsigned n = 0; for (int i = 1; i < 100; i++) n += numbers[i] / i; keep(n);",
}
CPP = Language(
    library="work.cc",
    start="""#include <benchmark/benchmark.h>
#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <string>
#include <vector>
template <class T> void keep(T value) { benchmark::DoNotOptimize(value); }
int hidden(volatile int value) { return value; }
template <class T> std::vector<T> made(int count, T unit) {
  std::mt19937 random;
  std::vector<T> all;
  while (count--) all.push_back(unit * (random() % 1000000));
  return all;
}
auto numbers = made(256, 1);
auto reals = made(1024, 3e-6);
""",
    steps=_CPP_STEPS,
    function="[[gnu::noinline]] void NAME() {\n    BODY\n}\n",
    loops=(
        "for (int COUNTER = 0, turns = hidden(TURNS); COUNTER < turns; COUNTER++) { BODY }",
        "for (int COUNTER = hidden(TURNS); COUNTER > 0; COUNTER--) { BODY }",
    ),
    call="NAME();",
    other_files={
        "CMakeLists.txt": """cmake_minimum_required(VERSION 3.16)
project(work CXX)
find_package(benchmark REQUIRED)
add_executable(bench bench.cc work.cc)
target_link_libraries(bench benchmark::benchmark)
""",
        "bench.cc": "#include <benchmark/benchmark.h>\n"
        + _for_each(
            _CPP_STEPS,
            "void NAME();\nvoid BM_NAME(benchmark::State &state) { for (auto _ : state) NAME(); }\n"
            "BENCHMARK(BM_NAME);\n",
        )
        + "BENCHMARK_MAIN();\n",
    },
)

_GO_STEPS = {
    "sum": "s := 0.0; for _, x := range reals[:300] { s += x }; kept += int(s)",
    "sort": "v := append([]int(nil), numbers[:64]...); sort.Ints(v); kept += v[0]",
    "map": "m := map[int]int{}; for i, n := range numbers[:16] { m[n] = i }; kept += len(m)",
    "text": "var s []byte; for _, n := range numbers[:24] "
    "{ s = strconv.AppendInt(s, int64(n), 10) }; kept += len(s)",
    "hash": "h := 0; for _, n := range numbers { h = (h ^ n) * 16777619 }; kept += h",
    "copy": "kept += copy(spare, reals)",
    "sine": "s := 0.0; for _, x := range reals[:40] { s += math.Sin(x) }; kept += int(s)",
    "split": "kept += len(strings.Fields(words))",
    "digest": "kept += int(sha1.Sum([]byte(words))[0])",
    "divide": "s := 0; for i, n := range numbers[:100] { s += n / (i + 1) }; kept += s",
}
GO = Language(
    library="work.go",
    start="""package work
import ("crypto/sha1"; "math"; "math/rand"; "sort"; "strconv"; "strings")
var random = rand.New(rand.NewSource(0))
var numbers, reals, spare = random.Perm(256), make([]float64, 1024), make([]float64, 1024)
var words, kept = strings.Repeat("a few short words ", 10), 0
func init() { for i := range reals { reals[i] = 3 * random.Float64() } }
""",
    steps=_GO_STEPS,
    function="//go:noinline\nfunc NAME() {\n    BODY\n}\n",
    loops=(
        "for COUNTER := 0; COUNTER < TURNS; COUNTER++ { BODY }",
        "for COUNTER := TURNS; COUNTER > 0; COUNTER-- { BODY }",
    ),
    call="NAME()",
    other_files={
        "go.mod": "module example.invalid/work\n\ngo 1.19\n",
        "work_test.go": 'package work\nimport "testing"\n'
        + _for_each(
            _GO_STEPS,
            "func Benchmark_NAME(b *testing.B) { for i := 0; i < b.N; i++ { NAME() } }\n",
        ),
    },
)

_RUST_STEPS = {
    "sum": "keep(reals()[..300].iter().sum::<f64>());",
    "sort": "let mut v = numbers()[..64].to_vec(); v.sort(); keep(v);",
    "map": "keep(numbers()[..16].iter().zip(0..).collect::<BTreeMap<_, u32>>());",
    "text": "keep(numbers()[..24].iter().map(u32::to_string).collect::<String>());",
    "hash": "keep(numbers().iter().fold(0u32, |h, n| (h ^ n).wrapping_mul(16777619)));",
    "copy": "keep(reals().to_vec());",
    "sine": "keep(reals()[..40].iter().map(|x| x.sin()).sum::<f64>());",
    "count": "keep(reals().iter().filter(|x| **x < 1.0).count());",
    "heap": "keep(BinaryHeap::from(numbers().to_vec()));",
    "divide": "let (v, mut n) = (numbers(), 0); for i in 1..100 { n += v[i] / i as u32; } keep(n);",
}
RUST = Language(
    library="src/lib.rs",
    start="""#![allow(unused_variables)]
use std::collections::{BTreeMap, BinaryHeap};
use std::hint::black_box as keep;
const fn scrambled(at: usize) -> u32 { (at as u32).wrapping_mul(2654435761) % 1000000 }
static DATA: ([u32; 1024], [f64; 1024]) = {
    let (mut data, mut at) = (([0; 1024], [0.0; 1024]), 0);
    while at < 1024 { data.0[at] = scrambled(at); data.1[at] = data.0[at] as f64 * 3e-6; at += 1; }
    data
};
fn numbers() -> &'static [u32] { keep(&DATA.0[..256]) }
fn reals() -> &'static [f64] { keep(&DATA.1) }
""",
    steps=_RUST_STEPS,
    function="#[inline(never)]\npub fn NAME() {\n    BODY\n}\n",
    loops=(
        "for COUNTER in 0..keep(TURNS) { BODY }",
        "for COUNTER in (0..keep(TURNS)).rev() { BODY }",
    ),
    call="NAME();",
    other_files={
        ".cargo/config.toml": '[source.crates-io]\nreplace-with = "debian"\n'
        '[source.debian]\ndirectory = "/usr/share/cargo/registry"\n',
        "Cargo.toml": """[package]
name = "work"
version = "0.1.0"
edition = "2021"
[dev-dependencies]
criterion = "*"
[[bench]]
name = "ten"
harness = false
""",
        "benches/ten.rs": "use criterion::*;\nfn all(c: &mut Criterion) {\n"
        + _for_each(_RUST_STEPS, '    c.bench_function("NAME", |b| b.iter(work::NAME));\n')
        + "}\ncriterion_group!(benches, all);\ncriterion_main!(benches);\n",
    },
)

LANGUAGES = {"python": PYTHON, "c++": CPP, "go": GO, "rust": RUST}
