"""`check` with real links, and as a real Slurm's health check."""

import json
import os
import subprocess

import pytest

from support import needs
from support.commands import BENCHFLEET, as_json, benchfleet, wait_until
from support.lab import Lab
from support.slurm import Slurm

pytestmark = pytest.mark.full


@pytest.fixture
def lab(tmp_path, home, monkeypatch):
    needs.lab_rights()
    with Lab(tmp_path, home / "cache") as made:
        monkeypatch.setenv("BENCHFLEET_DB", made.url)
        yield made


@pytest.fixture
def too_much_memory(tmp_path):
    """A specification that no machine meets, however busy it is."""
    tests = [{"test": "size", "verdict": "ok", "value": 2.0**50}]
    row = {"node": "good", "part": "memory 0", "test": "size", "verdict": "ok", "tests": tests}
    (file := tmp_path / "good.json").write_text(json.dumps([row]))
    return f"--spec={file}"


def test_links_are_timed_both_ways_through_the_server(lab):
    lab.serve("--http-host", lab.head.address)
    for name, rate in (("a", "200mbit"), ("b", "200mbit"), ("c", "50mbit")):
        shaping = f"tc qdisc add dev eth0 root tbf rate {rate} burst 256k latency 10ms"
        subprocess.run([*lab.join(name).prefix, *shaping.split()], check=True)
    lab.wait_online(*"abc")
    variables = {"BENCHFLEET_URL": f"http://{lab.head.address}:6391"}
    variables["BENCHFLEET_TOKEN"] = as_json("token", "create", "ci", "--scope=run")["token"]
    command = [*lab.head.prefix, BENCHFLEET, "check", "--part=links", "--format=json"]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    rows = {(row["node"], row["part"]): row for row in json.loads(done.stdout)}
    rates = {test["test"]: test["value"] for test in rows["a", "link to c"]["tests"]}
    assert rates["receive"] < 50e6 / 8 * 1.2 and rates["send"] < 200e6 / 8 * 1.2
    assert sum(part.startswith("link") for _, part in rows) == 6


def test_slurms_health_check_drains_one_node_of_few(lab, tmp_path, too_much_memory):
    (script := tmp_path / "health").write_text(
        f"""#!/bin/sh
export PATH=/usr/bin:/bin HOME={tmp_path} SLURM_CONF={tmp_path}/slurm/slurm.conf
export BENCHFLEET_HOME={tmp_path}/$SLURMD_NODENAME BENCHFLEET_HOST_LOCK={tmp_path}/lock
exec >> $BENCHFLEET_HOME/said 2>&1
exec {BENCHFLEET} check --local --drain --part=memory {too_much_memory}
"""
    )
    script.chmod(0o755)
    slurm = Slurm(lab, f"HealthCheckProgram={script}\nHealthCheckInterval=20\n", n1="any", n2="any")

    def said():
        return "".join(file.read_text() for file in tmp_path.glob("n?/said"))

    wait_until(lambda: "drained in Slurm" in said() and "left in Slurm" in said(), 300, 1)
    lines = sorted(slurm.run("sinfo", "-hNo", "%T %E").splitlines())
    assert lines[0].startswith("drained benchfleet check: memory 0: its size is")
    assert lines[1].startswith("idle")


def test_a_fleets_check_drains_a_node_in_slurm_too(lab, too_much_memory):
    slurm = Slurm(lab, n1="any")
    lab.serve(**slurm.variables)
    there = {"prefix": lab.head.prefix, "env": lab.head.environment(**slurm.variables)}
    benchfleet("nodes", "add", "slurm:bench", **there)
    for _ in range(2):
        benchfleet("check", "--drain", "--part=memory", too_much_memory, status=1)
    assert as_json("nodes")[0]["state"] == "drained"
    wait_until(lambda: "benchfleet check: memory 0" in slurm.run("sinfo", "-hNo", "%E"))
