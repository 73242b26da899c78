"""Each tool's check of the branch `change` against `main`, at a threshold of 2%.

Each returns whether it failed, the cases that it blamed, and its seconds without builds.
"""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from gates.projects import git


def program(name):
    return shutil.which(name) or str(Path(sys.executable).with_name(name))


def _run(folder, *command, expected=(0,)):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode in expected, f"{command}: {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def benchfleet(folder, report=None):
    command, started = program("benchfleet"), time.monotonic()
    done = _run(folder, command, "gate", "--base", "main", "--format", "json", expected=(0, 1, 4))
    seconds, found = time.monotonic() - started, json.loads(done.stdout)
    log = _run(folder, command, "runs", "show", str(found["run"])).stdout
    builds = sum(map(float, re.findall(r"^built .* in ([\d.]+) s$", log, re.MULTILINE)))
    if report is not None:
        report.update(found, builds=builds)
    blamed = [case["case"] for case in found["cases"] if case["verdict"] == "regressed"]
    return bool(done.returncode), blamed, seconds - builds


def pytest_benchmark(folder):
    """Compare by the least time, which is its steadiest statistic."""
    shutil.rmtree(folder / ".benchmarks", ignore_errors=True)
    pytest, started = [sys.executable, "-B", "-m", "pytest", "test_ten.py"], time.monotonic()
    git(folder, "checkout", "main")
    _run(folder, *pytest, "--benchmark-save=base")
    git(folder, "checkout", "change")
    checked = ("--benchmark-compare", "--benchmark-compare-fail=min:2%")
    done = _run(folder, *pytest, *checked, expected=(0, 1))
    blamed = re.findall(r"(\w+_case).* - Field", done.stdout + done.stderr)
    return bool(done.returncode), blamed, time.monotonic() - started


def asv(folder):
    if not (folder / "env").exists():
        _run(folder, program("asv"), "machine", "--yes")
        _run(folder, program("asv"), "setup", expected=(0, 1))  # 0.6 exits 1 when it succeeds.
    started = time.monotonic()
    command = (program("asv"), "continuous", "--factor", "1.02", "main", "change")
    done = _run(folder, *command, expected=(0, 1))
    assert "BENCHMARKS" in done.stdout, done.stdout + done.stderr
    blamed = re.findall(r"^\| \+ .*time_(\w+_case)", done.stdout, re.MULTILINE)
    return bool(done.returncode), blamed, time.monotonic() - started


TOOLS = {"benchfleet": benchfleet, "pytest-benchmark": pytest_benchmark, "asv": asv}
