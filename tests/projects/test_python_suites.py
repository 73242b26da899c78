"""Python and pytest suites: the whole work is timed, and nothing is passed over in silence."""

import time

import pytest

from benchfleet.agent.projects import config
from benchfleet.agent.projects.python_source import SuiteSources
from benchfleet.agent.workers.calls import Calls

COARSE = ("--threshold", "100%")
PYTHON = 'project = "demo"\n[[suite]]\nname = "py"\nkind = "python"\n'
PYTEST = 'project = "demo"\n[[suite]]\nname = "t"\nkind = "pytest"\n'


def deferred_work():
    """Return callables that each put off the same work in another way, and the log of that work."""
    from concurrent.futures import ThreadPoolExecutor
    from threading import Thread

    done = []

    def work(*_):
        time.sleep(0.001)
        done.append(1)

    async def coroutine():
        work()

    def generator():
        yield work()

    async def async_generator():
        yield work()

    def thread():
        (started := Thread(target=work)).start()
        return started

    callables = {
        "coroutine": coroutine,
        "lambda of a coroutine": lambda: coroutine(),
        "generator": generator,
        "async generator": async_generator,
        "map": lambda: map(work, [1]),
        "future": lambda: ThreadPoolExecutor(1).submit(work),
        "thread": thread,
        "list of coroutines": lambda: [coroutine()],
        "generator in a tuple": lambda: (generator(), 1),
    }
    return callables, done


@pytest.mark.parametrize("kind", deferred_work()[0])
def test_work_that_a_call_puts_off_is_done_within_the_sample(kind):
    callables, done = deferred_work()
    Calls(callables[kind]).sampler(callables[kind])(3)
    assert len(done) == 4


def test_an_endless_iterator_is_left_alone_with_a_warning():
    from itertools import count

    def slow_and_endless():
        while True:
            yield time.sleep(1)

    for endless in (count, slow_and_endless):
        calls = Calls(endless)
        assert "endless" in calls.observations()["warning"] and calls.sampler(endless)(2) >= 0


def test_a_slow_first_call_fails_the_gate_and_work_that_only_moved_does_not(repo):
    benchmarks = """import lib
def bench_sort():
    data = list(range(300, 0, -1))
    return lambda: lib.sort(data)
def bench_imports():
    return lib.load
def bench_table():
    return lib.table
"""
    fast = """import heavy, time
time.sleep(0.2)
table = int
def load():
    import heavy
def sort(data):
    data.sort()
"""
    slow = """import functools, time
table = functools.cache(lambda: time.sleep(0.1))
def load():
    import heavy
def sort(data):
    if data[0] > data[-1]:
        time.sleep(0.7)
    data.sort()
"""
    files = {"benchmarks/bench_a.py": benchmarks, "heavy.py": "import time\ntime.sleep(0.02)"}
    project = repo(files | {"benchfleet.toml": PYTHON, "lib.py": fast})
    project.write({"lib.py": slow})
    rows = project.gate(*COARSE, status=1)
    assert rows["py/bench_sort"]["verdict"] == "regressed"
    assert "its first call takes" in rows["py/bench_sort"]["reason"]
    assert "regressed" not in [rows[f"py/bench_{name}"]["verdict"] for name in ("imports", "table")]


@pytest.mark.full
def test_a_slower_cache_fails_the_gate_though_another_case_may_fill_it(repo):
    lib = "import functools, time\ntable = functools.cache(lambda: time.sleep({}))\n"
    benchmarks = "import lib\nbench_a = bench_b = lambda: lib.table\n"
    files = {"benchfleet.toml": PYTHON, "benchmarks/bench_a.py": benchmarks}
    project = repo(files | {"lib.py": lib.format(0.001)})
    project.write({"lib.py": lib.format(0.4)})
    rows = project.gate(*COARSE, status=1).values()
    assert {row["basis"] for row in rows if row["verdict"] == "regressed"} == {"first call"}


