"""`nodes add`, `upgrade` and `remove`, with a real sshd and a real Slurm."""

import shutil
import sys
from pathlib import Path

import pytest

from support import needs, sshd
from support.commands import as_json, benchfleet, wait_until
from support.lab import Lab
from support.projects import Repo, fixed
from support.slurm import Slurm
from support.sshd import SshHost

CASE = "unary/clamp/f32/3840"
pytestmark = pytest.mark.full  # They fetch packages, or wait for Slurm.


@pytest.fixture
def lab(tmp_path, home, monkeypatch):
    needs.lab_rights()
    with Lab(tmp_path, home / "cache") as made:
        monkeypatch.setenv("BENCHFLEET_DB", made.url)
        monkeypatch.setenv("PATH", sshd.client(tmp_path, made.head.prefix))
        yield made


def states():
    return {node["name"]: node["state"] for node in as_json("nodes")}


def test_hosts_are_added_upgraded_during_a_run_and_removed(lab, tmp_path):
    assert "start `benchfleet serve`" in benchfleet("nodes", "add", "ssh://a", status=3).stderr
    lab.serve()
    a, b = SshHost(lab, "a"), SshHost(lab, "b", host_name="raspberrypi")
    closed = lab.host("closed")
    done = benchfleet(
        "nodes", "add", a.url, f"ssh://{closed.address}", b.url, "--label=rack=1", status=3
    )
    assert f"ssh://{closed.address}: ssh failed" in done.stderr and "refused" in done.stderr
    assert "will not start at boot" in done.stderr
    assert states() == {"a": "online", b.host.address: "online"}
    secret = lab.token.read_text().strip()
    assert not any(secret in " ".join(process.cmdline()) for process in a.processes())

    project = Repo(tmp_path / "project", fixed(parse=1))
    assert "--allow-projects" in benchfleet("run", cwd=project.folder, status=2).stderr
    assert "unchanged" in benchfleet("nodes", "add", a.url, "--label=rack=1").stderr
    lab.accept_any_noise()
    (run,) = as_json("run", "unary/clamp", "unary/abs", "--on", "node=a", "--no-wait")
    wait_until(lambda: lab.query("SELECT 1 FROM rounds"))
    benchfleet("nodes", "add", a.url, "--allow-projects")  # Which restarts its agent.
    wait_until(
        lambda: lab.accept_any_noise() or as_json("runs", "show", run["id"])["state"] == "done",
        300,
        1,
    )
    log = as_json("runs", "show", run["id"])["jobs"][0]["log"]
    assert "being installed" in log and "lost" not in log
    assert [row["node"] for row in as_json("run", cwd=project.folder)] == ["a"]
    project.write(fixed(parse=2))
    gate = as_json("gate", "--base=main", "--on=node=a", cwd=project.folder, status=1)
    assert gate["verdict"] == "regressed"
    assert as_json("rank", CASE, "--isa=all", "--built-in", "--on=node=a", "--threshold=50%")

    lab.head.stop()
    lab.token.unlink()
    lab.head.start()
    wait_until(lambda: not a.processes() and not b.processes())  # Their token is refused.
    wait_until(lambda: lab.head.log.count("agent --join") == 2)
    assert [node["state"] for node in as_json("nodes", "upgrade")] == ["online"] * 2

    benchfleet("nodes", "remove", "a", b.url)
    assert set(states().values()) == {"retired"} and as_json("results")
    wait_until(lambda: not a.processes() and not b.processes())
    assert a.files() == b.files() == []
    assert "nodes retire" in benchfleet("nodes", "remove", "a", status=2).stderr


def test_a_host_without_python_gets_one(lab, tmp_path, monkeypatch):
    """uv is pointed at an archive, as a lab would point it at a mirror."""
    minor = "{}.{}".format(*sys.version_info)
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS_JSON_URL", str(sshd.python_mirror(tmp_path)))
    lab.serve()
    a = SshHost(lab, "a", hide=Path("/usr/bin").glob(f"python{minor}"))
    assert "fetching Python" in benchfleet("nodes", "add", a.url).stderr
    assert [row["status"] for row in as_json("run", CASE)] == ["ok"]


def test_slurm_starts_agents_when_work_waits(lab):
    slurm = Slurm(lab, n1="fast", n2="fast", n3="slow")
    lab.serve(**slurm.variables)
    there = {"prefix": lab.head.prefix, "env": lab.head.environment(**slurm.variables)}
    assert "it has bench" in benchfleet("nodes", "add", "slurm:nope", status=3, **there).stderr
    benchfleet("nodes", "add", "slurm:bench", "--constraint=fast", "--account=lab", **there)
    assert states() == {"n1": "standby", "n2": "standby"} and not slurm.jobs()
    assert "yet to run a job" in benchfleet("run", "--on", "!avx2", status=2).stderr
    benchfleet("doctor", **there)

    other = slurm.run("sbatch", "--parsable", "-wn1", "-o/dev/null", "--wrap=sleep 600").strip()
    (run,) = as_json("run", CASE, "--on", "node=n1", "--offline-wait=1s", "--no-wait")
    wait_until(lambda: "pending (Resources)" in benchfleet("nodes").stdout.replace("\n", " "))
    assert states()["n1"] == "waiting"
    assert slurm.run("squeue", "-hj", slurm.jobs()["n1"], "-o", "%a %f").split() == ["lab", "fast"]
    benchfleet("runs", "cancel", run["id"])
    wait_until(lambda: not slurm.jobs())
    slurm.run("scancel", other)

    (run,) = as_json("run", "unary/clamp", "--on", "partition=bench", "--no-wait")
    wait_until(
        lambda: lab.query("SELECT 1 FROM rounds JOIN nodes ON nodes.id = node_id AND name = 'n1'")
    )
    slurm.run("scancel", slurm.jobs()["n1"])
    wait_until(
        lambda: lab.accept_any_noise() or as_json("runs", "show", run["id"])["state"] == "done",
        300,
        1,
    )
    assert {row["node"] for row in as_json("results")} == {"n1", "n2"}
    wait_until(lambda: not slurm.jobs() and set(states().values()) == {"standby"}, every=1)

    slurm.run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=repair")
    failed = benchfleet("run", CASE, "--on", "node=n2", "--offline-wait=3s", status=3)
    assert "Slurm has it as drained" in failed.stderr
    benchfleet("nodes", "add", "slurm:bench", "--program=/no/such", **there)
    failed = benchfleet("run", CASE, "--on", "node=n3", "--offline-wait=3s", status=3)
    assert "/no/such: not found" in failed.stderr
    benchfleet("nodes", "remove", "slurm:bench")
    assert set(states().values()) == {"retired"}
    wait_until(lambda: not slurm.jobs())
