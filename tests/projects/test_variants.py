"""A project's named variants: other builds, and other environments."""

import sys

import pytest

CONFIG = """project = "demo"
build = "echo 1 > built"
[[suite]]
name = "s"
kind = "report"
command = "sh report.sh"
env = { FACTOR = "1" }
[[variant]]
name = "other-build"
build = "cp value built"
[[variant]]
name = "other-env"
env = { FACTOR = "3" }
"""
REPORT = 'echo case,value,unit; echo "it,$(($(cat built) * FACTOR)),s"'
BUILT, SET = "s/it/variant=other-build", "s/it/variant=other-env"


@pytest.fixture
def project(repo):
    return repo({"benchfleet.toml": CONFIG, "report.sh": REPORT, "value": "2"})


def values(rows):
    return {row["case"]: row["value"] for row in rows}


def test_each_variant_has_its_own_build_environment_and_history(project):
    assert values(project.json("run")) == {"s/it": 1}
    assert values(project.json("run", "--variant", "all")) == {BUILT: 2, SET: 3}
    assert values(project.json("results")) == {"s/it": 1, BUILT: 2, SET: 3}
    assert values(project.json("run", "s/it", SET)) == {"s/it": 1, SET: 3}


def test_a_gate_covers_several_and_sees_one_come_or_go(project):
    project.write({"value": "4"})
    assert project.verdicts("--variant", "all", status=1) == {BUILT: "regressed", SET: "unchanged"}
    project.edit("benchfleet.toml", "other-build", "renamed")
    found = project.verdicts("--variant", "all")
    assert found == {"s/it/variant=renamed": "new", BUILT: "removed", SET: "unchanged"}


def test_variants_are_the_default_where_only_they_have_a_build(project):
    project.edit("benchfleet.toml", 'build = "echo 1 > built"\n', "")
    project.edit("benchfleet.toml", 'env = { FACTOR = "3" }', 'build = "echo 5 > built"')
    assert values(project.json("run")) == {BUILT: 2, SET: 5}


def test_a_variant_can_have_another_python(repo, tmp_path):
    (python := tmp_path / "python").write_text(f'#!/bin/sh\nN=7 exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    config = f'{CONFIG}[[variant]]\nname = "py"\npython = "{python}"\n'
    report = "$PYTHON -c \"import os; print('case,value,unit\\nit,' + os.environ['N'] + ',s')\""
    project = repo({"benchfleet.toml": config, "report.sh": report})
    assert values(project.json("run", "--variant", "py")) == {"s/it/variant=py": 7}


def test_mistakes_are_named(project):
    assert (
        "use other-build, other-env or all" in project.run("run", "--variant", "x", status=2).stderr
    )
    assert "only a project" in project.run("run", "--built-in", "--variant", "x", status=2).stderr
    project.edit("benchfleet.toml", "other-build", "other-env")
    assert "two variants are named" in project.run("run", status=2).stderr
