"""Bytes that are not UTF-8 in what a command is given; and when the dashboard is read-only."""

import os
from unittest import mock

import pytest

from benchfleet.orchestrator.model.links import READ_ONLY, VARIABLE
from support.in_process import as_json, benchfleet

LATIN_1 = os.fsdecode(b"caf\xe9")


@pytest.mark.parametrize(
    "command", ["results {}", "rename a {}", "nodes drain a {}", "alerts dismiss 1 --note {}"]
)
def test_text_that_is_not_utf_8_is_refused(command):
    assert r"caf\xe9 has bytes" in benchfleet(*command.format(LATIN_1).split(), status=2).stderr


def test_a_variable_that_is_not_utf_8_is_refused_without_showing_it(monkeypatch, tmp_path):
    monkeypatch.setenv("BENCHFLEET_DB", f"postgresql://u:secret{LATIN_1}@/d?host={tmp_path}")
    said = benchfleet("runs", status=2).stderr
    assert "not valid UTF-8" in said and "secret" not in said


def test_a_file_may_have_any_name(tmp_path):
    (folder := tmp_path / LATIN_1).mkdir()
    (file := folder / f"{LATIN_1}.csv").write_text("case,value,unit\na,1,s\n")
    benchfleet("import", file, "--db", url := f"sqlite:///{folder}/lab.db")
    benchfleet("db", "backup", backup := folder / f"{LATIN_1}.db", "--db", url)
    benchfleet("db", "restore", backup, "--db", url)
    assert len(as_json("results", "--db", url)) == 1


@pytest.mark.parametrize(
    ("options", "variable", "read_only"),
    [
        ("", "", False),
        ("--public-url https://lab.example.com/bench/", "", True),
        ("", "https://lab.example.com/bench/", True),
        ("--public-url https://lab.example.com/bench/ --allow-writes", "", False),
    ],
)
def test_a_dashboard_behind_a_proxy_is_read_only(options, variable, read_only):
    with (
        mock.patch.dict(os.environ, {VARIABLE: variable}),
        mock.patch("os.execv"),
        mock.patch("socket.create_server") as listen,
    ):
        listen().__enter__().getsockname.return_value = ("127.0.0.1", 8501)
        said = benchfleet("dashboard", *options.split()).stderr
        assert ("read-only" in said) == bool(os.environ[READ_ONLY]) == read_only
