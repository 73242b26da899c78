"""Which Python cases may use lanes, and that the others still get right verdicts."""

import socket
import sys

import pytest

from benchfleet.agent.engine.messages import CaseRequest
from benchfleet.agent.workers import scheduler
from support.rounds import Rounds

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has lanes")

SUITE = 'project = "demo"\n[[suite]]\nname = "s"\nkind = "{}"\n'
HARMLESS = """
import asyncio, concurrent.futures, os, pathlib
POOL = concurrent.futures.ThreadPoolExecutor(1)
def bench_computes():
    return lambda: sum(range(100))
def bench_prints():
    return lambda: print("text") or os.write(2, b"natively")
def bench_reads():
    return pathlib.Path(__file__).read_text
def bench_imports_late():
    return lambda: __import__("late")
def bench_awaits():
    return lambda: asyncio.sleep(0)
"""
EXCLUSIVE = """
import fcntl, hashlib, os, socket, subprocess, threading
def bench_thread():
    def call():
        (thread := threading.Thread(target=hashlib.sha256, args=[bytes(1 << 25)])).start()
        thread.join()
    return call
def bench_child():
    return lambda: subprocess.run("true")
def bench_writes_in_a_call():
    def call():
        os.write(file := os.open("made", os.O_WRONLY | os.O_CREAT), b"x")
        os.close(file)
    return call
def bench_writes_in_its_set_up():
    open("empty", "w").close()
    return int
def bench_binds_in_a_call():
    return lambda: socket.create_server(("127.0.0.1", 0)).close()
def bench_locks_in_a_call():
    def call():
        with open(__file__) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
    return call
"""
HOLDS_FROM_ITS_IMPORT = 'LOG = open("log", "w")\ndef bench_after_an_import():\n    return int\n'


def test_a_case_shares_the_machine_only_if_it_was_seen_to_take_nothing(repo):
    files = {"exclusive": EXCLUSIVE, "harmless": HARMLESS, "holds": HOLDS_FROM_ITS_IMPORT}
    files = {f"benchmarks/bench_{name}.py": text for name, text in files.items()}
    rounds = Rounds(repo({"benchfleet.toml": SUITE.format("python"), "late.py": "", **files}))
    requests = (CaseRequest((case, None), turns=2) for case in rounds.cases[0].values())
    timings = rounds.measure(*requests)
    sharing = {timing.request.case.name for timing in timings if timing.replicates[0][0].can_share}
    assert len(timings) == 12
    assert sharing == {name for name, case in rounds.cases[0].items() if "harmless" in case.address}


def test_only_the_wait_of_a_case_that_is_alone_is_taken_out_of_a_sample(monkeypatch):
    def sample_of(*, alone):
        clock, waited = iter([0, 10]), iter([5, 12])
        monkeypatch.setattr(scheduler, "perf_counter", clock.__next__)
        monkeypatch.setattr(scheduler, "_waited_here", waited.__next__)
        return scheduler.Waits(lambda: alone).left_out_of(lambda _: 9, 1)

    assert (sample_of(alone=True), sample_of(alone=False)) == (3, 9)


CONTESTED = """
import concurrent.futures, fcntl, socket, time
from settings import SECONDS
def bench_port():
    server = socket.create_server(("127.0.0.1", {port}))
    return lambda: server and time.sleep(SECONDS)
def bench_lock():
    fcntl.flock(file := open("{folder}/lock", "w"), fcntl.LOCK_EX)
    return lambda: file and time.sleep(SECONDS)
def bench_file():
    with open("{folder}/data", "w") as file:
        file.write(str(SECONDS))
    return lambda: time.sleep(float(open("{folder}/data").read()))
def bench_threads():
    pool = concurrent.futures.ThreadPoolExecutor(2)
    return lambda: list(pool.map(time.sleep, [SECONDS] * 2))
"""
FIXTURES = """
import os, socket, pytest
@pytest.fixture(scope="session")
def server():
    with socket.create_server(("127.0.0.1", {port})) as listening:
        yield listening
def test_port(benchmark, server):
    benchmark(int)
def test_file(benchmark):
    open("{folder}/data", "w").close()
    benchmark(int)
    os.remove("{folder}/data")
"""


@pytest.fixture
def places(tmp_path):
    """A port and a folder that both sides will use."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        return {"port": free.getsockname()[1], "folder": tmp_path}


@pytest.mark.full
@pytest.mark.parametrize(
    ("seconds", "status", "verdict"), [("2e-2", 0, "unchanged"), ("0.15", 1, "regressed")]
)
def test_a_fixed_port_lock_or_file_gets_the_right_verdict(repo, places, seconds, status, verdict):
    files = {"benchmarks/bench_a.py": CONTESTED.format(**places), "settings.py": "SECONDS = 0.02"}
    project = repo({"benchfleet.toml": SUITE.format("python"), **files})
    project.write({"settings.py": f"SECONDS = {seconds}"})
    assert list(project.verdicts("--threshold", "100%", status=status).values()) == [verdict] * 4


@pytest.mark.full
def test_the_sides_fixtures_do_not_collide(repo, places):
    files = {
        "benchfleet.toml": SUITE.format("pytest"),
        "tests/test_a.py": FIXTURES.format(**places),
    }
    rounds = Rounds(repo(files))
    assert len(rounds.pairs("time", *rounds.cases[1])) == 2
