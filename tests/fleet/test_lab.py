"""A real fleet, used as a lab's owner would."""

import shutil
import signal
import subprocess
import sys

import pytest

from benchfleet.agent.cluster.access import Access
from benchfleet.agent.cluster.daemons import private_folder
from benchfleet.orchestrator.api import Client
from support import needs
from support.commands import BENCHFLEET, as_json, benchfleet, wait_until
from support.lab import WORKER, Lab

CASE = "unary/clamp/f32/3840"


@pytest.fixture
def lab(tmp_path, home, monkeypatch):
    needs.lab_rights()
    with Lab(tmp_path, home / "cache") as made:
        monkeypatch.setenv("BENCHFLEET_DB", made.url)
        yield made


def refusal(host, *arguments, status=2, **variables):
    return benchfleet(
        *arguments, status=status, prefix=host.prefix, env=host.environment(**variables)
    ).stderr


@pytest.mark.full
def test_from_bare_machines_to_runs_and_back(lab):
    early = lab.host("a")
    lab.token.write_text("chosen by the owner")
    early.start(
        "agent",
        "--join",
        lab.address,
        "--token-file",
        lab.token,
        "--name",
        "a",
        "--label",
        "rack=1",
    )
    wait_until(lambda: f"cannot reach the head at {lab.address}" in early.log)
    lab.serve()
    assert f"benchfleet agent --join {lab.address} --token-file {lab.token}" in lab.head.log
    late = lab.join("b", "--label", "rack=2")
    lab.wait_online("a", "b")

    assert [(row["node"], row["status"]) for row in as_json("run", CASE)] == [
        ("a", "ok"),
        ("b", "ok"),
    ]
    assert (
        "none of those matches rack=3"
        in benchfleet("run", "--on", "cores>=1,rack=3", status=2).stderr
    )
    with Client() as client:
        run = client.submit(CASE, on="rack=2")
        assert client.wait(run, timeout=300).state == "done"
        assert client.results(run=run)[["case", "node"]].values.tolist() == [[CASE, "b"]]

    lab.accept_any_noise()
    (queued,) = as_json("run", "bandwidth", "--on", "node=a", "--no-wait")
    wait_until(lambda: early.processes(WORKER))
    assert as_json("nodes")[0]["job"]["run"] == queued["id"]
    benchfleet("runs", "cancel", queued["id"])
    wait_until(lambda: not early.processes(WORKER))

    assert late.stop() == 0
    wait_until(lambda: [node["state"] for node in as_json("nodes")] == ["online", "offline"])
    assert (
        "b: the node was offline"
        in benchfleet("run", CASE, "--offline-wait", "1s", status=3).stderr
    )
    late.start()
    lab.wait_online("b")
    assert [row["node"] for row in as_json("runs", "retry", 4)] == ["b"]
    assert "round 5:" in as_json("runs", "show", 5)["jobs"][0]["log"]

    lab.head.stop(signal.SIGKILL)
    wait_until(lambda: not lab.head.processes())
    wait_until(lambda: "coordinator is down" in benchfleet("nodes").stderr)
    assert "--local" in benchfleet("run", CASE, status=3).stderr
    lab.head.start()
    lab.wait_online("a", "b")

    for host in (early, late, lab.head):
        assert host.stop() == 0
        wait_until(lambda host=host: not host.processes())
        assert "Traceback" not in host.log and "chosen by the owner" not in host.log


