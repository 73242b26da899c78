"""Each kind of suite, timed for real. Slowdowns are large, so that no noise can hide them."""

import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from support import needs
from support.commands import BENCHFLEET, alive, as_json, descendants, wait_until

COARSE = ("--threshold", "100%")
PYTHON = 'project = "demo"\n[[suite]]\nname = "py"\nkind = "python"\n'
CALLS_WORK = "import work\ndef bench_it():\n    return work.do\n"


def work(count):
    return f"def do():\n    return sum(range({count}))\n"


@pytest.mark.full
def test_the_python_example_is_gated_by_the_real_command(repo):
    needs.program("cc", "g++")
    project = repo(example="python-extension")
    slower = (
        "for (int again = 0; again < 9; again++) "
        "{ volatile int x = hash(view.buf, view.len - again % 2); }"
    )
    project.edit("checksum/_native.c", "    PyBuffer_Release", f"{slower}\n    PyBuffer_Release")
    found = as_json("gate", "--base", "main", "sums", *COARSE, status=1, cwd=project.folder)
    verdicts = {row["case"]: row["verdict"] for row in found["cases"]}
    assert verdicts["sums/bench_fnv1a"] == "regressed" != verdicts["sums/bench_fletcher16"]

    project.edit("checksum/_native.c", "2166136261u", "1u")
    (wrong,) = project.gate("api", status=3).values()
    assert wrong["reason"].startswith("wrong: ") and "test_fnv1a_of_a_word" in wrong["output"]


@pytest.mark.full
def test_the_google_benchmark_example_is_gated_and_ccache_hits(repo, home):
    for name in ("cmake", "ccache"):
        needs.program(name, name)
    project = repo(example="google-benchmark")
    project.edit("benchfleet.toml", "--parallel 4", "--parallel 4 && ccache --print-stats > stats")
    project.commit({})
    project.edit(
        "bench_runs.cc", "encode(text(state.range(0)))", "encode(text(state.range(0) * 9))"
    )
    verdicts = project.verdicts("native", *COARSE, status=1)
    assert verdicts.pop("native/BM_decode/4096") == "regressed"
    assert len(verdicts) == 2 and "regressed" not in verdicts.values()
    assert [row["status"] for row in project.json("run", "--time-limit=0", "startup")] == ["ok"]
    stats = "".join(path.read_text() for path in home.glob("cache/builds/*/tree/stats"))
    assert any(line.split()[1] != "0" for line in stats.splitlines() if "_cache_hit" in line)


def test_pytest_benchmarks_own_habits_are_kept(repo):
    tests = """import pytest
@pytest.fixture(scope="module")
def data():
    return [3, 1, 2]
@pytest.mark.benchmark(group="g")
@pytest.mark.parametrize("flip", [False, True])
def test_sorted(benchmark, data, flip):
    benchmark.extra_info["x"] = 1
    assert benchmark(sorted, data, reverse=flip)[1] == 2
def test_pedantic(benchmark):
    assert benchmark.pedantic(list.pop, setup=lambda: (([7],), {}), rounds=3) == 7
@pytest.mark.skip("not today")
def test_skipped(benchmark):
    benchmark(len, "")
def test_ordinary():
    assert False
"""
    project = repo(
        {
            "benchfleet.toml": 'project = "p"\n[[suite]]\nname = "t"\nkind = "pytest"',
            "pytest.ini": "[pytest]\naddopts = --benchmark-skip\n",
            "tests/conftest.py": "def pytest_benchmark_update_json(output_json):\n    pass\n",
            "tests/test_a.py": tests,
        }
    )
    assert {
        row["case"].partition("::")[2]: row["status"]
        for row in project.json("run", "--time-limit=0")
    } == {
        "test_pedantic": "ok",
        "test_skipped": "skipped",
        "test_sorted[False]": "ok",
        "test_sorted[True]": "ok",
    }


