"""A Python benchmark runs with the settings that its own tool would give it."""

import gc
from itertools import count

import pytest

from benchfleet.agent.engine.messages import CaseRequest
from benchfleet.agent.workers.calls import Calls
from benchfleet.agent.workers.timing import Timing
from support.rounds import Rounds

SUITE = 'project = "demo"\n[[suite]]\nname = "s"\nkind = "{}"\n'
# Each call moves the clock on by a fixed step, so that the figures are exact.
CLOCK = """now = 0
def read():
    return now
def advance(step):
    global now
    now += step
"""


def test_calls_are_timed_by_the_given_clock_and_without_collection():
    collecting = []

    def call():
        collecting.append(gc.isenabled())

    calls = Calls(call, Timing(clock=lambda: 5 * len(collecting), collects_garbage=False))
    assert (calls.first_seconds, calls.sampler(call)(3)) == (5, 15)
    assert collecting == [False] * 4 and gc.isenabled()


def test_a_warm_up_ends_after_its_calls_or_its_time():
    calls = count()
    Timing(warm_up_calls=3).warm_up(calls.__next__)
    Timing(warm_up_calls=1e99, warm_up_seconds=0).warm_up(calls.__next__)
    assert next(calls) == 3


INI = """[pytest]
required_plugins = pytest-benchmark>=3 pytest-codspeed
addopts = --benchmark-skip --benchmark-timer=clock.read --absent-plugin
"""
CONFTEST = """
def pytest_addoption(parser):
    parser.addoption("--benchmark-sort", default="mine")
def pytest_configure(config):
    assert config.getoption("--benchmark-min-rounds") == 7 and config.option.benchmark_only
    assert not config.getoption("benchmark_skip") and not config.getoption("--codspeed")
    assert config.getoption("benchmark_sort") == "mine"
"""
TESTS = """import gc, random, pytest, clock
def test_option(benchmark):
    benchmark(clock.advance, 2)
@pytest.mark.benchmark(timer=lambda: 10 * clock.read(), disable_gc=True)
def test_mark(benchmark):
    benchmark(lambda: clock.advance(1 if gc.isenabled() else 3))
@pytest.mark.benchmark(disable_gc=True)
def test_once(benchmark):
    benchmark.pedantic(lambda: clock.advance(1 if gc.isenabled() else 4), rounds=1)
def test_collects(benchmark):
    seen = set()
    benchmark(lambda: seen.add(gc.isenabled()) or clock.advance(5))
    assert True in seen
def test_codspeed(codspeed_benchmark):
    def call(size):
        assert not gc.isenabled()
        return random.random()
    first = codspeed_benchmark.pedantic(call, (1,), setup=lambda size: None, rounds=3)
    assert first == random.Random(0).random()
@pytest.mark.benchmark
def test_whole():
    assert not gc.isenabled()
"""


def test_pytest_takes_the_plugins_options_marks_and_requirements(repo):
    config = SUITE.format("pytest") + "args = '--benchmark-min-rounds 7 --codspeed-mode=walltime'"
    files = {"pytest.ini": INI, "tests/conftest.py": CONFTEST, "tests/test_a.py": TESTS}
    rounds = Rounds(repo({"benchfleet.toml": config, "clock.py": CLOCK, **files}))
    names = ("option", "mark", "collects", "codspeed", "whole")
    pairs = rounds.pairs("time", *(f"s/tests/test_a.py::test_{name}" for name in names))
    assert pairs[:3] == [[2, 2], [30, 30], [5, 5]]
    assert rounds.pairs("time", "s/tests/test_a.py::test_once") == [[4, 4]]


@pytest.mark.full
def test_another_required_plugin_is_still_required(repo):
    files = {"pytest.ini": "[pytest]\nrequired_plugins = pytest-absent", "tests/test_a.py": TESTS}
    (case,) = Rounds(repo({"benchfleet.toml": SUITE.format("pytest"), **files})).cases[1].values()
    assert "Missing required plugins: pytest-absent" in case.reason


ASV = """import os, sys, clock
class _Sized:
    def setup_cache(self):
        return self.size
    def track_size(self, size):
        return size
class Small(_Sized):
    size = 1
class Large(_Sized):
    size = 2
def time_own_clock():
    clock.advance(7)
time_own_clock.timer = clock.read
class Stalling:
    timer, calls = staticmethod(clock.read), 0
    def setup(self):
        self.is_fresh = True
    def time_it(self):
        assert self.__dict__.pop("is_fresh")
        self.calls += 1
        clock.advance(0.001 if self.calls % 100 else 0.101)
def track_variables():
    assert (os.environ["ASV"], os.environ["ASV_PROJECT"]) == ("true", "Named")
    assert os.path.isfile(os.environ["ASV_CONF_DIR"] + "/asv.conf.json")
    assert os.path.isfile(os.environ["ASV_BUILD_DIR"] + "/clock.py")
    assert os.environ["ASV_ENV_DIR"] == sys.prefix
    assert os.environ["ASV_ENV_NAME"].startswith(os.environ["ASV_ENV_TYPE"] + "-py3.")
    return len(os.environ["ASV_COMMIT"])
"""


def test_asv_gets_its_variables_its_timer_its_set_up_and_a_cache_for_each_class(repo):
    files = {
        "benchfleet.toml": SUITE.format("asv") + 'path = "asv/speed"',
        "asv/asv.conf.json": '{"project": "Named"} // A comment.',
        "asv/speed/__init__.py": "",
        "asv/speed/a.py": ASV,
        "clock.py": CLOCK,
    }
    rounds = Rounds(repo(files))
    names = ("Small.track_size", "Large.track_size", "time_own_clock", "track_variables")
    pairs = rounds.pairs("first", *(f"s/a.{name}" for name in names))
    assert pairs == [[1, 1], [2, 2], [7, 7], [40, 40]]
    assert rounds.cases[1]["s/a.Small.track_size"].metrics[0].better == "unknown"
    stalling = tuple(side["s/a.Stalling.time_it"] for side in rounds.cases)
    (timing,) = rounds.measure(CaseRequest(stalling, turns=3, means=1))
    for fastest, mean in (side.readings for side in timing.replicates[0]):
        assert fastest.value == pytest.approx(0.001) and len(mean.samples) <= 100
        assert mean.value == pytest.approx(0.002, rel=0.01)
