import pytest

from benchfleet.kernels.vector.target import Unsupported
from support import needs


@pytest.fixture
def device():
    from benchfleet.kernels.gpu.device import open_device

    try:
        return open_device("software")
    except Unsupported:
        needs.lacking("the system packages mesa-vulkan-drivers and libvulkan1")
