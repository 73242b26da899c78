"""Requests that are wrong, huge once read, or never finished."""

import gzip
import io
import json
import re
import socket
import tarfile
import tracemalloc
from urllib.parse import urlsplit

import pytest
import urllib3

from benchfleet.agent import tars
from benchfleet.agent.errors import BadInput
from benchfleet.agent.projects import config
from benchfleet.orchestrator.services import uploads
from benchfleet.orchestrator.store.database import Database
from benchfleet.orchestrator.web import deadlines, server
from support import serving


@pytest.fixture
def api(tmp_path):
    with Database(f"sqlite:///{tmp_path}/lab.db") as database, serving.served(database) as served:
        yield served


def test_every_route_refuses_an_unknown_parameter(api):
    token = api.token("admin")
    for route in (route for router in server.ROUTERS for route in router.routes):
        path = re.sub(r"\{\w+\}", "1", route.path)
        (method,) = route.methods
        assert '"projekt"' in api.ask(method, f"{path}?projekt=a", token, status=400)["error"]


def test_no_part_of_a_request_is_ignored(api):
    token, side = api.token("admin"), {"snapshot": "0" * 64}

    def error(method, path, body=None):
        return api.ask(method, path, token, body, 400)["error"]

    api.ask("GET", "/v1/results?pattern=a&pattern=b", token)
    assert "2 times" in error("GET", "/v1/results?on=a&on=b")
    assert "no body" in error("GET", "/v1/results", {"pattern": "a"})
    assert "treshold" in error("POST", "/v1/gates", {"base": side, "head": side, "treshold": 1})
    assert "threshold" in error(
        "POST", "/v1/gates", {"base": side, "head": side, "threshold": True}
    )
    assert "brunch" in error("POST", "/v1/runs", {"source": side | {"brunch": "a"}})
    assert "run.paterns" in error(
        "POST", "/v1/schedules", {"name": "a", "cron": "@daily", "run": {"paterns": []}}
    )


def peak_megabytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] >> 20
    finally:
        tracemalloc.stop()


def test_a_body_of_very_many_values_is_refused_unread(api):
    body = json.dumps({"threads": [[]] * 200_000}).encode()
    parts = {"importer": ("importer", body), "archive": ("archive", b"")}
    form, kind = urllib3.encode_multipart_formdata(parts)
    token = api.token("run")
    for answer in (
        api.ask("POST", "/v1/runs", token, body, 400),
        api.ask("POST", "/v1/imports/archive?name=a&member=a", token, form, 400, Content_Type=kind),
    ):
        assert re.search(r"over [\d,]+ values", answer["error"])


def test_a_run_of_millions_of_cases_is_refused(api):
    body = {"patterns": ["*"], "threads": list(range(1, 1000))}
    assert "cases" in api.ask("POST", "/v1/runs", api.token("run"), body, 400)["error"]


@pytest.mark.parametrize("text", ["a" + ".a" * 8000 + " = 1", f"a = [{'[],' * 100_000}]"], ids="12")
def test_toml_that_would_take_gigabytes_is_refused(text):
    with pytest.raises(BadInput, match=r"too many dots|keys and values"):
        config.parse(text)


def header(kind, size=0, name="a"):
    member = tarfile.TarInfo(name)
    member.type, member.size = kind, size
    return member.tobuf(tarfile.GNU_FORMAT)


FILE, HUGE = header(tarfile.REGTYPE), 20 << 20
ATTRIBUTES = tarfile.TarInfo.create_pax_global_header({f"key{n}": "" for n in range(200)})


@pytest.mark.parametrize(
    ("start", "zeros"),
    [
        (header(tarfile.GNUTYPE_LONGNAME, HUGE), HUGE),
        (FILE + header(tarfile.GNUTYPE_LONGLINK, HUGE), HUGE),
        (header(tarfile.XHDTYPE, HUGE), HUGE),
        (header(tarfile.XGLTYPE, HUGE), HUGE),
        (header(tarfile.GNUTYPE_LONGNAME) * 5000 + FILE, 1024),
        (ATTRIBUTES + FILE, 1024),
        (header(tarfile.GNUTYPE_SPARSE), 1024),
        (FILE + header(tarfile.REGTYPE, -512), 1024),
        (header(tarfile.REGTYPE, 1 << 40), 1024),
        (header(tarfile.REGTYPE, name="../a"), 1024),
        (FILE + b"damaged!" * 64 + FILE, 1024),
        (FILE * 101, 1024),
    ],
    ids=range(12),
)
def test_a_hostile_tar_is_refused_in_little_memory(monkeypatch, start, zeros):
    monkeypatch.setattr(tars, "MOST_MEMBERS", 100)
    packed = gzip.compress(start + bytes(zeros), 1)

    def read():
        with pytest.raises(tars.FAULTS):
            list(tars.members(packed, 1 << 30))

    assert peak_megabytes(read) < 5


def test_a_small_upload_cannot_become_a_large_file(tmp_path):
    (large := tmp_path / "a/b/large.csv").parent.mkdir(parents=True)
    large.write_bytes(b"a" * (10 << 20))
    with tarfile.open(fileobj=(folder := io.BytesIO()), mode="w:gz") as made:
        made.add(large, "b/large.csv")
    with pytest.raises(BadInput, match="over the limit"):
        uploads.unpack(folder.getvalue(), uploads.Upload("b", "b"), tmp_path / "1")
    with pytest.raises(BadInput, match="send it unpacked"):
        content = gzip.compress(large.read_bytes())
        uploads.unpack(content, uploads.Upload("a.json.gz", None), tmp_path / "2")
    # Our own client compresses such a file less.
    assert uploads.unpack(*uploads._pack(large), tmp_path / "3").stat().st_size == 10 << 20


def test_a_request_that_stops_halfway_is_ended(api, monkeypatch):
    monkeypatch.setattr(deadlines, "PATIENCE", 0.5)
    whole = "GET /v1/runs HTTP/1.1\r\nHost: a\r\n\r\n"
    post = "POST {} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {}\r\nContent-Length: 99\r\n\r\n{{"
    token, address = api.token("run"), urlsplit(api.address)
    expected = {
        "": b"",
        whole[:-4]: b"",
        whole + whole[:-4]: b"401",
        post.format("/v1/runs", "wrong"): b"401",
        post.format("/v1/runs", token): b"408",
        post.format("/v1/snapshots", token): b"408",
    }
    connections = {}
    for sent in expected:
        connections[sent] = socket.create_connection((address.hostname, address.port), timeout=20)
        connections[sent].sendall(sent.encode())
    for sent, connection in connections.items():
        with connection, connection.makefile("rb") as answer:
            assert answer.read()[9:12] == expected[sent]  # It reads until the server closes.
