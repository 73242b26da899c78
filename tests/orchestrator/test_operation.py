"""`doctor`, completion, and keeping passwords out of sight."""

import json
import os
import subprocess

import psutil
import pytest

from benchfleet.orchestrator.services import doctor as checkup
from benchfleet.orchestrator.store import leases, nodes
from benchfleet.orchestrator.store.database import Database
from support import in_process, needs
from support.commands import BENCHFLEET, as_json, benchfleet, command_line, descendants
from support.projects import Repo, fixed
from support.simulation import machine


def doctor(*options, status):
    rows = json.loads(
        in_process.benchfleet("doctor", "--format", "json", *options, status=status).stdout
    )
    return [row for row in rows if row["level"] != "ok"]


@pytest.fixture
def quiet(monkeypatch):
    monkeypatch.setattr(
        checkup, "describe", lambda _, **__: machine(governor="powersave", boost="off")
    )
    monkeypatch.setattr(checkup, "_WATCHED_SECONDS", 0)


def test_doctor_passes_a_new_install():
    assert {row["check"] for row in as_json("doctor")} >= {"database", "fleet", "versions", "noise"}


def test_noise_is_a_warning_with_advice(quiet):
    advice = {row["found"]: row["advice"] for row in doctor(status=0)}
    assert "performance" in advice["governor is powersave"] and "boost is off" not in advice
    doctor("--strict", status=3)


def test_doctor_fails_a_fleet_that_cannot_work(quiet):
    with Database() as database, database.writing() as transaction:
        for name in ("here", "gone"):
            nodes.register(transaction, name, machine())
            nodes.join_fleet(transaction, name, {}, allow_projects=False)
        nodes.mark_offline(transaction, ["gone"])
        leases.take(transaction, leases.FLEET, "it", 600)
    offline, versions, *_ = doctor(status=3)
    assert "gone is offline" in offline["found"] and "kernels of here" in versions["found"]
    with Database() as database, database.writing() as transaction:
        leases.release(transaction, leases.FLEET, "it")
    assert "benchfleet serve" in doctor(status=3)[0]["advice"]


def test_doctor_goes_on_without_the_database(quiet, tmp_path):
    first, *rest = doctor("--db", f"postgresql://me:hush@/x?host={tmp_path}", status=3)
    assert first["level"] == "failed" and "hush" not in first["found"] and rest


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("do", "doctor"),
        ("db ex", "export"),
        ("gate --bas", "--base"),
        ("run matmul/ge", "matmul/gemm"),
    ],
)
def test_bash_completes(typed, offered):
    script = (
        'eval "$(benchfleet --show-completion)"; COMP_WORDS=(benchfleet $1); '
        "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _benchfleet_completion benchfleet; "
        'echo "$COMPREPLY"'
    )
    path = {"PATH": f"{os.path.dirname(BENCHFLEET)}:{os.environ['PATH']}"}  # noqa: PTH120
    command = [needs.program("bash", "bash"), "-c", script, "bash", typed]
    assert subprocess.check_output(command, env=os.environ | path, text=True).strip() == offered


def test_no_password_reaches_the_process_list_a_log_or_a_report(postgres_server, tmp_path):
    url = postgres_server.new_database().replace("postgres@", "postgres:hunter2@")
    project = Repo(
        tmp_path / "project", fixed(top='build = "env | grep -e ^PWD= -e hunter; false"', a=1)
    )
    command = [BENCHFLEET, "gate", "--base", "main", "--db", url, "--json", tmp_path / "gate.json"]
    variables, seen = os.environ | {"MY_TOKEN": "hunter2", "PGPASSWORD": "hunter2"}, set()
    with (tmp_path / "said").open("w") as said:
        gate = subprocess.Popen(
            command, cwd=project.folder, env=variables, stdout=said, stderr=said
        )
        while gate.poll() is None:
            if family := descendants(gate.pid):
                seen |= set(map(command_line, [psutil.Process(gate.pid), *family]))
    log = benchfleet("runs", "show", 1, f"--db={url}").stdout
    assert gate.returncode == 3 and any("task_server" in line for line in seen) and "PWD=" in log
    written = [file.read_text() for file in tmp_path.iterdir() if file.is_file()]
    assert not [text for text in (*seen, log, *written) if "hunter2" in text]
