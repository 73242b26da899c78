"""What sources declare, how that is matched with a tool's listing, and a suite's arguments."""

import pytest

from benchfleet.agent.profilers.timed_spans import Span, of_last_run
from benchfleet.agent.projects.inventory import Inventory, is_vendored
from benchfleet.agent.projects.native_source import Source
from benchfleet.agent.suites import (
    catch2_program,
    catch2_source,
    criterion_source,
    go_build,
    go_source,
    google_benchmark_source,
)
from benchfleet.agent.suites import google_benchmark_settings as settings
from benchfleet.agent.suites.native_leaks import Peak, kept_bytes

GOOGLE = """
void plain(benchmark::State& state) { work(1); }
template <class T> void typed(benchmark::State& state) { work(2); }
void labelled(benchmark::State& state, int n) { work(n); }
void unused(benchmark::State& state) {}
// BENCHMARK(unused);
BENCHMARK(plain)->Arg(8);
BENCHMARK(plain)->Name("other, name");
BENCHMARK(typed<std::pair<int,int>>);
BENCHMARK_TEMPLATE(typed, long);
BENCHMARK_CAPTURE(labelled, small, 1);
BENCHMARK_CAPTURE(labelled, large, 1000);
BENCHMARK_F(Fixture, Runs)(benchmark::State& state) { work(3); }
BENCHMARK_DEFINE_F(Fixture, Unregistered)(benchmark::State& state) { work(4); }
auto text = R"x(BENCHMARK(quoted); ")x";
void add() { benchmark::RegisterBenchmark("given", plain); RegisterBenchmark(computed, plain); }
"""
CATCH = """
void helper(std::string name) { BENCHMARK(name) { return 0; }; }
TEST_CASE("a \\"b\\"", "[x]") {
  SECTION("part") { BENCHMARK("inner") { return 1; }; }
  BENCHMARK_ADVANCED("outer")(Chronometer meter) { meter.measure(work); };
  if (false) BENCHMARK("never") { return 2; };
}
TEMPLATE_TEST_CASE("typed", "", int, long) { BENCHMARK("sum") { return 3; }; }
BENCHMARK(another_library, n) { work(n); }
"""
RUST = """
fn all<'a>(c: &'a mut Criterion) {
    c.bench_function("alone", |b| b.iter(|| 1));
    let mut group = c.benchmark_group("g");
    group.bench_with_input(BenchmarkId::new("sized", n), &n, |b, n| b.iter(|| n));
    group.bench_function(format!("{}", n), |b| b.iter(|| r#"a "quote" }"#));
    if false { group.bench_function("never", |b| b.iter(|| 3)); }
}
fn forgotten(c: &mut Criterion) { helper(c) }
criterion_group!(benches, all);
"""
GO = """package p
func BenchmarkPlain(b *testing.B) { exec.Run("tool", 1) }
func BenchmarkPlainer(b *testing.B) {}
func BenchmarkParts(b *testing.B) {
	b.Run(size, func(b *testing.B) { b.Run("a b", func(b *testing.B) { work(1) }) })
	b.Run("never", func(b *testing.B) {})
}
func Benchmarking() {}
"""
KINDS = {
    "google": (
        lambda text: google_benchmark_source.declared([Source("a.cc", text)]),
        GOOGLE,
        "plain/8|other, name|typed<std::pair<int, int>>|typed<long>|labelled/small"
        "|Fixture/Runs|given",
        ["labelled/large", "Fixture/Unregistered", "unused"],
    ),
    "catch2": (
        lambda text: catch2_source.declared([Source("a.cc", text)]),
        CATCH,
        'a "b"/part/inner|a "b"/outer|typed - int/sum|typed - long/sum',
        ["a.cc/helper", 'a "b"/never'],
    ),
    "criterion": (
        lambda text: criterion_source.declared([Source("a.rs", text)]),
        RUST,
        "alone|g/sized/1|g/sized/2|g/5",
        ["g/never", "forgotten"],
    ),
    "go": (
        lambda text: go_source.declared(Source("a_test.go", text)),
        GO,
        "BenchmarkPlain|BenchmarkParts/1/a_b|BenchmarkParts/2/a_b",
        ["BenchmarkPlainer", "BenchmarkParts/never"],
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_whatever_is_declared_and_not_listed_is_left_over(kind):
    declared, text, listed, left = KINDS[kind]
    inventory = Inventory(declared(text))
    assert all(inventory.body(".", name) for name in listed.split("|"))
    assert [declared.name for declared in inventory.unlisted()] == left


@pytest.mark.parametrize(
    ("kind", "case", "word", "code"),
    [
        ("google", "plain/8", "plain", "work(1)"),
        ("google", "labelled/small", "small", "work(n)"),
        ("google", "Fixture/Runs", "Runs", "work(3)"),
        ("catch2", 'a "b"/part/inner', "inner", "return 1"),
        ("catch2", "typed - int/sum", "typed", "return 3"),
        ("criterion", "g/sized/1", "sized", "|| n"),
        ("go", "BenchmarkPlain", "Plain", "exec.Run"),
        ("go", "BenchmarkParts/1/a_b", "Parts", "work(1)"),
    ],
)
def test_a_body_outlasts_a_new_name_and_not_new_code_or_parameters(kind, case, word, code):
    declared, text, *_ = KINDS[kind]

    def body(source, name):
        return Inventory(declared(source)).body(".", name)

    assert body(text, case) == body(text.replace(word, "New"), case.replace(word, "New")) != ""
    assert body(text, case) != body(text.replace(code, f"{code} + 1"), case)
    assert body(text, case) != body(text, f"{case}/2")


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("a.go", "func f() { g(`a // {}`) }"),
        ("a.cc", """int f() { return g('"', "http://{}"); }"""),
        ("a.cc", 'auto é = R"(a" // {})";'),
        ("a.rs", 'fn f() { g(r#"a" // {}"#) }'),
    ],
)
def test_what_looks_like_a_comment_in_a_string_is_code(file, code):
    def digest(text):
        return Source(file, text).fingerprint

    assert digest(code.replace("{}", "1")) != digest(code.replace("{}", "2"))
    assert digest(code) == digest(f"// A remark.\n  {code} /* Another. */\n")


