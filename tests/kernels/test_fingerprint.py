import re
import shutil
from itertools import count

import pytest

from benchfleet.kernels.fingerprint import UNHASHED_FILES, fingerprint
from support import needs

KERNELS = needs.REPOSITORY / "kernels"
# Syntax whose tree or tokens differ between Python 3.11 and 3.14.
SAMPLE = r"""
class Tile:
    def name(self, /, *sizes, width=None, **options):
        text = u"a" f"{self!r:>{width}}" "b" "" f"{sizes[0]:.2f}{{}}{width=}{width:}" f"\n{'é'}"
        return {**options, None: [text, b"\0", 1e-3, 2j, ..., True, lambda: -1, "\U0001fae8"]}
"""


@pytest.fixture
def hashed(tmp_path):
    """Return a function that gives the fingerprint of a folder of files, by name and text."""
    numbers = count()

    def of_files(files):
        folder = tmp_path / str(next(numbers))
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        return fingerprint(folder)

    return of_files


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("a.py", "x = 1", "# Why.\n\nx = 1  # Bytes.\r\n"),
        ("a.py", "def f():\n    return 1", '"""A."""\ndef f():\n  """B."""\n  return 1'),
        ("a.py", "class A:\n    pass", 'class A:\n    """An A."""'),
        ("a.py", "f('a', 1000, u'bc')", 'f(\n    "a",\n    (1_000),\n    "b" "c",\n)'),
        ("a.py", "x = f'a{b}cd'", "x = 'a' f'{ b }c' 'd'"),
        ("cases.py", "SUITE = Suite(quick=[])", "SUITE = Suite(quick=['a'])"),
        ("a.wgsl", "let x = a+1;", "// Why /* so.\nlet x =\n  a + 1; // Bytes.\r\n"),
        ("a.wgsl", "let x = 1;", "/* a /* nested // */ b */ let/**/x = 1;"),
        ("a.wgsl", "f(a, b);", "f(\n    a,\n    b,\n);"),
    ],
)
def test_comments_docstrings_and_layout_do_not_count(hashed, name, before, after):
    assert hashed({name: before}) == hashed({name: after})


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("a.py", "x = 1", "x = 1.0"),
        ("a.py", "x = 0", "x = False"),
        ("a.py", "x = None", "x = ''"),
        ("a.py", "x = 'a # b'", "x = 'a # c'"),
        ("a.py", "x = f'{a} '", "x = f'{a}'"),
        ("a.py", "x = f'{a}'", "x = f'{a!r}'"),
        ("a.py", "x = f'{a:3}'", "x = f'{a:4}'"),
        ("a.py", "x[1:]", "x[:1]"),
        ("a.py", "x = {None: a}", "x = {**a}"),
        ("a.py", "def f(*, a=1, b): pass", "def f(*, a, b=1): pass"),
        ("a.py", "if a:\n    b()\nc()", "if a:\n    b()\n    c()"),
        ("a.py", "if a: b()\nelse: pass", "if a: pass\nelse: b()"),
        ("a.py", "x = (", "y = ("),
        ("cases.py", "SLOPE = 0.5", "SLOPE = 0.25"),
        ("a.wgsl", "a - -b", "a --b"),
        ("a.wgsl", "a & &b", "a && b"),
        ("a.wgsl", "${m}u", "${m} u"),
        ("a.wgsl", "// a\nb;", "// a b;"),
        ("a.wgsl", "/* a */ b; /* c */", "/* a */ d; /* c */"),
        ("a.wgsl", "// /*\nb;\n// */", "// /*\nd;\n// */"),
    ],
)
def test_any_change_of_code_counts(hashed, name, before, after):
    assert hashed({name: before}) != hashed({name: after})


def test_the_file_that_holds_the_code_counts(hashed):
    assert hashed({"a.wgsl": "x", "b.wgsl": "y"}) != hashed({"a.wgsl": "x y", "b.wgsl": ""})
    assert hashed({"a.py": "x = 1"}) != hashed({"b.py": "x = 1"})


@pytest.mark.parametrize("name", [*UNHASHED_FILES, "notes.md", "gpu/.#a.py", ".saved/a.py"])
def test_a_file_that_no_kernel_uses_does_not_count(hashed, name):
    assert hashed({"a.py": "x = 1"}) == hashed({"a.py": "x = 1", name: "y = 2"})


def test_no_kernel_uses_what_is_left_out():
    modules = "|".join(name.removesuffix(".py").rpartition("/")[2] for name in UNHASHED_FILES)
    use = re.compile(rf"^ *(from|import) .*\b({modules})\b|\bSUITE\b(?! = )", re.MULTILINE)
    users = {
        path.relative_to(KERNELS).as_posix()
        for path in KERNELS.rglob("*.py")
        if use.search(path.read_text(encoding="utf-8"))
    }
    assert users - set(UNHASHED_FILES) == {"entry.py"}  # It looks a case up by name.


def test_a_copy_of_the_kernels_with_a_comment_in_every_file_has_their_fingerprint(tmp_path):
    copy = shutil.copytree(KERNELS, tmp_path / "kernels")
    for pattern, comment in (("*.py", b"# A remark.\n"), ("*.wgsl", b"// A remark.\n")):
        for path in copy.rglob(pattern):
            path.write_bytes(comment + path.read_bytes())
    assert fingerprint(copy) == fingerprint()


def test_every_supported_python_gives_the_same_fingerprint(hashed):
    assert hashed({"a.py": SAMPLE}) == "8dc5c39dd090"
