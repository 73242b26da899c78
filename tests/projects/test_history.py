"""A project's runs, and bisection."""

import pytest

from support.projects import fixed


@pytest.mark.full
def test_a_range_fills_in_history_and_its_alert_is_bisected(repo):
    project = repo(fixed(a=1))
    values = [(1 if day < 6 else 1.3) + day % 3 / 1000 for day in range(10)]
    commits = [project.commit(fixed(a=value)) for value in values]
    rows = project.json("run", "--revision", f"{project.first}..main")
    assert [row["revision"] for row in rows] == commits
    (alert,) = project.json("alerts")
    found = project.json("bisect", "--alert", alert["id"])
    assert (found["revision"], found["change"]) == (commits[6], pytest.approx(0.3, abs=0.01))


def test_only_the_main_branchs_clean_commits_feed_history(repo):
    def feeds(*arguments):
        return project.json("run", *arguments)[0]["in_history"]

    project = repo(fixed(a=1))
    project.write(fixed(a=2))
    assert not feeds()
    project.git("checkout", "--detach")
    project.commit({})
    assert not feeds()
    assert feeds("--branch", "main", "--node", "pool")
    assert project.json("results", "--on", "node=pool")[0]["value"] == 2


def test_a_metric_that_a_suite_cannot_measure_does_not_stop_its_others(repo):
    rows = repo(fixed(a=1)).json("run", "--metric", "time", "--metric", "p99")
    found = {row["metric"]: (row["status"], row["value"]) for row in rows}
    assert found == {"time": ("ok", 1), "p99": ("skipped", None)}
    assert [row["low"] is None for row in rows if row["metric"] == "time"] == [False]


def test_built_in_suites_stay_within_reach(repo):
    project = repo(fixed(a=1))
    assert project.json("cases") == [{"case": "fixed/a", "suite": "fixed", "params": {}}]
    assert project.json("cases", "bandwidth/read/16KiB")[0]["suite"] == "bandwidth"
    assert len(project.json("cases", "--built-in")) > 100
    assert "no case matches" in project.run("run", "fixed/b", status=2).stderr


def test_a_build_is_chosen_by_selector_and_kept(repo, tmp_path):
    count = f"echo >> {tmp_path}/builds"
    other = '[[suite]]\nname = "x"\nkind = "command"\ncommand = "false"\non = "cores>9999"'
    project = repo(fixed(f'[build]\n"cores>9999" = "false"\n"cores>=1" = "{count}"', other, a=1))
    assert [row["case"] for row in project.json("run")] == ["fixed/a"]
    project.run("gate", "--base", "main")
    assert (tmp_path / "builds").read_text() == "\n"


def history(repo, *steps):
    """None is a commit that does not build."""
    project = repo(fixed(a=1))
    made = [
        project.commit(fixed(f'build = "{"true" if value else "false"} {day}"', a=value or 1))
        for day, value in enumerate(steps)
    ]
    return project, made, ("bisect", "fixed/a", "--good", project.first, "--bad", "main")


def test_bisection_steps_over_what_does_not_build_and_finds_improvements_too(repo):
    project, commits, bisect = history(repo, 1, None, None, 1, 0.5, 0.5)
    found = project.json(*bisect)
    assert (found["revision"], found["change"]) == (commits[4], pytest.approx(-0.5))
    assert found["skipped"] and {run["kind"] for run in project.json("runs")} == {"bisect"}


@pytest.mark.full
def test_bisection_names_a_range_when_it_cannot_do_better(repo):
    project, commits, bisect = history(repo, 1, None, 2)
    found = project.json(*bisect)
    assert (found["revision"], found["candidates"]) == (None, commits[1:])


@pytest.mark.full
def test_bisection_names_the_larger_of_two_culprits_and_mentions_the_other(repo):
    project, commits, bisect = history(repo, 1.2, 1.2, 2.4, 2.4)
    printed = project.run(*bisect).stdout
    assert f"{commits[0][:12]} also changes it, by +20.0%" in printed
    assert "+100.0%" in printed and commits[2][:12] in printed


@pytest.mark.full
def test_bisection_of_a_split_history_needs_its_toolchain(repo):
    config = 'project = "demo"\n[[suite]]\nname = "py"\nkind = "python"\n'
    source = "def bench_sum():\n    return lambda: sum(range(%d))\n"
    project = repo({"benchfleet.toml": config, "benchmarks/bench_it.py": source % 100})
    culprit = project.commit({"benchmarks/bench_it.py": source % 10_000})
    ends = "--good", project.first, "--bad", "main"
    assert project.json("bisect", "py/bench_sum/python=cpython", *ends)["revision"] == culprit
    refused = project.run("bisect", "py/bench_sum/python=pypy", *ends, status=3).stderr
    assert "that history is of python=pypy" in refused


def test_bisection_first_confirms_that_the_ends_differ(repo):
    project, _, bisect = history(repo, 2, 1)
    assert "do not clearly differ" in project.run(*bisect, status=4).stderr


@pytest.mark.full
def test_bisection_goes_into_a_merged_branch(repo):
    project = repo(fixed(a=1))
    project.git("checkout", "-b", "side")
    culprit, _ = project.commit(fixed(a=2)), project.commit({"x": ""})
    project.git("checkout", "main")
    project.commit({"y": ""})
    project.git("merge", "side")
    found = project.json("bisect", "fixed/a", "--good", project.first, "--bad", "main")
    assert found["revision"] == culprit