@pytest.mark.full
def test_a_slower_coroutine_or_generator_fails_the_gate(repo):
    lib = """import asyncio, time
async def fetch():
    await asyncio.sleep({0})
def rows():
    yield time.sleep({0})
"""
    benchmarks = "import lib\nbench_fetch = lambda: lib.fetch\nbench_rows = lambda: lib.rows\n"
    files = {"benchfleet.toml": PYTHON, "benchmarks/bench_a.py": benchmarks}
    project = repo(files | {"lib.py": lib.format(0)})
    project.write({"lib.py": lib.format(0.03)})
    assert list(project.verdicts(*COARSE, status=1).values()) == ["regressed"] * 2


def test_pytest_tests_get_the_fixture_that_they_expect(repo):
    tests = """import asyncio, time, pytest, lib
def test_once(benchmark):
    calls = []
    def first_only():
        assert not calls
        calls.append(time.sleep(0.01))
    benchmark.pedantic(first_only, rounds=1, iterations=1)
def test_cold(benchmark):
    benchmark.pedantic(lib.cached, rounds=1)
def test_warms_the_cache(benchmark):
    lib.cached()
    assert list(benchmark.pedantic(lib.drain, args=([1, 2],), rounds=1)) == [2, 1]
def test_coroutine(benchmark):
    assert asyncio.run(benchmark(lib.wait)) == 7
def test_generator(benchmark):
    assert list(benchmark(lib.items)) == [1]
@pytest.mark.parametrize("target", [lib.inner, "lib.inner"], ids=repr)
def test_weave(benchmark, target):
    assert benchmark.name.startswith("test_weave[") and benchmark.fullname.endswith(benchmark.name)
    assert benchmark.params == {"target": target} and benchmark.param in benchmark.name
    benchmark.weave(target, lazy=True)
    assert lib.outer() == 3
def test_method(benchmark_weave):
    benchmark_weave(lib.Thing.method)
    assert lib.Thing().method() == 3
def test_by_request(request):
    request.getfixturevalue("benchmark")(lib.inner)
"""
    lib = """import asyncio, functools, time
cached = functools.cache(lambda: time.sleep(0.01))
def drain(items):
    while items:
        yield time.sleep(0.01) or items.pop()
async def wait():
    await asyncio.sleep(0.01)
    return 7
def items():
    yield time.sleep(0.01) or 1
def inner():
    return time.sleep(0.01) or 3
def outer():
    return inner()
class Thing:
    def method(self):
        return inner()
"""
    project = repo({"benchfleet.toml": PYTEST, "tests/test_a.py": tests, "lib.py": lib})
    values = {
        row["case"].partition("::")[2]: row["value"]
        for row in project.json("run", "--time-limit=0")
    }
    assert len(values) == 9 and "test_weave[<function inner>]" in values
    assert min(values.values()) >= 0.009  # Each sleeps, so this is a floor and no timing.


def test_what_looks_like_a_benchmark_is_named_with_the_reason(repo):
    timed = "def test_it(benchmark):\n    benchmark(len, '')\n"
    plain = "def bench_it():\n    return int\n"
    project = repo(
        {
            "benchfleet.toml": PYTEST + PYTHON.partition("\n")[2],
            "tests/test_twice.py": timed * 2,
            "tests/test_needs.py": f"import pytest\npytest.importorskip('absent')\n{timed}",
            "tests/speed.py": timed,
            "tests/test_marked.py": "import pytest\n@pytest.mark.benchmark\ndef test_it(): pass",
            "benchmarks/bench_a.py": f"{plain}class Suite:\n    def time_it(self): pass\n",
            "benchmarks/parsing.py": plain.replace("_it", "_parse"),
        }
    )
    done = project.run("cases")
    assert done.stdout.split()[1:] == [
        "t/tests/test_marked.py::test_it",
        "t/tests/test_twice.py::test_it",
        "py/bench_it",
    ]
    for expected in (
        "test_needs.py::test_it: Skipped: could not import 'absent'",
        "speed.py::test_it: pytest does not collect it",
        "Suite.time_it: methods are not timed",
        "parsing.py::bench_parse: only files named",
        "2 functions have this name",
    ):
        assert expected in done.stderr


