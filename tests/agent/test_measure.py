import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from unittest import mock

import psutil
import pytest

from benchfleet.agent.engine.messages import CaseRequest
from benchfleet.agent.engine.rules import OneReplicate
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.machine.energy import WATTS
from benchfleet.agent.measure.describe import describe
from benchfleet.agent.measure.kernel_runner import KernelRunner, _notes
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects.config import CommandSuite
from benchfleet.agent.projects.messages import Experiment
from benchfleet.agent.projects.round import time_round
from benchfleet.agent.suites import built_in
from benchfleet.agent.suites.built_in import installed_kernels, suite_case
from benchfleet.kernels import catalog
from support import needs
from support.built_in import measure
from support.commands import alive, wait_until
from support.simulation import AVX512, NEON, machine


@pytest.fixture
def unruly(tmp_path):
    (tmp_path / "kernels").mkdir()
    shutil.copy(needs.REPOSITORY / "tests/fixtures/unruly_suite.py", tmp_path / "kernels/entry.py")
    shutil.copy(needs.REPOSITORY / "kernels/fingerprint.py", tmp_path / "kernels")
    return NodeSettings(source=str(tmp_path))


def sized(*sizes):
    return [f"unary/abs/f32/{size}" for size in sizes]


def hung_processes(folder):
    note = folder / "kernels/child"
    return [int(pid) for pid in wait_until(lambda: note.exists() and note.read_text()).split()]


def gone(pids):
    return not alive([psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)])


def test_a_crash_an_error_or_a_wrong_answer_costs_only_its_case(unruly):
    measurements = measure(unruly, sized(100, 1, 200, 4, 5, 300)).content
    assert [measured.status for measured in measurements] == [
        "ok",
        "failed",
        "ok",
        "failed",
        "wrong",
        "ok",
    ]
    assert (
        "Segmentation fault" in measurements[1].reason
        and "about to crash" in measurements[1].reason
    )
    assert measurements[3].reason.startswith("ValueError: no good\nTraceback")
    assert measurements[4].readings[0].samples == []
    assert measurements[-1].readings[0].samples[0] == pytest.approx(300e-6)


def test_a_hang_times_out_and_its_process_tree_dies(unruly, tmp_path):
    assert [measured.status for measured in measure(unruly, sized(2, 100), timeout=5).content] == [
        "timeout",
        "ok",
    ]
    wait_until(lambda: gone(hung_processes(tmp_path)))


def test_a_worker_and_its_children_die_with_their_parent(unruly, tmp_path):
    script = (
        f"from {NodeSettings.__module__} import NodeSettings; from support.built_in import measure;"
        f"measure({unruly!r}, {sized(2)!r})"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=needs.REPOSITORY / "tests") as parent:
        pids = hung_processes(tmp_path)
        parent.kill()
    wait_until(lambda: gone(pids))


def test_output_does_not_disturb_the_protocol_and_secrets_are_withheld(unruly, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "hush")
    report = measure(unruly, sized(3, 100))
    assert [measured.status for measured in report.content] == ["ok", "ok"]
    assert "NUMBA_CPU_NAME" in report.log and "DEPLOY_TOKEN" not in report.log
    assert len(report.log) < 10_000


def test_a_host_runs_one_round_at_a_time(unruly):
    with ThreadPoolExecutor(3) as pool:
        reports = sorted(
            pool.map(measure, [unruly] * 3, [sized(100)] * 3), key=lambda report: report.started
        )
    for earlier, later in pairwise(reports):
        assert earlier.started + earlier.seconds <= later.started + 0.01


def test_a_round_has_one_turn_of_each_case_and_the_workers_facts(unruly):
    report = measure(replace(unruly, allow_projects=False), sized(100, 200))
    assert [[len(turn) for turn in case.readings[0].turns] for case in report.content] == [[25]] * 2
    assert report.environment == report.machine.environment and "kernels" in report.environment


@pytest.mark.parametrize(
    "change",
    [
        {"snapshot": "0" * 64},
        {"build": "true"},
        {"install": ("a-package",)},
        {"env": {"CC": "true"}},
        {"suites": (CommandSuite(kind="command", name="built-in", command="true"),)},
    ],
)
def test_any_other_variant_needs_a_node_that_allows_projects(change):
    recipes = installed_kernels(60), replace(installed_kernels(60), **change)
    with pytest.raises(BenchfleetError, match="--allow-projects"):
        time_round(NodeSettings(allow_projects=False), Experiment(recipes))


