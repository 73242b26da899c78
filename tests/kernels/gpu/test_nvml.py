"""NVIDIA's own bindings for NVML, over a made-up driver. The cases run on the software adapter."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from benchfleet.agent.measure.card_watch import watched_card
from benchfleet.agent.measure.describe import describe
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels.gpu.cards import merge, with_amd_memory
from benchfleet.kernels.gpu.names import Adapter
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.store import nodes
from support import made_up_nvidia
from support.projects import Repo
from support.simulation import machine

CARD = Adapter("Card", "discrete", "Vulkan", "", "10de:abcd", {})
# The driver stays loaded once it is found, so the commands run in a process of their own.
WATCHED_RUN = """
import json, os
from unittest import mock
from support.in_process import as_json

ONCE = property(lambda tally: not tally.replicates)
found = []
with mock.patch("benchfleet.agent.measure.card_watch.watched_card", return_value="GPU-0"):
    with mock.patch("benchfleet.orchestrator.analysis.precision.Tally.lacking", ONCE):
        for reasons, strangers in ("4", "0"), ("64", "2"):
            os.environ.update(MADE_UP_REASONS=reasons, MADE_UP_STRANGERS=strangers)
            as_json("run", "--built-in", "bandwidth/copy/1MiB/device=software", "--time-limit", 0)
            found.append({row["metric"]: row for row in as_json("results", "--metric", "all")})
print(json.dumps(found))
"""
WATCHED_PAIR = """
import json, pathlib, types
from unittest import mock
from support.rounds import Rounds

with mock.patch("benchfleet.agent.measure.card_watch.watched_card", return_value="GPU-0"):
    rounds = Rounds(types.SimpleNamespace(folder=pathlib.Path.cwd()))
    print(json.dumps(rounds.pairs("energy", *rounds.cases[0])))
"""


def printed_by(script, cwd=None):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=environment, cwd=cwd, capture_output=True)
    assert not done.returncode, done.stderr.decode()
    return json.loads(done.stdout)


@pytest.fixture
def driver(tmp_path, monkeypatch):
    made_up_nvidia.build(tmp_path, "libnvidia-ml.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))


def test_cards_without_a_vulkan_driver_are_listed_with_their_memory(driver, tmp_path, database):
    here = describe(replace(NodeSettings(), cache=str(tmp_path)), fresh_gpus=True)
    made_up = [gpu for gpu in here.gpus if gpu.model == CARD.model]
    assert [(gpu.name, gpu.uuid) for gpu in made_up] == [("Made-up 80GB", f"GPU-{i}") for i in "01"]
    with database.writing() as transaction:
        nodes.register(transaction, "a", replace(here, adapters=tuple(made_up)))
        node = nodes.get(transaction, "a")
    assert selector.fits("gpu=made-up*,gpu_memory>=80GiB", node)
    assert not selector.fits("gpu_memory>80G", node)
    assert not selector.fits("gpu_memory>=1", Node.of("b", machine()))
    assert selector.fits("gpu_memory=lots", replace(node, labels={"gpu_memory": "lots"}))


def test_a_result_has_the_cards_state_and_energy_and_is_marked_when_disturbed(driver, device):
    calm, disturbed = printed_by(WATCHED_RUN)
    counters = calm["time"]["counters"]
    assert counters.pop("GPU watts") == 300
    assert counters == {"GPU MHz": 1000, "GPU memory MHz": 2000, "other processes on the GPU": 0}
    assert calm["time"]["reason"] == "the GPU ran at its power limit"
    assert "GPU" not in (calm["time"]["doubt"] or "")
    assert calm["energy"]["unit"] == "J" and calm["energy"]["value"] > 180 * calm["time"]["value"]
    for row in disturbed.values():
        assert row["doubt"] == "the GPU was throttled by heat; 2 other processes had the GPU open"


@pytest.mark.full
def test_a_gate_compares_the_energy_of_built_in_cases(driver, device, tmp_path):
    case = "bandwidth/copy/1MiB/device=software"
    suite = f'project = "mine"\n[[suite]]\nname = "k"\nkind = "built-in"\ncases = ["{case}"]'
    project = Repo(tmp_path / "project", {"benchfleet.toml": suite})
    (joules,) = printed_by(WATCHED_PAIR, cwd=project.folder)
    assert len(joules) == 2 and min(joules) > 0


def test_a_card_that_both_drivers_see_keeps_its_place_and_its_key():
    small = replace(CARD, name="Small", model="8086:0001", kind="integrated")
    native = [replace(CARD, backend="CUDA", uuid=name, memory_bytes=8) for name in "ab"]
    merged = merge([(CARD, "first"), (small, "second")], native)
    assert [(card.uuid, handle) for card, handle in merged] == [
        ("a", "first"),
        (None, "second"),
        ("b", None),
    ]
    assert merged[0][0].key == CARD.key and merged[0][0].memory_bytes == 8


def test_wgpu_is_not_watched_on_one_of_two_identical_cards():
    twins = [replace(CARD, uuid=name) for name in "ab"]
    assert watched_card(twins[1:], twins, by_uuid=True) == "b"
    assert watched_card(twins[1:], twins, by_uuid=False) is None
    assert watched_card(twins[:1], twins[:1], by_uuid=False) == "a"


def test_an_amd_cards_memory_comes_from_linux(tmp_path):
    (folder := tmp_path / "card1/device").mkdir(parents=True)
    for name, text in {"vendor": "0x1002", "device": "0x744c", "mem_info_vram_total": "64"}.items():
        (folder / name).write_text(f"{text}\n")
    assert with_amd_memory(replace(CARD, model="1002:744c"), tmp_path).memory_bytes == 64
    assert with_amd_memory(CARD, tmp_path) == CARD