def test_an_unruly_benchmark_harms_no_other(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "hush")
    monkeypatch.setenv("SOME_URL", "postgresql://me:hush@host/db")
    monkeypatch.setenv("ORDINARY", "kept")
    unruly = f"""import os, subprocess, sys, time
def bench_fine():
    assert "hush" not in str(os.environ) and os.environ["ORDINARY"] == "kept"
    return lambda: None
def bench_floods():
    sys.stdout.write('{{"status": "failed"}}\\n' * 2_000_000)
    return lambda: print("again")
def bench_forks():
    os.fork()
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    print(child.pid, file=open({str(tmp_path / "children")!r}, "a"), flush=True)
    return lambda: None
def bench_hangs():
    return lambda: time.sleep(600)
def bench_crashes():
    print("last words", flush=True)
    os.abort()
def bench_exits():
    sys.exit(0)
def bench_reads():
    return input
"""
    files = {"benchmarks/bench_a.py": unruly, "benchmarks/bench_b.py": "import nothing_at_all"}
    project = repo(files | {"benchfleet.toml": PYTHON + 'timeout = "8s"'})
    rows = {
        row["case"].removeprefix("py/bench_"): row
        for row in project.json("run", "--time-limit=0", status=3)
    }
    assert {name: row["status"] for name, row in rows.items()} == {
        **dict.fromkeys(("fine", "floods", "forks"), "ok"),
        **dict.fromkeys(("crashes", "exits", "reads", "b.py"), "failed"),
        "hangs": "timeout",
    }
    assert "last words" in rows["crashes"]["reason"] and "Aborted" in rows["crashes"]["reason"]
    pids = [int(pid) for pid in (tmp_path / "children").read_text().split()]
    if sys.platform == "linux":  # Elsewhere, a process can leave its group unseen.
        assert pids and not alive([psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)])


def test_a_crash_on_head_exits_3_with_its_output(repo):
    project = repo(
        {"benchfleet.toml": PYTHON, "benchmarks/bench_a.py": CALLS_WORK, "work.py": work(9)}
    )
    project.write(
        {"work.py": "import os\ndef do():\n    print('oh no', flush=True)\n    os.abort()"}
    )
    done = project.run("gate", "--base", "main", status=3)
    assert "oh no" in done.stdout and "py/bench_it is broken" in done.stderr


def test_base_borrows_what_it_lacks_and_imports_its_own_code(repo, monkeypatch):
    project = repo({"src/work.py": work(1000)})
    project.write({"benchfleet.toml": PYTHON, "benchmarks/bench_a.py": CALLS_WORK})
    project.write({"src/work.py": work(20_000)})
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "src"))  # As an editable install does.
    assert project.verdicts(*COARSE, status=1) == {"py/bench_it": "regressed"}


@pytest.mark.parametrize("editable", [True, False])
def test_an_installed_copy_of_the_project_is_refused(repo, tmp_path, monkeypatch, editable):
    files = {"benchmarks/bench_a.py": CALLS_WORK, "lib/work/__init__.py": work(9)}
    project = repo(files | {"benchfleet.toml": PYTHON})
    installed = shutil.copytree(project.folder / "lib", tmp_path / "site-packages")
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "lib" if editable else installed))
    assert "not from the revision" in project.run("gate", "--base", "main", status=3).stderr
    project.write({"benchfleet.toml": PYTHON + 'env = { PYTHONPATH = "lib" }'})
    assert [row["case"] for row in project.json("cases")] == ["py/bench_it"]


@pytest.mark.full
def test_built_in_cases_keep_their_names_and_rates(repo):
    suite = '[[suite]]\nname = "k"\nkind = "built-in"\ncases = ["unary/abs/f32/3840"]'
    (row,) = repo({"benchfleet.toml": f'project = "mine"\n{suite}'}).json("run")
    assert (row["project"], row["case"], row["status"]) == ("mine", "unary/abs/f32/3840", "ok")
    assert row["rates"]["elements/s"] == pytest.approx(3840 / row["value"])


@pytest.mark.full
def test_this_repository_gates_its_own_kernels(repo, tmp_path):
    shutil.copytree(needs.REPOSITORY / "kernels", tmp_path / "repo/kernels")
    project = repo({"benchfleet.toml": (needs.REPOSITORY / "benchfleet.toml").read_text()})
    project.edit(
        "kernels/unary/kernels.py", '("sigmoid", "f32"): sigmoid,', '("sigmoid", "f32"): tanh,'
    )
    assert "wrong" in project.gate("unary/sigmoid", status=3)["unary/sigmoid/f32/3840"]["reason"]
    project.git("checkout", ".")
    project.edit("kernels/elementwise.py", "repeat(repeats)", "repeat(repeats * 4)")
    assert project.verdicts("unary/sigmoid", *COARSE, status=1)


def test_a_cancelled_job_cancels_its_run_and_leaves_no_process(repo, tmp_path):
    project = repo({"benchfleet.toml": f'build = "touch {tmp_path}/began; sleep 600"\n{PYTHON}'})
    with subprocess.Popen([BENCHFLEET, "gate", "--base", "main"], cwd=project.folder) as job:
        wait_until((tmp_path / "began").exists)
        family = descendants(job.pid)
        job.send_signal(signal.SIGTERM)
        assert job.wait(60) == 130
    wait_until(lambda: not alive(family), seconds=20)
    assert [run["state"] for run in project.json("runs")] == ["cancelled"]
