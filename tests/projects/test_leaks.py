"""Memory that a case keeps on every call counts, and a cache or garbage does not."""

import math

import pytest

from benchfleet.agent.metrics.memory import LEAK_CALLS
from benchfleet.agent.projects.leaks import Held, find_growth
from support.rounds import Rounds

PAGE = 4096


def growth(held_by, call_seconds, objects=0):
    """Return what is found of a case that holds `held_by(calls)` bytes, and the calls made."""
    made = 0

    def held_after(calls):
        nonlocal made
        made += calls
        return Held(math.ceil(held_by(made) / PAGE) * PAGE, objects * made)

    return find_growth(held_after, lambda: made * call_seconds), made


@pytest.mark.parametrize(
    ("leak", "call_seconds"), [(32, 1e-6), (1000, 1e-3), (800_000, 1e-4), (100_000, 5), (1e9, 1)]
)
def test_a_leak_is_measured_at_any_speed(leak, call_seconds):
    found, calls = growth(lambda calls: 1e7 + leak * calls, call_seconds)
    assert found.charge == pytest.approx(leak * LEAK_CALLS, rel=0.02)
    assert "every call" in found.note and leak * calls <= 3e9


@pytest.mark.parametrize("call_seconds", [1e-6, 1e-3])
@pytest.mark.parametrize(
    "held_by",
    [
        lambda calls: 0,
        lambda calls: 100_000 * min(calls, 128),
        lambda calls: 1000 * min(calls, 1024),
        lambda calls: 5e7 * (calls > 3),
        lambda calls: 1e6 * math.log1p(calls),
        lambda calls: 1e5 * math.sqrt(calls),
        lambda calls: 1e6 * (calls % 3),
    ],
)
def test_what_stops_growing_or_slows_down_is_no_leak(held_by, call_seconds):
    assert growth(held_by, call_seconds)[0].charge == 0


def test_objects_show_a_leak_whose_bytes_grow_in_steps():
    found, _ = growth(lambda calls: 1e6 * (calls // 1500), 1e-3, objects=10)
    assert found.leak > 300


def test_a_slow_call_that_keeps_nothing_is_made_only_once_more():
    assert growth(lambda calls: 0, 10)[1] == 1


def test_a_large_cache_is_mentioned():
    assert "12.8 MB" in growth(lambda calls: 100_000 * min(calls, 128), 1e-6)[0].note


LIBRARY = """import collections, functools, itertools
KEPT, keys = collections.deque(maxlen=1), itertools.count()
def leak():
    KEPT.append(b"x" * 20_000)
@functools.lru_cache(maxsize=1)
def lookup(key):
    return b"x" * 20_000
def cache():
    lookup(next(keys))
def garbage():
    cycle = [b"x" * 20_000]
    cycle.append(cycle)
"""


@pytest.mark.full
def test_a_worker_finds_a_leak_and_its_line_beside_a_cache_and_garbage(repo):
    names = ("leak", "cache", "garbage")
    benchmarks = "".join(f"def time_{name}(): lib.{name}()\n" for name in names)
    project = repo(
        {
            "benchfleet.toml": 'project = "demo"\n[[suite]]\nname = "s"\nkind = "asv"\n',
            "benchmarks/__init__.py": f"import lib\n{benchmarks}",
            "lib.py": LIBRARY,
        }
    )
    project.edit("lib.py", "maxlen=1", "maxlen=None")
    project.edit("lib.py", "maxsize=1", "maxsize=128")
    rounds = Rounds(project)
    (base, head), *others = rounds.pairs("memory", *(f"s/time_{name}" for name in names))
    assert head == pytest.approx(20_000 * LEAK_CALLS, rel=0.05)
    assert max(base, *(value for pair in others for value in pair)) < 1 << 20
    (blamed,) = rounds.explain("s/time_leak", "memory", 1e5, head / 1e5).blamed
    assert (blamed.name, blamed.line) == ("leak", 4)
