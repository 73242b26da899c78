"""A real lab of the last release is upgraded, with one run half done and another queued."""

import json
import subprocess

import pytest

from support import needs, upgrading
from support.commands import as_json, wait_until
from support.lab import Lab

CASES = ("unary/clamp/f32/3840", "bandwidth/read/16KiB")


@pytest.mark.full
def test_queued_runs_survive_the_upgrade_and_an_old_agent_is_refused(tmp_path, home):
    needs.lab_rights()
    old = upgrading.install_last_release(tmp_path / "release")
    with Lab(tmp_path, home / "cache", program=old) as lab:
        lab.serve()
        lab.join("a")
        lab.wait_online("a")
        queue = [old, "run", "--built-in", *CASES, "--no-wait", "--format=json", "--db", lab.url]
        runs = [json.loads(subprocess.check_output(queue))[0]["id"] for _ in range(3)]
        wait_until(lambda: lab.query("SELECT 1 FROM rounds"))
        unfinished = "SELECT 1 FROM runs WHERE state <> 'done'"
        upgrading.upgrade(lab, ["a"], lambda: wait_until(lambda: lab.query(unfinished), 1))
        wait_until(lambda: lab.accept_any_noise() or not lab.query(unfinished), 600, every=1)
        for run in runs:
            found = as_json("results", "--run", run, "--db", lab.url)
            assert {row["case"]: row["status"] for row in found} == dict.fromkeys(CASES, "ok")
            assert min(row["rounds"] for row in found) >= 5  # More, while a case is imprecise.
