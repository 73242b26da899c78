"""What a pass means, on values that are known beforehand."""

import json
import math
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.metrics import TIME, UNKNOWN, Metric
from benchfleet.agent.projects.deletions import mark_missing
from benchfleet.orchestrator.analysis import outcome, pass_rules
from benchfleet.orchestrator.analysis.judging import verdicts, with_verdict
from benchfleet.orchestrator.analysis.pairing import open_trials
from benchfleet.orchestrator.model.options import Selection
from benchfleet.orchestrator.model.verdicts import GateSettings, Pair, Trial
from support.projects import fixed

CASE = SuiteCase("a", "s")
PYTHON = 'project = "demo"\n[[suite]]\nname = "py"\nkind = "python"\n'
SCRIPT = 'project = "demo"\n[[suite]]\nname = "r"\nkind = "report"\ncommand = "sh run.sh | cat"\n'


def trial(name, ratios, metric=TIME, **readings):
    """Each reading has a value for each pair."""
    pairs = [
        Pair(math.log(ratio), (0.001, 0.001 * ratio), **dict(zip(readings, more, strict=True)))
        for ratio, *more in zip(ratios, *readings.values(), strict=True)
    ]
    return Trial(name, CASE, CASE, metric, pairs=tuple(pairs), has_run=True)


def concluded(*trials, **settings):
    gate = GateSettings(**settings)
    judged = [with_verdict(measured, gate) for measured in (*trials, trial("steady", [1] * 8))]
    return outcome.conclude(pass_rules.apply(verdicts(judged), gate))


@given(
    st.lists(st.floats(0.2, 5), min_size=8, max_size=24),
    st.sampled_from([0.02, 0.1, 0.3]),
    st.sampled_from(["lower", "higher", UNKNOWN]),
)
def test_no_case_of_a_gate_that_passes_may_be_much_worse(ratios, threshold, better):
    found = concluded(trial("a", ratios, Metric("value", "x", better)), threshold=threshold)
    (case,) = (case for case in found.cases if case.case == "a")
    if case.low is None:
        assert not found.passed
        return
    bad_ends = {"lower": [case.high], "higher": [-case.low], UNKNOWN: [case.high, -case.low]}
    shown = max(bad_ends[better]) < max(0.1, 2 * threshold)
    assert not found.passed or shown
    assert found.passed or case.verdict != "inconclusive"


@pytest.mark.parametrize(
    ("ratios", "settings", "verdict", "passed"),
    [
        ([0.97, 0.97, 1.05, 1.05] * 4, {}, "inconclusive", True),
        ([0.8, 0.8, 2.6, 2.6] * 4, {}, "unmeasured", False),
        ([0.9, 0.9, 1.2, 1.2] * 4, {}, "unmeasured", False),
        ([0.9, 0.9, 1.2, 1.2] * 4, {"threshold": 0.15}, "inconclusive", True),
        ([0.8, 0.8, 2.6, 2.6] * 4, {"allow": ("a",)}, "unmeasured", True),
    ],
)
def test_an_undecided_case_passes_only_within_a_limit(ratios, settings, verdict, passed):
    found = concluded(trial("a", ratios), **settings)
    assert (found.cases[0].verdict, found.passed) == (verdict, passed)


def test_a_calmer_mean_does_not_excuse_an_undecided_time():
    means = [(1, 1.09), (1, 1.09), (1, 1.13), (1, 1.13)] * 4
    assert not concluded(trial("a", [0.8, 0.8, 1.6, 1.6] * 4, mean=means)).passed


def test_an_undecided_real_time_does_not_pass_at_nearly_double():
    waits = trial("a", [1] * 8, real_time=([(0.001, 0.0012)] * 2 + [(0.001, 0.003)] * 2) * 2)
    assert concluded(waits).cases[0].verdict == "unmeasured"


def test_cases_are_paired_by_body_only_where_that_is_unambiguous():
    def side(suite, **bodies):
        return [SuiteCase(name, suite, name, body=body) for name, body in bodies.items()]

    base = side("s", old="1", twin_a="2", twin_b="2", bare="") + side("moved", far="3")
    head = side("s", new="1", twin_c="2", naked="") + side("t", near="3")
    trials = open_trials([base, head], Selection(), (1, 1))
    assert {trial.case: trial.note for trial in trials if trial.base and trial.head} == {
        "new": "on base it is old",
        "near": "on base it is far",
    }


