"""Which compilers and interpreters a revision's results are recorded with."""

import os
import platform
import subprocess
import sys
from types import SimpleNamespace

import pytest

from benchfleet.agent.builds.toolchain import facts_of, tool_versions
from benchfleet.agent.projects import config

GCC, CLANG = "cc (Debian 12.2.0-14) 12.2.0", "clang version 17.0.6"
JAVA = 'openjdk version "21.0.2" 2024-01-16\nOpenJDK 64-Bit Server VM (build 21.0.2+13, mixed mode)'


@pytest.fixture
def tree(tmp_path):
    """Return a function that makes a built tree, on a path whose tools only print a version."""
    for folder in ("bin", "tree", "scratch"):
        (tmp_path / folder).mkdir()
    tools = {"cc": GCC, "c++": GCC, "clang": CLANG, "clang++": CLANG, "pypy3": "pypy 3.10.14"}
    scripts = {name: f"echo '{text}'" for name, text in tools.items()}
    for name, script in (scripts | {"java": f"echo '{JAVA}' >&2"}).items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    def tree(build=None, suites=(), **variables):
        return SimpleNamespace(
            recipe=SimpleNamespace(build=build, install=(), suites=suites),
            folder=tmp_path / "tree",
            scratch=tmp_path / "scratch",
            python=sys.executable,
            node=SimpleNamespace(target=None),
            snapshot_files=list,
            environment=lambda more: {"PATH": str(tmp_path / "bin"), **variables, **more},
        )

    return tree


@pytest.mark.parametrize(
    ("build", "variables", "expected"),
    [
        ("make", {}, (GCC, GCC)),
        ("make", {"CC": "clang -m64"}, (CLANG, GCC)),
        ("make HOSTCC=none CXX='clang++'", {}, (GCC, CLANG)),
        ("cmake -DCMAKE_C_COMPILER=clang .", {"CC": "cc"}, (CLANG, GCC)),
    ],
)
def test_the_compiler_is_the_one_that_the_build_is_given(tree, build, variables, expected):
    found = tool_versions(tree(build, **variables))
    assert (found["cc"], found["c++"]) == expected


def test_cmakes_choice_counts(tree):
    built = tree("cmake --preset release", CXX="c++")
    (built.folder / "CMakeCache.txt").write_text("CMAKE_CXX_COMPILER:FILEPATH=clang++\n")
    assert tool_versions(built)["c++"] == CLANG


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="only ELF files name their compiler")
def test_a_compiler_that_a_makefile_chose_is_found_in_its_programs(tree):
    built, source = tree("make"), f'asm(".ident \\"{CLANG}\\""); int main(void) {{ return 0; }}'
    command = ["cc", "-xc", "-", "-o", built.folder / "bench"]
    subprocess.run(command, input=source, text=True, check=True, env=os.environ)
    assert tool_versions(built)["cc"] == CLANG


def test_each_suite_has_its_own_tools(tree):
    suites = (
        config.PythonSuite(kind="python", name="usual"),
        config.PythonSuite(kind="python", name="other", python="pypy3"),
        config.ReportSuite(kind="report", name="jmh", command="cd x && java -jar all.jar"),
    )
    found = {"os": "Linux"} | tool_versions(tree(suites=suites))
    assert [facts_of(suite.name, found) for suite in suites] == [
        {"os": "Linux", "python": platform.python_version()},
        {"os": "Linux", "python": "pypy 3.10.14"},
        {"os": "Linux", "jdk": "21.0.2 (OpenJDK 64-Bit Server VM)"},
    ]
