import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import psutil
import pytest

from benchfleet.agent.measure.describe import describe
from benchfleet.agent.measure.kernel_runner import KernelRunner, _notes
from benchfleet.agent.measure.messages import KernelRound, Status
from benchfleet.agent.measure.round import run_round
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels import catalog
from support import needs
from support.commands import alive, wait_until
from support.simulation import AVX512, NEON, machine


@pytest.fixture
def unruly(tmp_path):
    (tmp_path / "kernels").mkdir()
    shutil.copy(needs.REPOSITORY / "tests/fixtures/unruly_suite.py", tmp_path / "kernels/entry.py")
    shutil.copy(needs.REPOSITORY / "kernels/fingerprint.py", tmp_path / "kernels")
    return NodeSettings(source=str(tmp_path))


def request(*sizes, timeout=60):
    return KernelRound(tuple(f"unary/abs/f32/{size}" for size in sizes), timeout)


def hung_processes(folder):
    note = folder / "kernels/child"
    return [int(pid) for pid in wait_until(lambda: note.exists() and note.read_text()).split()]


def gone(pids):
    return not alive([psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)])


def test_a_crash_an_error_or_a_wrong_answer_costs_only_its_case(unruly):
    measurements = run_round(unruly, request(100, 1, 200, 4, 5, 300)).content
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
    assert (measurements[3].reason, measurements[4].readings[0].samples) == (
        "ValueError: no good",
        [],
    )
    assert measurements[-1].readings[0].samples[0] == pytest.approx(300e-6)


def test_a_hang_times_out_and_its_process_tree_dies(unruly, tmp_path):
    assert [
        measured.status for measured in run_round(unruly, request(2, 100, timeout=5)).content
    ] == [
        "timeout",
        "ok",
    ]
    wait_until(lambda: gone(hung_processes(tmp_path)))


def test_a_worker_and_its_children_die_with_their_parent(unruly, tmp_path):
    script = f"from {run_round.__module__} import *; run_round({unruly!r}, {request(2)!r})"
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        pids = hung_processes(tmp_path)
        parent.kill()
    wait_until(lambda: gone(pids))


def test_output_does_not_disturb_the_protocol_and_secrets_are_withheld(unruly, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "hush")
    report = run_round(unruly, request(3, 100))
    assert [measured.status for measured in report.content] == ["ok", "ok"]
    assert "NUMBA_CPU_NAME" in report.log and "DEPLOY_TOKEN" not in report.log
    assert len(report.log) < 10_000


def test_a_host_runs_one_round_at_a_time(unruly):
    with ThreadPoolExecutor(3) as pool:
        reports = sorted(
            pool.map(run_round, [unruly] * 3, [request(100)] * 3), key=lambda report: report.started
        )
    for earlier, later in pairwise(reports):
        assert earlier.started + earlier.seconds <= later.started + 0.01


def test_what_a_node_cannot_run_is_skipped_with_the_reason():
    other = "neon" if describe(NodeSettings()).cpu.arch == "x86_64" else "avx2"
    names = (
        f"matmul/peak/f32/isa={other}",
        "bandwidth/read/9000GiB",
        "matmul/peak/f32/core=balanced",
    )
    measurements = {
        measured.case: measured
        for measured in run_round(NodeSettings(), KernelRound(names)).content
    }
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
    (measurement,) = run_round(NodeSettings(), KernelRound((name,))).content
    assert measurement.status == Status.OK, measurement.reason
    assert max(measurement.work.values()) / min(measurement.readings[0].samples) < 2e13