def test_output_that_is_cut_short_is_no_deletion(repo):
    lines = "echo case,value,unit; echo first,1,s; sh step.sh || exit; echo second,1,s"
    project = repo({"benchfleet.toml": SCRIPT, "run.sh": lines, "step.sh": "true"})
    project.write({"step.sh": "false"})
    assert project.verdicts(status=4) == {"r/second": "unmeasured", "r/first": "unchanged"}
    project.run("gate", "--run", 1, "--allow", "r/second")

    project.write({"step.sh": "true", "run.sh": lines.removesuffix("; echo second,1,s")})
    assert project.verdicts() == {"r/second": "removed", "r/first": "unchanged"}
    refused = project.json("gate", "--run", 2, "--strict", status=4)
    assert "r/second is removed" in refused["problem"] and "r/second" in refused["reproduce"]
    project.run("gate", "--run", 2, "--strict", "--allow", "r/second")


def test_a_failure_early_in_a_pipeline_gets_no_time(repo):
    commands = 'commands = { crashes = "false | cat", cut = "yes | head -n 1" }\n'
    project = repo({"benchfleet.toml": PYTHON.replace("python", "command") + commands})
    statuses = {row["case"]: row["status"] for row in project.json("run", status=3)}
    assert statuses == {"py/crashes": "failed", "py/cut": "ok"}


def test_a_selector_that_head_adds_deletes_nothing(repo):
    other = '[[suite]]\nname = "r"\nkind = "report"\ncommand = "cat values.csv"\n'
    project = repo(fixed(rest=other, a=1))
    project.write(fixed(rest=other + 'on = "cores>99999"\n', a=1))
    assert "cores>99999" in project.gate(status=4)["r/a"]["reason"]
    project.write(fixed(a=1))
    assert project.verdicts(status=4)["r/a"] == "unmeasured"


BACKENDS = """import library
def bench_run(backend):
    return lambda: None
bench_run.params = {"backend": library.BACKENDS}
def bench_size(size):
    return lambda: size
bench_size.params = {"size": range(3)}
"""


def test_only_an_edit_of_a_benchmark_deletes_its_parameters(repo):
    files = {"benchmarks/bench_a.py": BACKENDS, "library.py": "BACKENDS = ['plain', 'fast']"}
    project = repo({"benchfleet.toml": PYTHON, **files})
    project.write({"library.py": "BACKENDS = ['plain']"})
    project.edit("benchmarks/bench_a.py", "range(3)", "range(2)")
    gone = "py/bench_run/backend=fast", "py/bench_size/size=2"
    assert project.verdicts(*gone, status=4) == dict(
        zip(gone, ["unmeasured", "removed"], strict=True)
    )


def test_a_filter_in_a_script_deletes_no_case_of_a_report(repo):
    script = "grep -E 'case|small|large' values.csv"
    project = repo(fixed(small=1, large=1) | {"benchfleet.toml": SCRIPT, "run.sh": script})
    project.edit("run.sh", "|large", "")
    assert project.verdicts("r/large", status=4) == {"r/large": "unmeasured"}


@pytest.mark.parametrize(
    ("head", "deleted"),
    [
        ({"b.py": "def _bench_a():\n  return int"}, False),
        ({"elsewhere/b.py": "def bench_a():\n    return int"}, False),
        ({"b.py": "def helper():\n  return str", "NEWS": "def bench_a():\n  return int"}, True),
        ({"b.py": "def bench_timed():\n  return int"}, True),
    ],
)
def test_a_benchmark_that_is_disabled_or_moved_away_is_not_deleted(tmp_path, head, deleted):
    def tree(side, files):
        for name, text in files.items():
            (tmp_path / side / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / side / name).write_text(text)
        recipe = SimpleNamespace(suites=[SimpleNamespace(name="s", kind="python")])
        return SimpleNamespace(folder=tmp_path / side, recipe=recipe, snapshot_files=files.keys)

    trees = tree("base", {"b.py": "def bench_a():\n  return int"}), tree("head", head)
    sides = [[SuiteCase(f"s/bench_{end}", "s", sources={"b.py": end})] for end in ("a", "timed")]
    assert (mark_missing(sides, trees)[0].missing is None) == deleted