@pytest.mark.full
def test_each_refusal_has_its_own_message(lab, tmp_path):
    assert "cannot listen on" in refusal(
        lab.head, "serve", "--host", "10.77.0.99", "--db", lab.network_url
    )
    assert lab.query("SELECT * FROM leases") == []
    lab.serve()
    assert lab.token.stat().st_mode & 0o077 == 0
    lab.join("a")
    lab.wait_online("a")
    other, join = lab.host("other"), ["agent", "--join", lab.address, "--token-file"]
    (tmp_path / "wrong").write_text("not the token")
    assert "has another token" in refusal(other, *join, tmp_path / "wrong")
    assert "No such file" in refusal(other, *join, tmp_path / "missing")
    assert 'named "a" has already joined' in refusal(other, *join, lab.token, "--name", "a")

    (tmp_path / "newer/benchfleet-99.0.dist-info").mkdir(parents=True)
    (tmp_path / "newer/benchfleet-99.0.dist-info/METADATA").write_text(
        "Name: benchfleet\nVersion: 99.0\n"
    )
    assert "this machine has 99.0" in refusal(
        other, *join, lab.token, PYTHONPATH=str(tmp_path / "newer")
    )

    second = refusal(other, "serve", "--host", other.address, "--db", lab.network_url, status=3)
    assert "another coordinator is serving" in second
    wait_until(lambda: not other.processes())


@pytest.mark.full
def test_with_tls_only_a_node_with_a_certificate_joins(lab, tmp_path):
    openssl, tls = needs.program("openssl", "openssl"), tmp_path / "tls"
    tls.mkdir()
    addresses = ",".join(f"IP:{ip}" for ip in ("127.0.0.1", *(f"10.77.0.{n}" for n in range(1, 6))))
    request = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=lab -keyout node.key -out node.crt -addext"
    )
    subprocess.run(
        [openssl, *request.split(), f"subjectAltName={addresses}"],
        cwd=tls,
        check=True,
        capture_output=True,
    )
    shutil.copy(tls / "node.crt", tls / "ca.crt")
    lab.serve("--tls", tls)
    plain = lab.join("plain")
    lab.join("a", "--tls", tls)
    lab.wait_online("a")
    assert [(row["node"], row["status"]) for row in as_json("run", CASE)] == [("a", "ok")]
    wait_until(lambda: "give this machine's with --tls" in plain.log)


@pytest.mark.full
def test_serve_attaches_to_a_cluster_that_ray_itself_started(lab, tmp_path):
    stock, folder, access = lab.host("stock"), private_folder(), Access(lab.token)
    access.write_token("the cluster's own")
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    options = (
        "start --head --port 7000 --include-dashboard false --num-gpus 0 --object-store-memory "
        "83886080"
    )
    command = [
        sys.executable,
        "-m",
        "ray.scripts.scripts",
        *options.split(),
        "--resources",
        '{"TPU": 0}',
    ]
    command += ["--node-ip-address", stock.address, "--temp-dir", folder]
    variables = stock.environment(HOME=str(folder), **access.environment())
    subprocess.run([*stock.prefix, *command], env=variables, check=True, stdout=subprocess.DEVNULL)
    lab.address = f"{stock.address}:7000"
    lab.serve("--ray-address", lab.address)
    lab.join("a")
    lab.wait_online("a")
    assert [row["status"] for row in as_json("run", CASE)] == ["ok"]
    assert lab.head.stop() == 0
    assert stock.processes("gcs_server")
    shutil.rmtree(folder)


def test_by_default_a_fleet_listens_on_loopback_only(lab):
    host = lab.head
    host.start("serve", "--db", lab.network_url)
    wait_until(lambda: "agent --join" in host.log)
    printed = next(line for line in host.log.splitlines() if line.startswith("benchfleet agent"))

    with subprocess.Popen(
        [*host.prefix, BENCHFLEET, *printed.split()[1:], "--name", "a"], env=host.environment()
    ) as agent:
        try:
            lab.wait_online("a")
            sockets = subprocess.run(
                [*host.prefix, "ss", "-Hltn"], capture_output=True, text=True
            ).stdout
        finally:
            agent.terminate()
    addresses = {line.split()[3].rpartition(":")[0] for line in sockets.splitlines()}
    assert addresses and addresses <= {"127.0.0.1", "[::ffff:127.0.0.1]"}