def test_the_tests_that_reach_a_benchmark_through_helpers_are_run():
    files = {
        "timing.hpp": "#define TIME(x) \\\n BENCHMARK(#x) { return x; }\n",
        "lib/helper.cc": "void time_all() { TIME(1); }\n",
        "uses.cc": 'TEST_CASE("a") { time_all(); }\n',
        "unit.cc": '#include "timing.hpp"\nTEST_CASE("b") { CHECK(true); }\n',
    }
    sources = [Source(*file) for file in files.items()]
    assert catch2_source.stems_to_run(sources) == ["helper", "timing", "uses"]


def test_only_folders_of_others_code_are_vendored():
    assert is_vendored("third_party/benchmark/test/a.cc") and not is_vendored("bench/vendor.cc")


def test_arguments_are_split_into_filters_and_options_without_any_length():
    words = "~[slow] --benchmark-samples 999 -r console --rng-seed 1 -s fast* --size 3 --mine [a]"
    assert catch2_program.Arguments.of(words.split()) == (
        ["~[slow]", "fast*", "[a]"],
        ["--rng-seed", "1", "-s", "--size", "3", "--mine"],
    )
    words = "-tags x -race -bench A/b -benchtime=9s -count 9 -short -args -size=3"
    assert go_build.Arguments.of(words.split()) == (
        ["-tags=x", "-race"],
        ["-tags=x"],
        ["-test.short", "-size=3"],
        ["-test.bench=A/b"],
    )
    name = "a/8/min_time:10.000/iterations:5/repeats:3/real_time"
    assert settings.name_without(name, settings.TIMES) == "a/8/iterations:5/real_time"


@pytest.mark.parametrize(
    ("held", "expected"),
    [
        (lambda calls: 0, 0),
        (lambda calls: min(calls, 2) * 1e6, 0),  # The last result is alive during the next call.
        (lambda calls: calls * 1e3, 1e7),
        (lambda calls: calls * 1e7, 1e11),
        (lambda calls: min(calls, 80) * 1e6, 79e6 - (16 << 20) - 3e6),
    ],
)
def test_steady_growth_is_a_leak_and_no_run_grows_far(held, expected):
    def peak_after(calls):
        assert held(calls) < 200e6
        return Peak(calls, 5e6 + held(calls))

    assert kept_bytes(peak_after, 1e-6, held(1)) == pytest.approx(expected)


def test_the_timed_loop_is_found_before_a_memory_managers():
    spans = [Span(0, 0, seconds, index) for index, seconds in enumerate((0.1, 0.25, 0.5, 0.01))]
    assert [span.counted for span in of_last_run(spans, 0.75)] == [1, 2]
