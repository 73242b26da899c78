"""What a node lacks for the native back end is named, with its remedy."""

import os
import sys
from dataclasses import replace

import pytest

from benchfleet.agent.measure.describe import describe
from benchfleet.agent.measure.kernel_workers import start_worker
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels.vector.target import Unsupported
from benchfleet.orchestrator.services import doctor
from support import made_up_nvidia


@pytest.fixture
def requirements(native):
    from benchfleet.kernels.gpu.native import requirements

    return requirements


@pytest.mark.parametrize(
    ("built_for", "message"),
    [
        (None, "built without CUDA"),
        ("13.0", r"CUDA 13, which needs NVIDIA's driver 580 or later, and this node has 570\.86"),
        ("14.1", "a newer driver from NVIDIA.*PyTorch's build for CUDA 12"),
    ],
)
def test_a_driver_that_is_too_old_for_pytorch(requirements, monkeypatch, built_for, message):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.version.cuda", built_for)
    monkeypatch.setattr("pynvml.nvmlInit", lambda: None)
    monkeypatch.setattr("pynvml.nvmlSystemGetCudaDriverVersion", lambda: 12080)
    monkeypatch.setattr("pynvml.nvmlSystemGetDriverVersion", lambda: "570.86")
    with pytest.raises(Unsupported, match=message):
        requirements.require_cuda()
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)  # With the compatibility package.
    requirements.require_cuda()


def test_triton_needs_a_compiler_and_pythons_headers(requirements, monkeypatch, tmp_path):
    for name in ("CC", "CPATH", "C_INCLUDE_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sysconfig.get_path", lambda *_: str(tmp_path / "include"))
    with pytest.raises(Unsupported, match="install gcc or clang"):
        requirements.require_c_toolchain()
    monkeypatch.setenv("CC", "no-such-cc")
    with pytest.raises(Unsupported, match="CC names no program: no-such-cc"):
        requirements.require_c_toolchain()
    monkeypatch.setenv("CC", sys.executable)
    with pytest.raises(Unsupported, match=r"no Python\.h: install python3\.\d+-dev"):
        requirements.require_c_toolchain()
    (tmp_path / "Python.h").touch()
    monkeypatch.setenv("CPATH", f"/nowhere{os.pathsep}{tmp_path}")
    requirements.require_c_toolchain()


def test_a_worker_gets_the_compiler_and_tritons_settings_but_no_secret(monkeypatch):
    wanted = {"CC": "my-cc", "TRITON_PTXAS_PATH": "/my/ptxas"}
    for name, value in {**wanted, "CC_TEST_REPORTER_ID": "secret"}.items():
        monkeypatch.setenv(name, value)
    worker = start_worker(NodeSettings())
    try:
        worker.ask("probe", 120)
        inherited = worker.family()[0].environ()
    finally:
        worker.close()
    assert wanted.items() <= inherited.items() and "secret" not in inherited.values()


def test_doctor_says_why_a_card_cannot_be_used(cuda_extra, monkeypatch, tmp_path):
    made_up_nvidia.build(tmp_path, "libnvidia-ml.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    here = describe(node := replace(NodeSettings(), cache=str(tmp_path)), fresh_gpus=True)
    if here.gpus[0].name != "Made-up 80GB":
        pytest.skip("this machine has a real GPU")
    portable, native = doctor._gpus(replace(here, adapters=here.gpus[:1]), node)
    assert portable.found == "gpu, Made-up 80GB, does not work with wgpu"
    assert "no Vulkan driver" in portable.advice
    assert native.found.endswith("does not work with torch or triton")
    assert "without CUDA" in native.advice or "driver 580" in native.advice
