"""Ranking functions, on made-up profiles; and finding them in sources and symbols."""

import random
from collections import Counter
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchfleet.agent.metrics import TIME
from benchfleet.agent.profilers.stacks import SAMPLES, Frame, Profile
from benchfleet.agent.profilers.symbols import plain_name
from benchfleet.agent.projects.definitions import definitions
from benchfleet.agent.projects.profiling import Profiles
from benchfleet.orchestrator.analysis.blame import explain
from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.reports import explanations, flame_graph, profiles

COSTS = [0.5, 0.2, 0.1, *[0.02] * 10]


def explained(chance, added, *, claimed=None, pairs=8, noise=0.03, seconds=1):
    """Sample a call of COSTS, whose functions have each grown by `added`, in noisy pairs."""

    def profile(costs):
        stacks = [
            (Frame("main", "a.c", 1, True), Frame(str(at), "a.c", 2, True))
            for at in range(len(costs))
        ]
        noisy = [cost * chance.lognormvariate(0, noise) for cost in costs]
        return Profile(
            "test", SAMPLES, Counter(chance.choices(stacks, noisy, k=chance.randrange(400, 900)))
        )

    head = [cost + added.get(at, 0) for at, cost in enumerate(COSTS)]
    change = (sum(added.values()) if claimed is None else claimed) + chance.gauss(0, 0.005)
    measured = Explanation(
        "case", TIME, "node", seconds, seconds * (1 + change), change, change - 0.01, change + 0.01
    )
    return explain(measured, Profiles([[profile(COSTS), profile(head)] for _ in range(pairs)]))


def test_a_planted_tenth_is_first_and_the_parts_add_up():
    chance = random.Random(0)
    for planted in list(range(len(COSTS))) * 3:
        found = explained(chance, {planted: 0.1})
        assert found.functions[0].name == str(planted)
        assert {function.name for function in found.blamed} <= {str(planted)}
        assert sum(function.added for function in found.functions) == pytest.approx(
            found.change, abs=1e-4
        )


def test_identical_code_is_rarely_blamed_and_the_report_says_so():
    chance = random.Random(1)
    found = [explained(chance, {}) for _ in range(100)]
    assert sum(bool(function.blamed) for function in found) <= 2
    assert "No function stands out" in explanations.summary(found[0])[0]


def test_one_pair_names_a_large_change_in_a_slow_call_and_no_wrong_function():
    chance, named = random.Random(2), 0
    for planted in list(range(len(COSTS))) * 2:
        for size in (0.05, 0.5):
            found = explained(chance, {planted: size}, pairs=1, noise=0.1, seconds=5)
            assert {function.name for function in found.blamed} <= {str(planted)}
            named += bool(found.blamed)
    assert named >= 24


def test_one_short_pair_blames_nothing_on_the_strength_of_bunched_samples():
    chance = random.Random(3)
    for _ in range(30):
        assert not explained(chance, {3: 0.1}, pairs=1, noise=0.4, seconds=1e-3).blamed


def test_a_librarys_time_goes_to_its_nearest_caller_in_the_project():
    own, library = Frame("parse", "a.py", 3, True), Frame("loads", "json.py", 9)
    pairs = [
        [Profile("test", SAMPLES, {(own,): 10, (own, library): count}) for count in (10, 30)]
    ] * 3
    found = explain(Explanation("case", TIME, "", 1, 2, 1, 0.9, 1.1), Profiles(pairs))
    assert [(function.name, function.added) for function in found.blamed] == [("parse", 1)]


def test_a_huge_profile_is_cut_to_its_limit_and_still_adds_up():
    stacks = {(Frame(f"f{number}"),) * 150: 1 for number in range(2500)}
    found = explain(Explanation("case", TIME), Profiles([[Profile("test", SAMPLES, stacks, 2.0)]]))
    assert len(found.stacks.rows) == 2001 and max(len(row[0]) for row in found.stacks.rows) == 100
    assert sum(head for _, _, head in found.stacks.rows) == pytest.approx(2)


@given(st.text(min_size=1))
def test_a_functions_name_stays_text_in_every_form(name):
    profile = Profile("test", SAMPLES, {(Frame(name, name),): 1}, 1.0)
    found, tags = explain(Explanation("case", TIME), Profiles([[profile]])), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, len(attributes)))
    parser.feed(flame_graph.fragment(found))
    assert tags == [("div", 1), *[("div", 1), ("span", 2)] * 2]
    (line,) = profiles.folded(found).splitlines()
    assert ";" not in line


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("ns::(anonymous namespace)::f(std::vector<int, std::allocator<int> >) const", "ns::f"),
        ("void std::sort<int*, std::less<int> >(int*, int*) [clone .isra.0]", "std::sort"),
        ("parse.part.0.cold", "parse"),
        ("operator new(unsigned long)", "operator new"),
        ("A::operator()(int)", "A::operator()"),
        ("codec::Reader::next::h0123456789abcdef", "codec::Reader::next"),
        ("main.(*Reader).Next", "main.(*Reader).Next"),
        ("__libc_start_main@@GLIBC_2.34", "__libc_start_main"),
    ],
)
def test_a_name_loses_what_differs_between_builds(symbol, name):
    assert plain_name(symbol) == name


@pytest.mark.parametrize(
    ("file", "text", "found"),
    [
        (
            "a.c",
            'int t[] = {1};\nAPI(char *)\nparse(int a)\n{\n  if (a) { puts("}"); }\n}\n',
            [("parse", 3, 6)],
        ),
        (
            "a.c",
            "int f(void) {\n#if A\n  if (a) {\n#else\n  if (b) {\n#endif\n  }\n}\nint g() { }",
            [("f", 1, 8), ("g", 9, 9)],
        ),
        (
            "a.cc",
            "namespace n {\nclass A : B {\n  A(int a) : b(a) {\n  }\n"
            "  int operator()(int) const { }\n};\n}",
            [("A", 3, 4), ("operator()", 5, 5)],
        ),
        (
            "a.rs",
            "impl<'a> R<'a> {\n  pub fn next(&'a self) -> [u8; 4] {\n    '}';\n  }\n}",
            [("next", 2, 4)],
        ),
        ("a.rs", "cfg_x! {\n  fn a(); fn b(c: u8) -> u8 {\n    c\n  }\n}", [("b", 2, 4)]),
        (
            "a.go",
            "var x = 1\nfunc (r *R) Next(a interface{}) (int, error) {\n\treturn `}`\n}",
            [("Next", 2, 4)],
        ),
        (
            "a.py",
            "class A:\n    @d\n    def f(self):\n        def g(): pass\n",
            [("A.f", 2, 4), ("A.f.g", 4, 4)],
        ),
    ],
)
def test_functions_are_found_in_each_language(file, text, found):
    assert definitions(file, text) == found


@given(st.text("{}()[];\n\"'#/*fn a=`"), st.sampled_from(["a.c", "a.rs", "a.py"]))
def test_any_text_gives_functions_within_it(text, file):
    assert all(
        1 <= found.first <= found.last <= text.count("\n") + 1 for found in definitions(file, text)
    )
