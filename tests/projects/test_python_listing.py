"""Every benchmark of a Python suite is listed or named, and a renamed one is recognised."""

import pytest

from benchfleet.agent.projects.python_source import SuiteSources
from support.rounds import Rounds


def listing(repo, kind, files, keys=""):
    """The names of the timed cases, and the reason for each part that is not timed."""
    config = f'project = "demo"\n[[suite]]\nname = "s"\nkind = "{kind}"\n{keys}'
    rounds = Rounds(repo({"benchfleet.toml": config, **files}))
    cases = {name.removeprefix("s/"): case for name, case in rounds.cases[1].items()}
    others = {name: case.reason for name, case in cases.items() if case.status != "ok"}
    return rounds, cases.keys() - others.keys(), others


def assert_reasons(others, expected):
    assert others.keys() == expected.keys()
    assert not {name: others[name] for name in expected if expected[name] not in others[name]}


TEST = "def test_it(benchmark):\n    benchmark(int)\n"
SKIP = "import pytest\npytest.importorskip('absent')\n"
CONFTEST = """import pytest
collect_ignore = ["test_ignored.py"]
@pytest.fixture
def quick(benchmark):
    return benchmark
def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if "dropped" not in item.name]
"""
TESTS = """from common import Base
def test_slow(benchmark): benchmark(int)
def test_dropped(benchmark): benchmark(int)
def test_plain(): pass
if False:
    def test_never(benchmark): benchmark(int)
else:
    def test_always(quick): quick(int)
class TestChild(Base): pass
class Misnamed(Base): pass
"""


def test_pytest_names_what_it_leaves_out_but_for_what_the_suite_filters_out(repo):
    files = {
        "conftest.py": CONFTEST,
        "common.py": "class Base:\n    def test_it(self, benchmark): benchmark(int)\n",
        "test_a.py": TESTS,
        "deep/er/test_b.py": TEST,
        "test_ignored.py": TEST,
        "build/test_c.py": TEST,
        "test_indirect.py": f"{SKIP}def test_it(quick): quick(int)",
        "test_marked.py": f"{SKIP}pytestmark = pytest.mark.benchmark\ndef test_it(): pass",
        "test_inherits.py": f"{SKIP}from common import Base\nclass TestIt(Base): pass",
        "test_imports.py": f"{SKIP}from test_a import *",
        "test_ordinary.py": f"{SKIP}def test_it(): pass",
        "gpu/conftest.py": SKIP,
        "gpu/test_d.py": TEST,
    }
    files = {f"tests/{name}": text for name, text in files.items()}
    _, timed, others = listing(repo, "pytest", files, "args = '-k not slow'")
    assert timed == {
        "tests/test_a.py::test_always",
        "tests/test_a.py::TestChild::test_it",
        "tests/deep/er/test_b.py::test_it",
    }
    expected = {
        "test_a.py::test_dropped": "deselected",
        "test_a.py::test_never": "only under a condition",
        "test_a.py::Misnamed": "does not collect",
        "test_ignored.py::test_it": "ignores its file",
        "build/test_c.py::test_it": "ignores its file",
        "test_indirect.py::test_it": "absent",
        "test_marked.py::test_it": "absent",
        "test_inherits.py::TestIt": "absent",
        "test_imports.py": "absent",
        "gpu/test_d.py::test_it": "absent",
    }
    assert_reasons(others, {f"tests/{name}": reason for name, reason in expected.items()})


@pytest.mark.full
def test_a_case_that_only_head_filters_out_does_not_pass(repo):
    tests = f"import pytest\n{TEST}@pytest.mark.slow\n{TEST.replace('_it', '_slow')}"
    config = 'project = "demo"\n[[suite]]\nname = "s"\nkind = "pytest"\nargs = "-m not slow"'
    project = repo({"benchfleet.toml": config, "tests/test_a.py": tests})
    project.edit("tests/test_a.py", "def test_it", "@pytest.mark.slow\ndef test_it")
    project.write({"tests/test_b.py": TEST.replace("int", "str")})
    assert project.verdicts(status=4) == {
        "s/tests/test_a.py::test_it": "unmeasured",
        "s/tests/test_b.py::test_it": "new",
    }


ASV = """import functools
class _Base:
    def time_it(self): pass
class Child(_Base): pass
Alias = Child
class _Private:
    def time_it(self): pass
class Outer:
    class Inner:
        def time_it(self): pass
if False:
    def time_never(): pass
@functools.cache
def time_wrapped(): pass
def time_twice(): pass
def time_twice(): pass
def _make():
    def time_made(): pass
    return time_made
time_first, time_second = _make(), _make()
"""


