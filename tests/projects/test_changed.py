"""`gate --changed`: which cases a change can reach."""

import pytest

from benchfleet.agent.projects.reach import ReachRound, reach_round
from support.projects import fixed, values
from support.rounds import Rounds

FILES = {
    "benchfleet.toml": """project = "demo"
build = "cc -g -o one one.c && cc -g -o two two.c"
[[suite]]
name = "py"
kind = "python"
[[suite]]
name = "c"
kind = "command"
commands = { one = "./one", two = "./two" }
""",
    "one.c": "int main(void) { volatile int x = 1; return !x; }\n",
    "two.c": "int main(void) { return 0; }\n",
    "README": "",
    "table.txt": "1",
    "script.py": "SIZE = 1",
    "left.py": "LIMIT = 1\ndef work():\n    return 1\n",
    "right.py": "def work():\n    return 1\n",
    "benchmarks/bench_a.py": """
import left, right, runpy, subprocess, sys, threading
def bench_left():
    return left.work
def bench_right():
    return right.work
def bench_thread():
    def call():
        (thread := threading.Thread(target=left.work)).start()
        thread.join()
    return call
def bench_table():
    return open("table.txt").read().strip
def bench_script():
    return lambda: runpy.run_module("script")
def bench_child():
    return lambda: subprocess.run([sys.executable, "-Sc", "import left"])
""",
}
PYTHON = {f"py/bench_{name}" for name in ("left", "right", "thread", "table", "script", "child")}


def reached(project):
    rounds = Rounds(project)
    head = rounds.cases[1]
    asked = list(head.values())
    found = reach_round(rounds.node, ReachRound(rounds.recipes, asked)).content
    return head.keys() - set(found.unreached) - {"py/bench_child"}, found


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("left.py", "return 1", "return 2", {"py/bench_left", "py/bench_thread"}),
        ("left.py", "LIMIT = 1", "LIMIT = 2", PYTHON - {"py/bench_child"}),
        ("script.py", "1", "2", {"py/bench_script"}),
        ("table.txt", "1", "2", {"py/bench_table"}),
        ("one.c", "x = 1", "x = 2", {"c/one"}),
        ("one.c", "int main", "// A comment.\nint main", set()),
    ],
)
def test_a_case_is_left_out_only_if_it_uses_nothing_that_changed(repo, file, old, new, expected):
    (project := repo(FILES)).edit(file, old, new)
    cases, found = reached(project)
    assert cases == expected and not found.doubt
    assert "py/bench_child" not in found.unreached  # What another process runs cannot be seen.


def test_all_is_measured_when_the_build_no_longer_makes_a_file(repo):
    project = repo(FILES)
    project.edit("benchfleet.toml", 'build = "', 'build = "[ -s README ] || touch made; ')
    project.commit({})
    project.write({"README": "New."})
    _, found = reached(project)
    assert not found.unreached and "made is gone" in found.doubt


def test_the_gate_says_how_many_it_left_out_and_still_fails_what_is_reached(repo):
    project = repo(fixed(a=1, b=1))
    project.write({"README": "New."})
    found = project.json("gate", "--base", "main", "--changed", "fixed/*")
    assert (found["verdict"], found["cases"], found["left_out"][0]["name"]) == (
        "unchanged",
        [],
        "2 cases",
    )
    project.write({"values.csv": values(a=2, b=1)})
    assert project.verdicts("--changed", status=1) == {
        "fixed/a": "regressed",
        "fixed/b": "unchanged",
    }


POOLED = {
    "benchfleet.toml": 'project = "demo"\n[[suite]]\nname = "py"\nkind = "python"\ntimeout = "30s"',
    "left.py": "def work():\n    return 1\n",
    "benchmarks/bench_a.py": """
import functools, left
from concurrent.futures import ThreadPoolExecutor
POOL = ThreadPoolExecutor(1)
POOL.submit(int).result()
cached = functools.cache(lambda: left.work())
def bench_idle_pool():
    return lambda: POOL.submit(int).result()
def bench_pool():
    return lambda: POOL.submit(left.work).result()
def bench_fills_cache():
    return cached
def bench_shares_cache():
    return cached
def bench_unrelated():
    return int
""",
}


def test_a_thread_pool_of_an_import_works_and_no_cache_hides_a_change(repo):
    (project := repo(POOLED)).edit("left.py", "1", "2")
    assert set(reached(project)[1].unreached) == {"py/bench_idle_pool", "py/bench_unrelated"}


@pytest.mark.full
def test_a_process_that_an_import_started_may_run_anything(repo):
    pooled = "import multiprocessing, left\nPOOL = multiprocessing.Pool(1)\n"
    pooled += "def bench_it():\n    return lambda: POOL.apply(left.work)\n"
    (project := repo({**POOLED, "benchmarks/bench_a.py": pooled})).edit("left.py", "1", "2")
    assert not reached(project)[1].unreached
