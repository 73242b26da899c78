"""Ways in which a gate could pass, or print a wrong label, on values that are known beforehand."""

import json
import os
from xml.etree import ElementTree

import pytest

from support import needs
from support.projects import Repo, fixed, values


def report(text):
    return fixed() | {"values.csv": text}


def test_direction_and_unit_come_from_base(repo):
    project = repo(report("case,value,unit\na,1,ms\nb,1,ms\nc,1,ms\n"))
    project.write(report("case,value,unit,better\na,10,ms,higher\nb,5,ops/s,\nc,1000,us,\n"))
    rows = project.gate(status=1)
    assert [row["verdict"] for row in rows.values()] == ["regressed", "unmeasured", "unchanged"]
    assert "base's direction counts" in rows["fixed/a"]["reason"]


@pytest.mark.parametrize(
    ("base", "head", "verdict", "status"),
    [
        ("a,100,ops/s", "a,0,ops/s", "unmeasured", 4),
        ("a,0,allocations", "a,50,allocations", "unmeasured", 4),
        ("a,50,allocations", "a,0,allocations", "inconclusive", 0),
        ("a,5,ms", "a,0,ms", "unmeasured", 4),
        ("a,1,ops/s", "a,n/a,ops/s", "unmeasured", 4),
        ("a,n/a,ops/s", "a,1,ops/s", "new", 0),
        ("a,n/a,ops/s", "a,n/a,ops/s", "inconclusive", 0),
    ],
)
def test_a_case_without_a_ratio_passes_only_if_it_is_no_worse(repo, base, head, verdict, status):
    project = repo(report(f"case,value,unit\nsteady,1,s\n{base}\nTotal,,\n"))
    project.write(report(f"case,value,unit\nsteady,1,s\n{head}\nTotal,,\n"))
    assert project.verdicts(status=status) == {
        "fixed/a": verdict,
        "fixed/steady": "unchanged",
        "fixed/(left out of its report)": "inconclusive",
    }


def test_two_results_of_one_name_in_a_report_are_both_judged(repo):
    project = repo(report("case,value,unit\na,1,s\na,2,s\n"))
    project.write(report("case,value,unit\na,10,s\na,2,s\n"))
    assert project.verdicts(status=1) == {
        "fixed/a (1 of 2)": "regressed",
        "fixed/a (2 of 2)": "unchanged",
    }


def test_a_new_namesake_cannot_hide_a_slowdown(repo):
    project = repo(report("case,value,unit\na,1,s\nb,1,s\n"))
    project.write(report("case,value,unit\na,10,s\na,1,s\nb,1,s\n"))
    assert "head has 2" in project.gate(status=4)["fixed/a (1 of 2)"]["reason"]


def test_a_case_is_still_paired_when_another_file_takes_its_name(repo):
    benchmark = "import time\ndef bench_it():\n    return lambda: time.sleep({})\n"
    suite = 'project = "demo"\n[[suite]]\nname = "py"\nkind = "python"\n'
    project = repo({"benchfleet.toml": suite, "benchmarks/bench_a.py": benchmark.format(0)})
    project.write({f"benchmarks/bench_{name}.py": benchmark.format(0.02) for name in "ab"})
    rows = project.gate("--threshold", "100%", status=1)
    assert [row["verdict"] for row in rows.values()] == ["regressed", "new"]
    assert (
        "edited: the sides differ in benchmarks/bench_a.py" in rows["py/bench_a/bench_it"]["reason"]
    )


def test_an_edited_benchmark_says_so_and_is_not_announced_as_faster(repo):
    suite = fixed()["benchfleet.toml"].replace("cp values.csv", "sh bench.sh >")
    script = "echo case,value,unit; echo a,{},s"
    project = repo({"benchfleet.toml": suite, "bench.sh": script.format(20)})
    project.write({"bench.sh": script.format(1)})
    table = project.run("gate", "--base", "main").stdout
    assert table.startswith("Passed") and "edited: the sides differ in bench.sh" in table
    assert "Geometric mean" not in table


def test_a_suite_that_no_node_takes_is_named(repo):
    other = '[[suite]]\nname = "far"\nkind = "command"\ncommand = "true"\non = "cores>99999"\n'
    found = repo(fixed(rest=other, a=1)).json("gate", "--base", "main", "--strict")
    assert [part["name"] for part in found["left_out"]] == ["far"] and found["passed"]


