"""asv suites, and the other ways in which Python projects write benchmarks."""

import pytest

from benchfleet.agent.engine import turns
from support.rounds import Rounds

CONF = """// A comment, as asv's own template has them.
{
    "version": 1, "project": "demo", "repo": "..",
    /* "benchmark_dir": "elsewhere", */
    "benchmark_dir": "speed",
    "matrix": {"req": {"absent": [null]}, "env": {"FLAVOUR": ["mild", "hot"]}},
}
"""
SUITE = """
import os, time
from asv_runner.benchmarks.mark import skip_benchmark, skip_for_params
import work

class Sorting:
    params = ([10, 20], ["a", None])
    number = 1
    def setup(self, size, mode):
        if (size, mode) == (20, None):
            raise NotImplementedError
        self.data = list(range(size))
    def teardown(self, size, mode):
        del self.data
    def time_uses_up(self, size, mode):
        assert len(self.data) == size
        self.data.clear()

class Cached:
    def setup_cache(self):
        open("made", "x").write("3")
        return 4
    def track_sum(self, cached):
        return int(open("made").read()) + cached * work.SIZE
    track_sum.unit = "rows"

def track_flavour():
    return len(os.environ["FLAVOUR"])

def mem_list():
    return [0] * 1000 * work.SIZE

def peakmem_block():
    return b"x" * (work.SIZE << 25)

def timeraw_sleep():
    return f"time.sleep({work.SIZE / 100})", "import time"

def time_hangs():
    time.sleep(60)
time_hangs.timeout = 1

@skip_benchmark
def time_skipped():
    pass
"""
ASV = {
    "asv/asv.conf.json": CONF,
    "asv/speed/__init__.py": "",
    "asv/speed/deep/__init__.py": "",
    "asv/speed/deep/suite.py": SUITE,
    "asv/speed/broken.py": "import absent",
    "work.py": "SIZE = 1",
}


def test_every_kind_of_asv_benchmark_runs_as_asv_runs_it(repo):
    project = repo(ASV)
    project.run("init")
    project.commit({})
    project.write({"work.py": "SIZE = 3"})
    rounds, at = Rounds(project), "asv/deep.suite."
    left = {name: case.status for name, case in rounds.cases[1].items() if case.status != "ok"}
    assert left == {f"{at}time_skipped": "skipped", "asv/broken": "failed"}
    sorts = [
        f"{at}Sorting.time_uses_up({parameters})"
        for parameters in ("10, 'a'", "10, None", "20, None")
    ]
    failures = {
        timing.request.case.name: timing.failure
        for timing in rounds.timings("time", *sorts, f"{at}time_hangs")
    }
    assert [failure and failure.status for failure in failures.values()] == [
        None,
        None,
        "skipped",
        "timeout",
    ]
    names = ("Cached.track_sum", "track_flavour", "mem_list", "peakmem_block", "timeraw_sleep")
    tracked, flavour, size, peak, raw = rounds.pairs("first", *(at + name for name in names))
    assert (tracked, flavour) == ([7, 15], [4, 4]) and size[1] - size[0] == 16000
    assert peak[1] - peak[0] == pytest.approx(64 << 20, 0.05)
    assert raw[0] >= 0.01 and raw[1] >= 0.03
    assert rounds.cases[1][f"{at}Cached.track_sum"].metrics[0].unit == "rows"


CODSPEED = """
import asyncio, time
import pytest
from pytest_codspeed import BenchmarkFixture

@pytest.mark.benchmark
def test_whole():
    time.sleep(0.002)

def test_fixture(benchmark: BenchmarkFixture):
    @benchmark
    def run():
        time.sleep(0.002)

def test_coroutine(benchmark):
    benchmark(asyncio.sleep, 0.002)

def test_plain():
    assert False
"""
FUNCTIONS = """
import asyncio, time

async def bench_waits():
    async def call():
        await asyncio.sleep(0.002)
    return call

def bench_gather():
    asyncio.set_event_loop(asyncio.new_event_loop())
    return lambda: asyncio.gather(asyncio.sleep(0.002))

def bench_executor():
    loop = asyncio.new_event_loop()
    return lambda: loop.run_in_executor(None, time.sleep, 0.002)

def bench_sleeps(length):
    return lambda: time.sleep(length)
bench_sleeps.params = {"length": [0.002, 0.02]}

def bench_fresh():
    def use(data):
        time.sleep(data.pop())
    return lambda: [0.002], use
"""
SUITES = """project = "demo"
[[suite]]
name = "t"
kind = "pytest"
[[suite]]
name = "py"
kind = "python"
[[suite]]
name = "sh"
kind = "command"
commands = { once = "rm made; sleep {length}", plain = "sleep 0.002" }
parameters = { length = ["0.002", "0.02"] }
prepare = "touch made"
"""


def test_marks_coroutines_parameters_and_fresh_inputs_are_timed(repo):
    files = {"tests/test_a.py": CODSPEED, "benchmarks/bench_a.py": FUNCTIONS}
    rounds = Rounds(repo({"benchfleet.toml": SUITES, **files}))
    least = {f"t/tests/test_a.py::test_{kind}": 0.002 for kind in ("whole", "fixture", "coroutine")}
    least |= dict.fromkeys(("py/bench_waits", "py/bench_fresh", "sh/plain"), 0.002)
    least |= dict.fromkeys(("py/bench_gather", "py/bench_executor"), 0.002)
    for length in (0.002, 0.02):
        least |= {f"{suite}/length={length}": length for suite in ("py/bench_sleeps", "sh/once")}
    assert rounds.cases[1].keys() == least.keys()
    for name, pair in zip(least, rounds.pairs("time", *least), strict=True):
        assert min(pair) >= least[name], name


def test_a_case_that_cannot_fit_the_budget_is_given_up_after_one_call(repo, monkeypatch):
    monkeypatch.setattr(turns, "_SLOW_SECONDS", 0.01)
    slow = "import time\ndef bench_slow():\n    return lambda: time.sleep(0.2)"
    project = repo({"benchmarks/bench_a.py": slow})
    project.run("init")
    project.commit({})
    (row,) = project.gate("--budget", "3s", status=4).values()
    assert row["verdict"] == "unmeasured" and "minutes of --budget" in row["reason"]
