"""Imports that must be kept apart, must not double, or must be put right afterwards."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest

from support import in_process, needs
from support.histories import START, import_file, noisy


@pytest.fixture
def lab(database_url, tmp_path, monkeypatch):
    """The commands, on each kind of database. `load` imports a text."""
    monkeypatch.setenv("BENCHFLEET_DB", database_url)

    class Lab:
        run, json = staticmethod(in_process.benchfleet), staticmethod(in_process.as_json)

        def load(self, text, *options, name="file"):
            (tmp_path / name).write_text(text)
            return self.json("import", tmp_path / name, *options)[0]

        def stored(self, *fields):
            return [tuple(row[name] for name in fields) for row in self.json("results", "--all")]

    return Lab()


def history(values, first=0, branch="main"):
    rows = (
        f"f,{value},ms,{(START + timedelta(day)).date()},r{day},{branch}\n"
        for day, value in enumerate(values, first)
    )
    return "case,value,unit,time,revision,branch\n" + "".join(rows)


def pytest_file(day, python, value, branch="main"):
    time = START + timedelta(day, seconds=len(python))
    return json.dumps(
        {
            "machine_info": {"node": "ci", "python_version": python},
            "commit_info": {"id": f"c{day}", "branch": branch},
            "benchmarks": [{"fullname": "t.py::test", "stats": {"median": value}}],
            "datetime": time.isoformat(),
        }
    )


def test_equal_rows_that_a_file_gains_are_new_results(lab):
    header, row = "case,value,unit,time\n", "a,12,ms,2026-03-01\n"
    assert [lab.load(header + row * count)["results"] for count in (1, 3, 2)] == [1, 2, 0]


def test_files_imported_at_once_double_nothing(database, tmp_path):
    def load(count):
        (file := tmp_path / str(count)).write_text(history(range(1, count + 1)))
        return import_file(database, file).results

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(load, range(300, 304))) == 303


def test_two_pythons_side_by_side_get_a_history_each(lab):
    for day in range(3):
        for python, value in (("3.9.19", 2), ("3.12.4", 1))[:: -1 if day == 1 else 1]:
            lab.load(pytest_file(day, python, value))
    assert lab.load(pytest_file(0, "3.12.4", 1) + "\n")["results"] == 0
    assert lab.stored("case", "value") == [
        *[("t.py::test", 2)] * 3,
        *[("t.py::test/python=3.12", 1)] * 3,
    ]


def test_an_upgrade_of_python_goes_on_in_the_same_history(lab):
    for day, python in enumerate(("3.11.7", "3.12.4", "3.12.5", "3.11.7")):
        lab.load(pytest_file(day, python, 1))
    assert lab.stored("case") == [("t.py::test",)] * 4


def test_a_detached_checkout_feeds_no_history_until_its_branch_is_given(lab):
    text = pytest_file(0, "3.12.4", 1, "(detached head)")
    assert "detached" in lab.load(text)["note"] and lab.stored("in_history") == [(False,)]
    lab.load(text, "--branch", "main")
    assert lab.stored("in_history") == [(True,)]


def test_corrected_options_replace_what_was_stored(lab):
    text = "case;value;unit;time;revision\na;1.250;s;01/02/2026;r1\nb;1.500;s;;\n"
    lab.load(text, "--dates", "mdy", "--decimal", ".")
    lab.load(text, "--decimal", ",")
    lab.load(text, "--dates", "dmy", "--here")
    assert lab.load(text)["note"] == "nothing new"
    (first, _), cpu = lab.json("results", "--all"), lab.json("probe")["key"]
    assert lab.stored("value", "run", "cpu") == [(1250, 1, cpu), (1500, 1, cpu)]
    assert first["measured_at"].startswith("2026-02-01")
    assert (
        "runs delete 1" in lab.load(text + "c;1;s;;\n", "--dates", "mdy", "--decimal", ",")["note"]
    )


def test_a_main_branch_given_later_brings_a_grown_file_into_history(lab):
    values = noisy(30, at20=0.3)
    lab.load(history(values[:10], branch="develop"))
    lab.load(history(values, branch="develop"))
    assert lab.json("alerts") == []
    lab.load(history(values, branch="develop"), "--main-branch", "develop")
    assert lab.stored("in_history") == [(True,)] * 30 and len(lab.json("alerts")) == 1


def test_deleting_a_run_withdraws_its_alerts_and_frees_its_file_and_unit(lab):
    lab.load(history(noisy(20)))
    lab.load(wrong := history(1000 * noisy(5), first=20) + "g,1,MB/s,,,\n")
    assert len(lab.json("alerts")) == 1
    assert "Withdrawn alerts: 1" in lab.run("runs", "delete", 2).stderr
    assert (
        lab.json("alerts", "--all") == [] and lab.json("alerts", "show", 1)["state"] == "withdrawn"
    )
    assert [row["revision"] for row in lab.json("results")] == ["r19"]
    lab.load("case,value,unit\ng,1,ms\n")
    assert lab.load(wrong.removesuffix("g,1,MB/s,,,\n"))["results"] == 5
    lab.run("runs", "delete", 1, 99, status=2)
    assert len(lab.json("runs")) == 3


def test_a_decision_holds_when_the_run_at_its_step_is_deleted(lab):
    values = noisy(40, at20=0.3)
    for start, stop in ((0, 20), (20, 21), (21, 40)):
        lab.load(history(values[start:stop], start))
    lab.run("alerts", "dismiss", 1)
    lab.run("runs", "delete", 2)
    assert [(row["id"], row["state"]) for row in lab.json("alerts", "--all")] == [(1, "dismissed")]


def test_every_kind_of_run_can_be_deleted_once_it_has_ended(lab):
    lab.run("db", "restore", needs.REPOSITORY / "tests/releases/0.1.0.db")
    assert "cancel it first" in lab.run("runs", "delete", 4, status=2).stderr
    lab.run("runs", "delete", 1, 2, 3)
    assert lab.stored("case") == [] and [run["id"] for run in lab.json("runs")] == [4]


@pytest.mark.parametrize("style", ["json", "csv"])
def test_what_benchfleet_prints_reads_back_with_the_same_meaning(lab, tmp_path, style):
    source = ("--db", f"sqlite:///{tmp_path}/source.db")
    lab.run("db", "restore", needs.REPOSITORY / "tests/releases/0.1.0.db", *source)
    names = ["a\r=1+1", "'=x", " padded ", "value", "-", "two\nlines", "Total"]
    odd = {"value": 1.234, "unit": "=u", "in_history": False, "doubt": "noisy", "position": 7}
    rows = [{"case": name, "counters": {"Hit.Rate": 2}, "revision": "r", **odd} for name in names]
    lab.load(json.dumps(rows), *source)
    lab.load(lab.run("results", "--all", "--format", style, *source).stdout)

    def meaning(*where):
        found = lab.json("results", "--all", *where)
        return [
            row
            | {"run": None, "id": None}
            | {end: row[end] and f"{row[end]:.9g}" for end in ("low", "high")}
            for row in found
        ]

    assert meaning() == meaning(*source) and any(row["device"] for row in meaning())


def test_a_copys_rename_is_followed_when_it_is_restored(lab, tmp_path):
    copy = f"sqlite:///{tmp_path}/copy.db"
    lab.load(history([1, 2]))
    lab.run("db", "export", tmp_path / "copy.db")
    lab.run("rename", "f", "g", "--db", copy)
    lab.run("db", "restore", tmp_path / "copy.db")
    lab.load(history([1, 2, 3]))
    assert lab.stored("case") == [("g",)] * 3


@pytest.mark.parametrize("name", ["", " ", "x" * 501, "\udcff"])
def test_a_name_that_cannot_be_stored_is_refused(tmp_path, name):
    (file := tmp_path / "file").write_text(history([1]))
    in_process.benchfleet("import", file)
    in_process.benchfleet("rename", "f", name, status=2)
    in_process.benchfleet("import", file, "--node", name or "\0", status=2)


def test_a_database_that_is_not_there_is_not_exported(lab, tmp_path):
    assert "no benchfleet database" in lab.run("db", "export", tmp_path / "out", status=2).stderr
    assert not list(tmp_path.glob("*.db")) and not (tmp_path / "out").exists()


def test_an_infinite_value_that_is_stored_already_stops_no_command(tmp_path, home):
    (file := tmp_path / "file").write_text(history(noisy(10)))
    in_process.benchfleet("import", file)
    with closing(sqlite3.connect(home / "benchfleet.db")) as connection, connection:
        connection.execute("UPDATE results SET value = 9e999 WHERE id = 10")
    assert in_process.as_json("results")[0]["status"] == "failed"
    assert in_process.as_json("detect") == []


def test_only_hashes_are_shortened_and_messages_hold_no_control_characters(tmp_path):
    names = ["nightly-2026-09-01", "nightly-2026-09-02", "0123456789ab" + "c" * 28]
    rows = "".join(f"f,1,s,{name}\n" for name in names)
    (file := tmp_path / "file").write_text(f"case,value,unit,revision\n{rows}")
    in_process.benchfleet("import", file)
    table = in_process.benchfleet("results", "--all").stdout.split()
    assert {*names[:2], "0123456789ab"} <= set(table)
    assert "\x1b" not in in_process.benchfleet("rename", "f", "\x1b[2J").stderr
    assert "\x1b" not in in_process.benchfleet("rename", "\x1b[1m", "g", status=2).stderr


def test_an_option_before_a_subcommand_counts():
    assert json.loads(in_process.benchfleet("runs", "--format", "json", "list").stdout) == []


def test_an_upgrade_that_was_tried_on_a_branch_first_parts_no_history(lab):
    steps = (("3.11.7", "main"), ("3.12.4", "trial"), ("3.11.7", "main"), ("3.12.4", "main"))
    for day, (python, branch) in enumerate(steps):
        lab.load(pytest_file(day, python, 1, branch))
    assert set(lab.stored("case")) == {("t.py::test",)}


def test_a_grown_file_is_corrected_and_completed_as_a_whole(lab):
    for count in (1, 2):
        lab.load(history(range(1, count + 1)), "--branch", "side")
    lab.load(history([1, 2]), "--branch", "main", "--here")
    assert lab.stored("value", "in_history") == [(0.001, True), (0.002, True)]
    lab.run("runs", "delete", 1)
    assert lab.load(history([1, 2]))["results"] == 1


def test_a_history_goes_on_when_its_file_begins_to_name_the_device(lab):
    lab.load("case,value,unit,time\na,1,s,2026-03-01\n")
    lab.load("case,value,unit,time,device\na,1,s,2026-03-01,G\na,2,s,2026-03-02,G\n")
    assert lab.stored("value", "device") == [(1, "G"), (2, "G")]