def test_asv_names_what_its_discovery_passes_over(repo):
    files = {
        "benchmarks/__init__.py": "",
        "benchmarks/a.py": ASV,
        "benchmarks/loose/b.py": "from ..a import *\nclass Heir(Child): ...\ndef mem_it(): ...",
        "benchmarks/loose/newer.py": "def time_it(:",
    }
    _, timed, others = listing(repo, "asv", files)
    made = {f"a.time_made ({number} of 2)" for number in (1, 2)}
    assert timed == {"a.Child.time_it", "a.time_twice", *made}
    expected = {
        "a._Private.time_it": "private",
        "a.Outer.Inner.time_it": "nested",
        "a.time_never": "only under a condition",
        "a.time_wrapped": "only plain functions",
        "a.time_twice (replaced)": "2 functions",
        "loose.b.mem_it": "__init__.py",
        "loose.b.Heir": "__init__.py",
        "loose.newer": "syntax",
    }
    assert_reasons(others, expected)


@pytest.mark.full
def test_functions_are_accounted_for_file_by_file_and_get_their_own_neighbours(repo):
    uses = "import helper\ndef bench_{0}():\n    import helper as again\n"
    uses += "    assert helper.NAME == again.NAME == '{0}'\n    return int\n"
    files = {f"{folder}/bench_it.py": uses.format(folder) for folder in "ab"}
    files |= {f"{folder}/helper.py": f"NAME = '{folder}'" for folder in "ab"}
    files["bench_top.py"] = "from shared import bench_lent\nif False:\n    def bench_never(): ..."
    files["shared.py"] = "def bench_lent(): return int\ndef bench_a(): return int"
    files = {f"benchmarks/{name}": text for name, text in files.items()}
    rounds, timed, others = listing(repo, "python", files)
    assert timed == {"bench_a", "bench_b", "bench_lent"}
    expected = {"bench_top.py::bench_never": "condition", "shared.py::bench_a": "only files named"}
    assert_reasons(others, expected)
    assert rounds.pairs("time", "s/bench_a", "s/bench_b")


CLASS = """import lib, os
class Parsing:
    size = 10
    def setup(self):
        self.text = "x" * Parsing.size
    def time_parse(self):
        lib.parse(self.text)
    time_parse.params = [1]
    def time_other(self):
        pass
"""


def code_of(folder, text, file="a.py", owner="Parsing", name="time_parse"):
    (folder / file).write_text(text)
    places = [(file, owner, name), (file, "", "")] if owner else [(file, "", name)]
    return SuiteSources(folder, folder).code(places)


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ("time_parse", "time_read", {"name": "time_read"}),
        ("Parsing", "Reading", {"owner": "Reading"}),
        ("lib, os", "lib", {"file": "b.py"}),
        ("time_other", "time_another", {}),
        ("pass", "return", {}),
    ],
)
def test_a_rename_a_move_or_a_neighbours_edit_changes_no_hash(tmp_path, old, new, place):
    before, after = code_of(tmp_path, CLASS), code_of(tmp_path, CLASS.replace(old, new), **place)
    assert before.body("(1)") == after.body("(1)") != before.body("(2)")
    assert list(before.sources.values()) == list(after.sources.values())


@pytest.mark.parametrize(
    ("old", "new"), [("10", "20"), ('"x"', '"y"'), ("lib.parse", "lib.scan"), ("[1]", "[lib.N]")]
)
def test_an_edit_of_the_function_or_of_what_its_class_gives_it_changes_both(tmp_path, old, new):
    before, after = code_of(tmp_path, CLASS), code_of(tmp_path, CLASS.replace(old, new))
    assert before.body("") != after.body("") and before.sources != after.sources


def test_a_function_that_moves_into_a_class_keeps_its_hashes(tmp_path):
    method = "class TestIt:\n    def test_new(self, benchmark):\n        benchmark(int)\n"
    function = code_of(tmp_path, TEST, owner="", name="test_it")
    assert function == code_of(tmp_path, method, owner="TestIt", name="test_new")


def test_a_benchmark_that_is_made_at_run_time_has_no_body(tmp_path):
    assert (
        code_of(tmp_path, "globals()['bench_it'] = int", owner="", name="bench_it").body("") == ""
    )


def test_another_value_in_the_list_of_parameters_leaves_a_body_alone(tmp_path):
    before, after = code_of(tmp_path, CLASS), code_of(tmp_path, CLASS.replace("[1]", "[1, 2]"))
    assert before.body("(1)") == after.body("(1)")
