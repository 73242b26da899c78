"""Naming devices, finding them, and what becomes of their results."""

import os
import signal
from dataclasses import replace
from types import SimpleNamespace

import pytest

from benchfleet.agent.measure.describe import describe
from benchfleet.agent.measure.kernel_runner import KernelRunner
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels import catalog
from benchfleet.kernels.case import BadCase
from benchfleet.kernels.gpu import names
from benchfleet.kernels.gpu.webgpu import adapters
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.jobs import KernelRun
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.store import nodes, results
from support import in_process
from support.built_in import measure
from support.commands import as_json
from support.simulation import (
    SimulatedCluster,
    SimulatedNode,
    coordinator_of,
    finish,
    machine,
    read,
    steps,
    submit,
)

COPY = "bandwidth/copy/1MiB"
BATCHED = "matmul/batched/f32/16x1024x1024x1024"


def listed(name, kind, number, driver="one"):
    info = {"device": name, "adapter_type": kind, "backend_type": "Vulkan", "vendor": driver}
    info |= {"description": "", "vendor_id": 1, "device_id": number}
    return SimpleNamespace(info=info, limits=dict.fromkeys(adapters.LIMITS, 1))


def with_cards(*cards):
    return replace(machine(), adapters=tuple(card for card, _ in adapters.deduplicate(cards)))


def test_each_card_is_listed_once_and_the_discrete_come_first():
    twins = [listed("Big", "DiscreteGPU", 7, driver) for driver in ("one", "two", "one", "two")]
    made = with_cards(listed("soft", "CPU", 0), listed("Small", "IntegratedGPU", 3), *twins)
    assert [card.name for card in made.gpus] == ["Big", "Big", "Small"]
    used = names.adapters_in("cpu+gpu3+software2", made.adapters, None)
    assert [card.name for card in used] == ["Small", "soft"]


def test_selectors_know_gpus_and_a_software_adapter_is_none():
    real, soft = listed("Example RTX 9", "DiscreteGPU", 1), listed("soft", "CPU", 0)
    known = [Node.of("a", with_cards(real, soft)), Node.of("b", with_cards(soft))]
    for text, name in (("gpu", "a"), ("!gpu", "b"), ("gpu=*rtx*", "a")):
        assert [node.name for node in selector.choose(text, known)] == [name]


def test_all_means_each_gpu_and_for_the_batched_product_each_set():
    def devices(pattern):
        return [
            case.settings.device for case in catalog.select([f"{pattern}/device=all"], 4, gpus=2)
        ]

    assert devices(COPY) == ["gpu", "gpu2"]
    assert devices(BATCHED) == ["gpu", "gpu2", "gpu+gpu2", "cpu+gpu", "cpu+gpu2", "cpu+gpu+gpu2"]
    assert len(names.device_sets(8)) == 30
    assert str(catalog.parse(f"{BATCHED}/device=gpu2+cpu")).endswith("=cpu+gpu2")


@pytest.mark.parametrize("gpus", [0, 1])
def test_a_profile_takes_in_the_gpus_that_a_node_has(gpus):
    cases = KernelRun().cases({"performance": 4, "efficiency": 4}, 1, gpus)
    assert sum("device=" in str(case) for case in cases) == 3 * gpus


def test_a_profile_takes_in_the_native_cases_where_they_can_run():
    cases = map(str, KernelRun().cases({"performance": 4}, 1, 1, installed=("torch", "triton")))
    assert {name for name in cases if "bf16/4096" in name} == {
        "matmul/torch/bf16/4096x4096x4096/device=gpu",
        "matmul/gemm/bf16/4096x4096x4096/device=gpu/backend=triton",
    }


def test_the_back_end_is_part_of_a_name_unless_it_is_wgpu():
    assert str(catalog.parse(f"{COPY}/backend=wgpu/device=gpu")) == f"{COPY}/device=gpu"
    assert list(map(str, catalog.select([f"{COPY}/backend=triton"], 1, gpus=2))) == [
        f"{COPY}/device={name}/backend=triton" for name in ("gpu", "gpu2")
    ]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (f"{COPY}/device=tpu", "unknown device"),
        (f"{COPY}/device=cpu+gpu", "only matmul/batched"),
        (f"{COPY}/device=gpu/threads=2", "no other setting"),
        ("bandwidth/latency/device=gpu", "only on the CPU"),
        ("tensor/sum", "add /device=gpu"),
        ("matmul/gemm/fp8/device=gpu", "needs the native back end"),
        ("matmul/torch/device=gpu/backend=triton", "takes no back end"),
        (f"{COPY}/device=cpu/backend=triton", "needs a device"),
        (f"{COPY}/device=gpu/backend=opencl", "use wgpu, triton"),
    ],
)
def test_a_name_that_cannot_run_says_why(pattern, message):
    with pytest.raises(BadCase, match=message):
        catalog.select([pattern], 1)


def test_another_card_starts_a_series_and_another_driver_does_not(database):
    cards = [("Old (driver 1)", 1, "1"), ("Old (driver 2)", 1, "2"), ("New", 2, "2")]
    present = [SimulatedNode(with_cards(listed(name, "DiscreteGPU", *ids))) for name, *ids in cards]
    lacking = SimulatedNode(statuses={f"{COPY}/device=gpu": Status.SKIPPED})
    for node in (lacking, present[0], lacking, *present[1:]):
        coordinator = coordinator_of(database, SimulatedCluster(a=node))
        steps(coordinator, 2)
        finish(
            database,
            coordinator,
            submit(database, KernelRun(patterns=(COPY, f"{COPY}/device=gpu"))),
        )
    found = read(database, results.find)
    assert sorted(str(result.device) for result in found) == ["New", "None", "Old (driver 1)"]
    assert len(read(database, results.find, ["bandwidth/device=gpu", "device=all"])) == 2
    assert read(database, nodes.get, "a").gpus == ("New",)


def test_without_the_extra_a_case_is_skipped_with_the_reason():
    lacking = replace(describe(NodeSettings()), adapters=(), no_adapters="wgpu is not installed")
    with KernelRunner(NodeSettings(), lacking) as runner:
        outcome = runner.check(catalog.parse(f"{COPY}/device=gpu"))
    assert (outcome.status, outcome.reason) == ("skipped", "wgpu is not installed")


def test_a_driver_that_dies_costs_one_case(device, monkeypatch):
    def dying(runner, *_, **__):
        monkeypatch.setattr(KernelRunner, "sample", sample)
        os.kill(runner.workers[-1].family()[0].pid, signal.SIGABRT)
        return runner.sample()

    sample = KernelRunner.sample
    monkeypatch.setattr(KernelRunner, "sample", dying)
    names = [f"bandwidth/copy/{size}/device=software" for size in ("1MiB", "2MiB")]
    assert [case.status for case in measure(NodeSettings(), names).content] == ["failed", "ok"]


@pytest.mark.full
def test_they_are_ordinary_cases_to_the_commands(device):
    assert [card["kind"] for card in as_json("probe")["adapters"]][-1] == "software"
    shared = "matmul/batched/f32/2x32x32x32/device=cpu+software"
    in_process.benchfleet("run", "--built-in", shared, f"{COPY}/device=gpu9")
    skipped, timed = as_json("results")
    assert skipped["status"] == "skipped" and "this node has no" in skipped["reason"]
    assert timed["device"] == device.adapter.name and timed["rates"]["flop/s"] > 0
    assert sum(timed["counters"].values()) == pytest.approx(1)