def test_a_round_has_the_clock_of_each_case_and_each_case_its_watts(unruly, monkeypatch):
    monkeypatch.setattr(built_in, "megahertz_of", mock.Mock(side_effect=[4000, 1000]))
    monkeypatch.setattr(built_in.PowerMeter, "watts", lambda meter: 65)
    report = measure(unruly, sized(100, 200))
    assert (report.noise.megahertz, report.noise.clock_drop) == (2500, 0.75)
    assert [case.counters[WATTS] for case in report.content] == [65, 65]


def test_a_round_with_no_time_left_measures_one_case_and_hands_the_rest_back(unruly):
    requests = [CaseRequest((suite_case(catalog.parse(name)),)) for name in sized(100, 200, 300)]
    experiment = Experiment((installed_kernels(60),), OneReplicate(requests, round_seconds=0))
    rule = time_round(unruly, experiment).content
    assert ([timing.request for timing in rule.timings], rule.cases) == (requests[:1], requests[1:])


def test_cases_that_need_the_same_worker_are_timed_together():
    names = ["unary/abs/f32/1/isa=scalar", "unary/abs/f32/1", "unary/neg/f32/1/isa=scalar"]
    first, _, last = requests = [CaseRequest((suite_case(catalog.parse(name)),)) for name in names]
    (batch,) = OneReplicate(requests).next_wave(lanes=2, elapsed=0)
    assert batch.requests == [first, last] and not batch.shared


def test_what_a_node_cannot_run_is_skipped_with_the_reason():
    other = "neon" if describe(NodeSettings()).cpu.arch == "x86_64" else "avx2"
    names = (
        f"matmul/peak/f32/isa={other}",
        "bandwidth/read/9000GiB",
        "matmul/peak/f32/core=balanced",
    )
    measurements = {measured.case: measured for measured in measure(NodeSettings(), names).content}
    assert {measured.status for measured in measurements.values()} == {Status.SKIPPED}
    for name, cause in zip(
        names, (f"no level {other}", "9000GiB of memory", "no balanced cores"), strict=True
    ):
        assert cause in measurements[name].reason


def test_results_note_an_unused_matrix_unit_and_too_many_threads():
    gemm, blas = (catalog.parse(f"matmul/{op}/f32/64x64x64") for op in ("gemm", "blas"))
    with_amx, bf16 = machine(features=(*AVX512, "amx")), replace(gemm, dtype="bf16")
    assert "matrix unit (AMX)" in _notes(bf16.with_settings(isa="avx512"), with_amx, 1)[0]
    assert _notes(bf16, with_amx, 1) == _notes(gemm.with_settings(isa="avx2"), with_amx, 1) == []
    assert "matrix unit (Apple AMX)" in _notes(gemm, machine("Apple M1", NEON), 1)[0]
    assert _notes(blas, machine("Apple M1", NEON), 1) == []
    assert _notes(gemm, machine(cores=2), 4) == ["4 threads on 2 cores"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins threads")
@pytest.mark.parametrize("op", ["gemm", "blas"])
def test_each_measuring_thread_has_a_cpu_of_its_own(op):
    node = NodeSettings()
    with KernelRunner(node, describe(node)) as runner:
        placement = runner.prepare(catalog.parse(f"matmul/{op}/f32/256x256x256/threads=all"))
        threads = runner.workers[-1].family()[0].threads()
        masks = [psutil.Process(thread.id).cpu_affinity() for thread in threads]
    assert all([cpu] in masks for cpu in placement.cpus)


@pytest.mark.parametrize(
    "name",
    [
        "bandwidth/read/16KiB",
        "bandwidth/write/16KiB",
        "unary/clamp/f32/3840",
        "matmul/peak/s8",
        "matmul/gemm/f32/64x64x1",
        "matmul/blas/f32/64x64x64",
    ],
)
def test_the_optimiser_has_not_removed_the_repeats(name):
    """With its loop gone, a kernel would seem thousands of times faster than any hardware."""
    (measurement,) = measure(NodeSettings(), [name]).content
    assert measurement.status == Status.OK, measurement.reason
    assert max(measurement.work.values()) / min(measurement.readings[0].samples) < 2e13
