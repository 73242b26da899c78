"""A check's tests of real parts."""

import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from benchfleet.agent.measure.process import Refused
from benchfleet.agent.parts import disk, network
from benchfleet.agent.parts.messages import LinkRequest
from benchfleet.agent.workers import clock
from benchfleet.kernels.harness import Placement, Team, WrongResult, allow_cpus
from benchfleet.kernels.parts import answers, memory
from benchfleet.kernels.parts.processes import at_once
from benchfleet.orchestrator.api import Client
from support.boards import free_port
from support.commands import as_json, benchfleet
from support.projects import Repo

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins a thread")


@pytest.fixture
def team():
    allowed = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else [0]
    with closing(Team(Placement(allowed[:1]))) as made:
        yield made
    allow_cpus(allowed)


@on_linux
def test_the_clock_is_one_that_a_cpu_can_have():
    assert 2e8 < max(clock.hertz() or 0 for _ in range(20)) < 8e9


@on_linux
def test_pinned_times_have_cycles(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHFLEET_DB", f"sqlite:///{tmp_path}/lab.db")
    suite = '[[suite]]\nname = "{}"\nkind = "command"\ncommand = "true"\nthreads = {}\n'
    toml = 'project = "demo"\n' + suite.format("one", 1) + suite.format("free", '"all"')
    free, one = Repo(tmp_path / "project", {"benchfleet.toml": toml}).json("run", "--time-limit=0s")
    (kernel,) = as_json("run", "matmul/peak/f32", "--time-limit=0s")
    assert free["clock_hz"] is None and "per cycle" in benchfleet("results").stdout
    for row in (one, kernel):
        assert 2e8 < row["clock_hz"] < 8e9
        assert row["estimated_cycles"] == pytest.approx(row["clock_hz"] * row["value"])


def test_any_one_flipped_bit_of_a_product_shows(team):
    chance = np.random.default_rng(1)
    for layout in answers.layouts():
        product = answers.ExactProduct(layout, team)
        product.check()
        sample, found = product.sample, product._operands.c.reshape(-1).view(np.uint8)

        def flipping(calls, sample=sample, found=found):
            sample(calls)
            found[chance.integers(found.size)] ^= np.uint8(1 << chance.integers(7))

        product.sample = flipping
        for _ in range(50):
            with pytest.raises(WrongResult, match="1 of"):
                product.check()


def test_a_pattern_shows_a_stuck_bit_and_a_wrong_address():
    memory.write(words := np.zeros(200_000, np.uint64), 5)
    memory.verify(words, 5)
    for place, word in ((70_000, words[70_000] ^ np.uint64(1 << 63)), (3, words[3 + 65_536])):
        (damaged := words.copy())[place] = word
        with pytest.raises(WrongResult):
            memory.verify(damaged, 5)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_one_process_that_dies_leaves_the_others_their_outcomes():
    fine, dead = at_once([lambda: {"a": 1}, lambda: os.kill(os.getpid(), 9)])
    assert fine == {"a": 1} and dead["status"] == "failed" and "Killed" in dead["reason"]


@on_linux
def test_a_disk_test_leaves_nothing_and_refuses_memory(tmp_path):
    try:
        figures = disk.Disk(str(tmp_path), "").look()
    except Refused as error:
        pytest.skip(str(error))
    assert figures.keys() == {*disk.TESTS} and min(figures.values()) > 0
    assert not any(map(Path.is_file, tmp_path.iterdir()))
    with pytest.raises(Refused, match="not on a disk"):
        disk.Disk("/dev/shm", "")


def test_a_listener_takes_only_its_partner():
    port, host, greeted = free_port(), "127.0.0.1", threading.Event()

    def as_a_stranger():
        while not greeted.is_set():
            try:
                with socket.create_connection((host, port), 20) as connection:
                    connection.sendall(bytes(32))
                    answer = connection.recv(1)
                    greeted.set()
            except ConnectionRefusedError:
                greeted.wait(0.01)
        return answer

    with ThreadPoolExecutor(1) as thread:
        listening = thread.submit(
            network.measure, host, port, LinkRequest("b", (host, 0), "s", True)
        )
        assert as_a_stranger() == b""
        called, _ = network.measure(host, 0, LinkRequest("a", (host, port), "s", False))
        heard, _ = listening.result()
    assert (called["send"], called["receive"]) == (heard["receive"], heard["send"])
    assert called["latency"] == heard["latency"] and min(called["send"]) > 0


@on_linux
def test_this_machine_is_checked(tmp_path, monkeypatch):
    """Other tests keep it busy, so no verdict on a speed can be expected."""
    monkeypatch.setenv("BENCHFLEET_DB", f"sqlite:///{tmp_path}/lab.db")
    with Client() as client:
        parts = client.check(part="cores,memory").parts.set_index("part")
    first = f"core {min(os.sched_getaffinity(0))}"
    tests = {test["test"]: test for test in parts["tests"][first] + parts["tests"]["memory 0"]}
    assert tests["answers"]["verdict"] == tests["patterns"]["verdict"] == "ok"
    assert 0.2 < tests["multiply-add"]["value"] < 20 and tests["bandwidth"]["value"] > 1e8