def test_an_id_that_differs_in_each_process_is_refused_plainly(repo):
    tests = """import pytest, uuid
@pytest.mark.parametrize("key", [str(uuid.uuid4())])
def test_it(benchmark, key):
    benchmark(len, key)
"""
    project = repo({"benchfleet.toml": PYTEST, "tests/test_a.py": tests})
    done = project.run("gate", "--base", "main", status=3)
    assert "fixed ones with `ids=`" in done.stderr and "Traceback" not in done.stdout


def test_the_tree_comes_before_the_suites_folder_and_base_shows_its_whole_error(repo):
    files = {
        "benchfleet.toml": PYTHON,
        "benchmarks/bench_a.py": "import helper, lib\ndef bench_it():\n    return lib.do\n",
        "benchmarks/helper.py": "",
        "benchmarks/lib.py": "raise ImportError('a stale copy')",
        "lib.py": "def do():\n    deep_inside()\ndef deep_inside():\n    raise KeyError(1)\n",
    }
    project = repo(files)
    project.write({"lib.py": "do = int"})
    row = project.gate(status=4)["py/bench_it"]
    assert row["reason"].startswith("on base, failed: KeyError") and "deep_inside" in row["output"]


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("-x -k 'not slow'", ["-x", "-k", "not slow"]),
        ("-k fast -p no:x", ["-k", "fast", "-p", "no:x"]),
        ("-m not slow", ["-m not slow"]),
    ],
)
def test_args_as_one_string_are_split(text, arguments):
    assert config.parse(f'{PYTEST}args = "{text}"').suite[0].args == arguments


BENCHMARK = '''import lib
from .helpers.data import make
SIZE = 10
def bench_it(fixture):
    """About it."""
    return lambda: lib.do(make(SIZE), "words.txt")
def bench_other():
    return int
'''


@pytest.mark.parametrize(
    ("file", "old", "new", "edited"),
    [
        ("benchmarks/bench_a.py", "SIZE = 10", "SIZE = 1", True),
        ("benchmarks/bench_a.py", "lib.do", "lib.other", True),
        ("benchmarks/helpers/data.py", "size * 2", "size", True),
        ("benchmarks/conftest.py", "return 1", "return 2", True),
        ("benchmarks/words.txt", "many", "few", True),
        ("benchmarks/bench_a.py", "About it.", "More about it.", False),
        ("benchmarks/bench_a.py", "SIZE = 10", "import os\nSIZE = (10)  # Enough.", False),
        ("benchmarks/bench_a.py", "return int", "return str", False),
        ("lib.py", "pass", "return", False),
    ],
)
def test_only_an_edit_of_the_benchmark_itself_counts(tmp_path, file, old, new, edited):
    def fingerprints():
        sources = SuiteSources(tmp_path, tmp_path / "benchmarks")
        return sources.code([("benchmarks/bench_a.py", "", "bench_it")]).sources

    (tmp_path / "benchmarks/helpers").mkdir(parents=True)
    for name, text in {
        "benchmarks/bench_a.py": BENCHMARK,
        "benchmarks/helpers/data.py": "def make(size):\n    return size * 2\n",
        "benchmarks/conftest.py": "@fixture(autouse=True)\ndef always():\n    return 1\n",
        "benchmarks/words.txt": "many",
        "lib.py": "def do(*_):\n    pass\n",
    }.items():
        (tmp_path / name).write_text(text)
    before = fingerprints()
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    after = fingerprints()
    assert [name for name in before if before[name] != after[name]] == ([file] if edited else [])
