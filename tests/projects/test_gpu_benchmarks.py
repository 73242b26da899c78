"""A project's own GPU benchmarks, on a made-up driver whose queued work only takes time."""

import pytest

from support import made_up_nvidia

SUITE = 'project = "demo"\n[[suite]]\nname = "py"\nkind = "python"\n'
BENCHMARK = """import ctypes
def bench_kernel():
    launch = ctypes.CDLL("{driver}").queue_work
    {set_up}
    return lambda: launch({card}, {microseconds})
"""


@pytest.fixture
def files(tmp_path):
    driver = made_up_nvidia.build(tmp_path, "libcuda.so.1")

    def with_kernel(microseconds, card=0, set_up=""):
        text = BENCHMARK.format(driver=driver, card=card, microseconds=microseconds, set_up=set_up)
        return {"benchfleet.toml": SUITE, "benchmarks/bench_gpu.py": text}

    return with_kernel


def test_the_clock_stops_when_the_gpu_is_done_and_leaves_out_what_set_up_queued(repo, files):
    project = repo(files(2000, set_up="launch(0, 100_000)"))
    project.write(files(20_000))
    (row,) = project.gate(status=1).values()
    assert row["verdict"] == "regressed"
    assert 0.0019 < row["base"] < 0.015 < row["head"]


def test_sides_on_different_cards_are_not_compared(repo, files):
    project = repo(files(1000))
    project.write(files(1000, card=1))
    (row,) = project.gate(status=4).values()
    assert "base ran on GPU-11111111-" in row["reason"] and "head on GPU-2222" in row["reason"]


def test_a_kernel_that_fails_after_its_call_returned_breaks_the_case(repo, files):
    project = repo(files(1000))
    project.write(files(-1))
    (row,) = project.gate(status=3).values()
    assert "CUDA error 700" in row["reason"]
