from importlib.util import find_spec

import pytest

from benchfleet.kernels.vector.target import Unsupported
from support import needs


@pytest.fixture
def webgpu():
    from benchfleet.kernels.gpu.prepare_gpu import open_backend

    try:
        return open_backend("software", None)
    except Unsupported:
        needs.lacking("the system packages mesa-vulkan-drivers and libvulkan1")


@pytest.fixture
def device(webgpu):
    return webgpu.device


@pytest.fixture
def cuda_extra():
    if not (find_spec("torch") and find_spec("triton")):
        needs.lacking("the extra `cuda`")


@pytest.fixture
def native(cuda_extra):
    """The native back end, on Triton's interpreter."""
    from benchfleet.kernels.gpu.prepare_gpu import open_backend

    return open_backend("software", "triton")