@pytest.mark.full
def test_a_renamed_test_is_paired_whatever_its_marks_and_ids(repo):
    test = "import pytest\n@pytest.mark.parametrize('n', {})\ndef {}(benchmark, n): pytest.skip()"
    files = {"tests/test_a.py": test.format("[1]", "test_old")}
    project = repo({"benchfleet.toml": PYTHON.replace("python", "pytest"), **files})
    project.write({"tests/test_a.py": test.format("[1, 2], ids=['one', 'two']", "test_new")})
    assert list(project.verdicts("*test_old*", status=4)) == ["py/tests/test_a.py::test_new[one]"]


def test_a_count_that_stays_at_zero_is_unchanged(repo):
    project = repo(fixed() | {"values.csv": "case,value,unit\nlost,0,B\n"})
    assert project.verdicts("--strict") == {"fixed/lost": "unchanged"}


SKIPS = """import pytest
def test_both(benchmark):
    pytest.skip("no card")
def test_head(benchmark):
    pytest.importorskip("fast")
    benchmark(int)
"""


def test_a_skip_fails_the_gate_only_if_base_measured_the_case(repo):
    module = "import pytest\npytest.importorskip('fast')\ndef test_it(benchmark): benchmark(int)\n"
    files = {"tests/test_a.py": SKIPS, "tests/test_b.py": module, "fast.py": ""}
    project = repo({"benchfleet.toml": PYTHON.replace("python", "pytest"), **files})
    project.write({"fast.py": None})
    found = {name.rpartition(":")[2]: word for name, word in project.verdicts(status=4).items()}
    assert [found[name] for name in ("test_both", "test_head", "test_it")] == [
        "inconclusive",
        "unmeasured",
        "unmeasured",
    ]


@pytest.mark.parametrize("head", [40, 99])
def test_a_gate_asks_for_a_direction_that_it_lacks(repo, head):
    project = repo(fixed() | {"values.csv": "case,value,unit\nscore,70,percent\n"})
    project.edit("values.csv", "70", str(head))
    row = project.gate(status=4)["fixed/score"]
    assert 'better = { "fixed/score" = "higher" }' in row["reason"]

    project.write(
        {"benchfleet.toml": fixed(rest='better = { "fixed/*" = "higher" }')["benchfleet.toml"]}
    )
    verdict, status = ("improved", 0) if head > 70 else ("regressed", 1)
    assert project.verdicts(status=status) == {"fixed/score": verdict}


@pytest.mark.parametrize(
    "fault", [("--base", "nowhere"), ("--base", "main", "--budget", "soon"), ("--run", "x")]
)
def test_a_gate_that_ends_early_leaves_no_report_that_says_it_passed(repo, tmp_path, fault):
    project = repo(fixed(a=1))
    files = {kind: tmp_path / kind for kind in ("json", "junit", "markdown", "html")}
    options = [word for kind, path in files.items() for word in (f"--{kind}", path)]
    project.run("gate", "--base", "main", *options)
    assert "Passed" in files["markdown"].read_text()
    project.run("gate", *fault, *options, status=2)
    assert not json.loads(files["json"].read_text())["passed"]
    assert ElementTree.parse(files["junit"]).find(".//error") is not None
    assert not any("Passed" in path.read_text() for path in files.values())


def test_bisect_finds_a_rate_that_fell_by_more_than_half(repo):
    def rate(value, note=""):
        return {"values.csv": f"case,value,unit\na,{value},ops/s\n", "note": note}

    project = repo(fixed() | rate(100))
    culprit = project.commit(rate(20))
    project.commit(rate(20, "later"))
    found = project.json("bisect", "fixed/a", "--good", project.first, "--bad", "HEAD")
    assert found["revision"] == culprit
