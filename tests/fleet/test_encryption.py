"""What crosses a fleet's network, and what is said when a certificate or a port is wrong."""

import socket
import subprocess
import threading
import time

import pytest

from benchfleet.agent.cluster import certificates, ports
from benchfleet.agent.cluster.access import TLS_FILES, Access
from benchfleet.agent.cluster.encryption import secured
from benchfleet.agent.errors import BadInput
from support import needs
from support.commands import as_json, benchfleet, wait_until
from support.lab import Lab

CASE = "unary/clamp/f32/3840"


@pytest.fixture
def lab(tmp_path, home, monkeypatch):
    needs.lab_rights()
    with Lab(tmp_path, home / "cache") as made:
        monkeypatch.setenv("BENCHFLEET_DB", made.url)
        yield made


def folder_of(path, files):
    path.mkdir()
    for name, content in zip(TLS_FILES, files, strict=True):
        (path / name).write_bytes(content)
    return path


def test_own_certificates_that_cannot_work_are_named(tmp_path):
    good, other = certificates.issue(b"one", "192.0.2.1"), certificates.issue(b"two", "192.0.2.1")
    faults = [
        (good, "192.0.2.2", "not valid for '192.0.2.2'"),
        ((other[0], *good[1:]), "192.0.2.1", "node.crt cannot be used"),
        ((*good[:2], other[2]), "192.0.2.1", "that one's key"),
        ((b"text", *good[1:]), "192.0.2.1", "in PEM"),
    ]
    for number, (files, host, message) in enumerate(faults):
        access = Access(tmp_path / "token", folder_of(tmp_path / str(number), files))
        with pytest.raises(BadInput, match=message):
            secured(access, host, tmp_path, None)
    access = Access(tmp_path / "token", folder_of(tmp_path / "good", good))
    assert secured(access, "192.0.2.1", tmp_path, None) == access


def test_a_head_that_does_not_encrypt_gets_no_token_of_ours(tmp_path):
    def answer_in_clear():
        with server.accept()[0] as connection:
            connection.recv(1 << 16)
            connection.sendall(b"\0\0\0\4\0\0\0\0\0")  # HTTP/2's first frame.

    (access := Access(tmp_path / "token")).write_token()
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer_in_clear).start()
        with pytest.raises(BadInput, match="so it gets no token"):
            secured(access, "127.0.0.1", tmp_path, "{}:{}".format(*server.getsockname()))


def test_a_capture_shows_no_token_and_only_the_stated_ports(lab, tmp_path):
    tcpdump, packets = needs.program("tcpdump", "tcpdump"), tmp_path / "packets"
    command = [
        *lab.head.prefix,
        tcpdump,
        "-Uni",
        "eth0",
        "-w-",
        "--immediate-mode",
        "not port 5432",
    ]
    with (
        packets.open("wb") as file,
        subprocess.Popen(command, stdout=file, stderr=subprocess.PIPE) as capture,
    ):
        try:
            assert b"listening" in capture.stderr.readline()
            lab.serve()
            node = lab.join("a")
            lab.wait_online("a")
        finally:
            capture.terminate()
    seen = packets.read_bytes()
    assert b"\x16\x03\x03" in seen and lab.token.read_bytes().strip()[-16:] not in seen
    assert b"benchfleet-node" not in seen  # A label, which HTTP/2 would not have compressed.
    for host in (lab.head, node):
        listening = subprocess.check_output([*host.prefix, "ss", "-Hltn"], text=True).splitlines()
        used = {int(line.split()[3].rpartition(":")[2]) for line in listening}
        assert used - {6390, 6391} <= set(range(ports.FIRST, ports.FIRST + ports.BLOCK))

    (tmp_path / "wrong").write_text("not the token")
    other, join = lab.host("other"), ("agent", "--join", lab.address, "--token-file")
    how = {"prefix": other.prefix, "env": other.environment(), "status": 2}
    assert "has another token" in benchfleet(*join, tmp_path / "wrong", **how).stderr
    own = folder_of(tmp_path / "own", certificates.issue(b"other", other.address))
    assert "leave out --tls" in benchfleet(*join, lab.token, "--tls", own, **how).stderr


@pytest.mark.full
@pytest.mark.parametrize(
    ("closed_on", "blocked", "message"),
    [
        ("head", "6390", "no answer on TCP port 6390"),
        ("head", "6400-6599", "open its TCP ports 6400 to 6419 to this machine"),
        ("a", "6400-6599", "the head cannot reach this machine: open its TCP ports 6400 to 6419"),
    ],
)
def test_a_blocked_port_is_named_and_the_node_joins_once_it_is_open(
    lab, closed_on, blocked, message
):
    lab.serve()
    node = lab.host("a")
    rule = ["ip", "-n", lab.hosts[closed_on].namespace, "rule"]
    answers = [
        "to",
        (lab.head if closed_on == "a" else node).address,
        "sport",
        blocked,
        "blackhole",
    ]
    subprocess.run([*rule, "add", *answers], check=True)
    started = time.monotonic()
    node.start("agent", "--join", lab.address, "--token-file", lab.token, "--name", "a")
    wait_until(lambda: message in node.log)
    print(f"named after {time.monotonic() - started:.1f} s")
    subprocess.run([*rule, "delete", *answers], check=True)
    lab.wait_online("a")
    assert [row["status"] for row in as_json("run", CASE)] == ["ok"]