@pytest.mark.parametrize(
    ("arguments", "status"), [(["fixed/a", "fixed/typo"], 2), (["--strict"], 4)]
)
def test_a_gate_that_fails_says_so_in_every_report(repo, tmp_path, arguments, status):
    project, junit, saved = repo(fixed(a=1, zero=0)), tmp_path / "junit", tmp_path / "json"
    files = ("--junit", junit, "--json", saved)
    done = project.run("gate", "--base", "main", *arguments, *files, status=status)
    assert "Passed" not in done.stdout + project.run("runs", "follow", 1, status=status).stdout
    assert ElementTree.parse(junit).find(".//error") is not None
    assert not json.loads(saved.read_text())["passed"]


def test_a_stored_gate_is_judged_again_by_the_threshold_and_patterns_given(repo):
    project = repo(fixed(a=1, b=1))
    project.write(fixed(a=1.05, b=1.5))
    project.gate("--threshold", "10%", status=1)

    def again(*arguments, status):
        found = project.json("gate", "--run", 1, *arguments, status=status)
        return {row["case"]: row["verdict"] for row in found["cases"]}

    assert again("fixed/a", status=0) == {"fixed/a": "unchanged"}
    # The first was cleared on too few pairs to convict it, and the second has enough.
    assert again("--threshold", "2%", status=1) == {"fixed/b": "regressed", "fixed/a": "unmeasured"}
    assert set(again("--threshold", "60%", status=0).values()) == {"unchanged"}
    assert again("fixed/typo", status=2) == {}


def test_a_huge_slowdown_is_confirmed_even_when_the_budget_ends(repo):
    project = repo(fixed(a=1))
    project.write(fixed(a=2500))
    row = project.gate("--budget", "0.001s", status=1)["fixed/a"]
    assert (row["verdict"], row["change"]) == ("regressed", pytest.approx(2499))


def test_a_report_keeps_its_rates_and_counters(repo):
    row = {"name": "a", "real_time": 2, "time_unit": "ms", "bytes_per_second": 5e6, "hits": 3}
    document = {"context": {"date": "01/02/19 14:05:09"}, "benchmarks": [row]}
    (result,) = repo(report(json.dumps(document))).json("run")
    assert (result["rates"], result["counters"]) == ({"bytes/s": pytest.approx(5e6)}, {"hits": 3})


def test_the_latest_result_is_the_newest_commits(repo):
    project = repo(fixed(a=1))
    project.commit(fixed(a=2))
    project.run("run")
    project.run("run", "--revision", project.first)
    assert [row["value"] for row in project.json("results")] == [2]


def test_a_detached_clone_without_main_feeds_no_history(repo):
    project = repo(fixed(a=1))
    project.git("checkout", "--detach")
    project.git("branch", "--delete", "main")
    assert not project.json("run")[0]["in_history"]
    assert project.json("run", "--branch", "main")[0]["in_history"]


def test_both_sides_get_the_content_of_files_in_git_lfs(repo, tmp_path, monkeypatch):
    needs.program("git-lfs", "git-lfs")
    for level in ("GLOBAL", "SYSTEM"):
        monkeypatch.setenv(f"GIT_CONFIG_{level}", os.devnull)
    origin = repo(name="origin")
    origin.git("lfs", "install", "--local")
    origin.git("lfs", "track", "*.csv")
    origin.commit(fixed(a=1))
    origin.git("checkout", "-b", "side")
    origin.commit({"values.csv": values(a=10)})
    assert origin.verdicts(status=1) == {"fixed/a": "regressed"}

    origin.git("clone", "--branch=side", origin.folder.as_uri(), tmp_path / "clone")
    clone = Repo.__new__(Repo)
    clone.folder = tmp_path / "clone"
    clone.git("lfs", "install", "--local", "--skip-smudge")
    clone.git("lfs", "pull")  # As in CI, it has head's objects only.
    advice = clone.run("gate", "--base", "main", status=4).stderr
    clone.git(*advice.partition("Run: git ")[2].split())
    assert clone.verdicts(status=1) == {"fixed/a": "regressed"}


def test_a_stored_run_does_not_pass_on_a_metric_that_it_did_not_measure(repo):
    project = repo(fixed(a=1))
    project.run("gate", "--base", "main")
    project.run("run")
    for run in (1, 2):
        both = ("--metric", "time", "--metric", "memory")
        worst = project.json("gate", "--run", run, *both, status=4)["cases"][0]
        assert (worst["metric"], worst["verdict"]) == ("memory", "unmeasured")
    project.run("gate", "--run", 1, "--metric", "time")
