"""A pattern that matches no case is answered with one that does."""

import pytest

from benchfleet.kernels.catalog import matches, suggestion
from support import projects

CASES = [
    "asv/text.Wrap.time_wrapping(10)",
    "asv/text.Wrap.time_wrapping(20)",
    "asv/table.Table.time_render",
    "native/BM_decode/64",
    "native/BM_decode/4096",
    "py/tests/test_a.py::test_parse[big]",
]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("native/BM_decod/64", "native/BM_decode/64"),
        ("native/bm_decode", "native/BM_decode"),
        ("natve", "native"),
        ("natve/*", "native"),
        ("time_render", "asv/table.Table.time_render"),
        ("time_rendr", "asv/table.Table.time_render"),
        ("BM_decode", "*BM_decode*"),
        ("asv/text.Wrap.time_wraping", "asv/text.Wrap.time_wrapping(*"),
        ("py/tests/test_a.py::test_prase[big]", "py/tests/test_a.py::test_parse[big]"),
        ("unheard-of", None),
    ],
)
def test_a_suggestion_matches_what_was_meant(typed, meant):
    assert suggestion(typed, CASES) == meant
    assert not meant or any(matches(meant, case) for case in CASES)


@pytest.mark.full
def test_every_command_suggests_and_a_gate_does_so_before_it_measures(tmp_path):
    project = projects.Repo(tmp_path / "demo", projects.fixed(parse=1, render=1))
    project.commit({"notes.txt": ""})
    project.run("run")
    for status, *command in (
        (2, "gate", "--base", "HEAD~", "fixed/render", "fixed/prase"),
        (2, "gate", "--base", "HEAD~", "fixd/parse"),
        (2, "gate", "--run", 1, "fixed/prase"),
        (2, "gate", "--run", 2),
        (2, "run", "fixed/prase"),
        (2, "bisect", "fixed/prase", "--good", "HEAD~", "--bad", "HEAD"),
        (2, "explain", "fixed/prase", "--base", "HEAD~"),
        (0, "results", "fixed/prase"),
    ):
        assert "did you mean fixed/parse?" in project.run(*command, status=status).stderr, command
    assert project.json("runs", "show", 2)["jobs"][0]["rounds_done"] == 1
