"""The gate's verdicts, reports and exit statuses, on values that are known beforehand."""

import json
from xml.etree import ElementTree

import pytest

from support.projects import Repo, fixed, values


def test_each_case_gets_its_verdict_and_the_working_tree_is_untouched(repo):
    project = repo(fixed(slow=1, fast=1, same=1, old=1))
    project.write({"values.csv": values(slow=1.05, fast=0.9, same=1.01, renamed=1), "notes": "x"})
    before = project.git("status", "--porcelain"), (project.folder / ".git/index").read_bytes()
    rows = project.gate(status=1)
    assert [(name, row["verdict"]) for name, row in rows.items()] == [
        ("fixed/slow", "regressed"),
        ("fixed/fast", "improved"),
        ("fixed/renamed", "new"),
        ("fixed/old", "removed"),
        ("fixed/same", "unchanged"),
    ]
    slow = rows["fixed/slow"]
    assert [slow[figure] for figure in ("low", "change", "high")] == pytest.approx([0.05] * 3)
    assert slow["cpu"] and slow["node"]
    assert (project.folder / ".git/index").read_bytes() == before[1]
    assert project.git("status", "--porcelain") == before[0]

    assert [(run["kind"], run["state"]) for run in project.json("runs")] == [("gate", "done")]
    assert project.json("results", "--all") == []
    assert project.json("gate", "--run", 1, status=1)["cases"] == list(rows.values())


def test_base_is_the_merge_base_and_head_may_be_a_revision(repo):
    project = repo(fixed(a=1))
    project.git("branch", "side")
    project.commit(fixed(a=0.5))
    project.git("checkout", "side")
    harmless, _ = project.commit({"notes": "x"}), project.commit(fixed(a=2))
    assert project.verdicts("--head", harmless) == {"fixed/a": "unchanged"}


def test_a_change_cannot_loosen_its_own_check(repo):
    gate = '[gate]\nthreshold = "10%"\nthresholds = { "fixed/b" = "1%" }\n'
    project = repo(fixed(rest=gate, a=1, b=1))
    project.write(fixed(rest='[gate]\nthreshold = "90%"\nallow = "fixed"\n', a=1.05, b=1.05))
    assert project.verdicts(status=1) == {"fixed/b": "regressed", "fixed/a": "unchanged"}
    allowed = project.gate("--allow", "*/b")["fixed/b"]
    assert (allowed["verdict"], allowed["allowed"]) == ("regressed", True)


def test_shards_part_the_cases(repo):
    project = repo(fixed(a=1, b=1, c=1))
    assert [set(project.gate("--shard", shard)) for shard in ("1/2", "2/2")] == [
        {"fixed/a", "fixed/c"},
        {"fixed/b"},
    ]


def test_a_rate_is_better_when_higher_whatever_its_prefix(repo):
    project = repo(fixed() | {"values.csv": "case,value,unit\na,1000,MB/s\nz,0,s\n"})
    project.write({"values.csv": "case,value,unit\na,0.8,GB/s\nz,0,s\n"})
    rows = project.gate(status=1)
    assert (rows["fixed/a"]["verdict"], rows["fixed/a"]["change"]) == (
        "regressed",
        pytest.approx(-0.2),
    )
    assert rows["fixed/z"]["verdict"] == "inconclusive"
    project.run("gate", "--base", "main", "--allow", "fixed/a", "--strict", status=4)


def test_awkward_names_stay_text_in_every_report(repo, tmp_path, monkeypatch):
    names = ["=1+1", "<b>x</b>", "a|b", "*x*"]
    project = repo(fixed(**dict.fromkeys(names, 1), calm=1))
    project.write({"values.csv": values(**dict.fromkeys(names, 2), calm=1)})
    summary, junit, saved = (tmp_path / name for name in ("summary", "junit", "saved"))
    summary.write_text("earlier\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    monkeypatch.setenv("BENCHFLEET_DASHBOARD", "http://lab.invalid:8501/")
    table = project.run(
        "gate", "--base", "main", "--junit", junit, "--json", saved, status=1
    ).stdout
    assert all(f"fixed/{name} " in table for name in names)
    news, folded = summary.read_text().split("<details>")
    assert news.startswith("earlier\n") and "calm" in folded and "calm" not in news
    assert all(escaped in news for escaped in (r"\<b\>x\</b\>", r"a\|b", r"\*x\*"))
    assert "http://lab.invalid:8501/runs?run=1" in folded
    (suite,) = ElementTree.parse(junit).getroot()
    failed = {test.get("name") for test in suite if test.find("failure") is not None}
    assert failed == {f"fixed/{name}" for name in names} and suite.get("failures") == "4"
    assert json.loads(saved.read_text())["verdict"] == "regressed"


@pytest.mark.parametrize(
    ("head", "arguments", "status", "message"),
    [
        ({}, ["fixed/nothing"], 2, "no case matches fixed/nothing"),
        ({}, ["--head", "nowhere"], 2, '"nowhere" is not a revision'),
        ({}, ["--shard", "3/2"], 2, "I/N"),
        ({}, ["--on", "arch=aarch64"], 4, "--local"),
        ({}, ["--budget", "0.001s"], 4, "the budget ran out"),
        (fixed(b=1), [], 4, "no case has a baseline"),
        (fixed('build = "echo no compiler; false"', a=1), [], 3, "no compiler"),
        (fixed('build = "sleep 60"\nbuild_timeout = "1s"', a=1), [], 3, "build_timeout"),
        ({"values.csv": None}, [], 3, "values.csv"),
    ],
)
def test_a_gate_that_cannot_measure_does_not_pass(repo, head, arguments, status, message):
    project = repo(fixed(a=1))
    project.write(head)
    done = project.run("gate", "--base", "main", *arguments, status=status)
    assert message in done.stderr
    assert "Passed" not in done.stdout


def test_local_overrides_the_files_nodes(repo):
    project = repo(fixed(rest='[gate]\non = ["arch=x86_64", "arch=aarch64"]', a=1))
    project.run("gate", "--base", "main", status=4)
    assert project.gate("--local", "--node", "pool")["fixed/a"]["node"] == "pool"


def test_a_shallow_clone_is_told_the_fetch_that_mends_it(repo, tmp_path):
    origin = repo(fixed(a=1))
    origin.git("checkout", "-b", "side")
    origin.commit(fixed(a=2))
    origin.git("clone", "--depth=1", "--branch=side", origin.folder.as_uri(), tmp_path / "clone")
    clone = Repo.__new__(Repo)
    clone.folder = tmp_path / "clone"
    advice = clone.run("gate", "--base", "main", status=4).stderr
    clone.git(*advice.partition("Run: git ")[2].split())
    assert clone.verdicts(status=1) == {"fixed/a": "regressed"}


def test_submodules_travel_at_each_revisions_own_commit(repo):
    inner = repo({"values.csv": values(a=1)}, "inner")
    project = repo(
        fixed('build = "cp sub/values.csv ."', a=9) | {".gitattributes": "sub export-ignore"}
    )
    project.git("submodule", "add", inner.folder, "sub")
    project.commit({})
    project.write({"sub/values.csv": values(a=1.5)})
    assert project.gate(status=1)["fixed/a"]["change"] == pytest.approx(0.5)
