"""The sampler inside a Python process, alone and together with py-spy."""

import sys
import time

import pytest

from benchfleet.agent.profilers import py_spy, python_stacks, tools
from benchfleet.agent.profilers.stacks import SAMPLES, Frame, Profile
from benchfleet.agent.workers.stack_sampler import Stacks
from support.rounds import Rounds

WAIT, COMPUTE = ("wait", "lib.py", 2), ("compute", "lib.py", 3)
NATIVE = (Frame(*COMPUTE), Frame("kernel", "fast.c", 9))
# Other programs held the CPU for three quarters of the time in which it wanted to compute.
SPIED = Profile("py-spy", SAMPLES, {(Frame(*WAIT),): 3, NATIVE: 8})
SAMPLED = python_stacks.Sampled.of([[[WAIT], 0.0, 0.3], [[COMPUTE], 0.2, 0.0]])


def unavailable():
    raise py_spy.Unavailable


def test_a_sleep_keeps_its_share_beside_a_busy_neighbour_and_native_frames_stay():
    found = python_stacks.combined(lambda: SPIED, lambda: SAMPLED, 0.6)
    assert found.stacks == pytest.approx({(Frame(*WAIT),): 0.6, NATIVE: 0.4})


def test_a_call_that_hardly_sleeps_is_left_to_py_spy():
    assert python_stacks.combined(lambda: SPIED, pytest.fail, 0.01) is SPIED


def test_a_sleep_counts_for_nothing_under_a_cpu_timer():
    found = python_stacks.combined(lambda: SPIED, lambda: SAMPLED, 0.6, sleep_counts=False)
    assert found.stacks == pytest.approx({NATIVE: 1})


def test_the_sampler_stands_in_for_py_spy():
    found = python_stacks.combined(unavailable, lambda: SAMPLED, 0.6)
    assert found.stacks == pytest.approx({(Frame(*WAIT),): 0.6, (Frame(*COMPUTE),): 0.4})


def test_the_sampler_sees_the_function_that_sleeps():
    def wait():
        time.sleep(0.05)

    with (probe := Stacks()):
        wait()
    assert "wait" in [stack[-1][0] for stack, _, _ in probe.take()]


LIBRARY = """def header():
    return [str(number) for number in range(10)]
def body():
    return sum(range(3000))
def parse():
    return header(), body()
"""
SUITES = f"""project = "demo"
[[suite]]
name = "py"
kind = "python"
[[suite]]
name = "once"
kind = "pytest"
[[suite]]
name = "sh"
kind = "command"
command = "{sys.executable} -c 'import lib; lib.parse()'"
"""


@pytest.mark.full
@pytest.mark.parametrize("case", ["py/bench_it", "once/tests/test_a.py::test_it", "sh/wall"])
def test_functions_are_named_where_py_spy_may_not_attach(repo, tmp_path, monkeypatch, case):
    (refusing := tmp_path / "py-spy").write_text("#!/bin/sh\necho It requires root.\nexit 1\n")
    refusing.chmod(0o755)
    monkeypatch.setattr(tools, "find", lambda _, name: str(refusing) if name == "py-spy" else None)
    files = {
        "benchfleet.toml": SUITES,
        "benchmarks/bench_a.py": "import lib\ndef bench_it():\n    return lib.parse\n",
        "tests/test_a.py": "import lib\ndef test_it(benchmark):\n    benchmark.pedantic(lib.parse)",
        "lib.py": LIBRARY.replace("3000", "300_000"),
    }
    (project := repo(files)).edit("lib.py", "range(10)", "range(2_000_000)")
    found = Rounds(project).explain(case, change=20)
    first = found.functions[0]
    assert (first.name, first.file, first.line) == ("header", "lib.py", 2)
    assert found.profiler == "benchfleet's sampler"
