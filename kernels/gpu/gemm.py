"""The f32 matrix product on one device."""

from benchfleet.kernels.gpu import geometry
from benchfleet.kernels.gpu.device import Buffer, Device, Launch
from benchfleet.kernels.harness import Sampler, wall_clock
from benchfleet.kernels.matmul.operands import Operands

TILE, _DEPTH, _INVOCATIONS = 128, 8, 256  # As in shaders/gemm.wgsl.


def _load(device: Device, operands: Operands) -> tuple[Launch, list[Buffer]]:
    (m, k), n = operands.a.shape, operands.b.shape[1]
    device.require_iterations(k // _DEPTH + 1)
    tiles = (-(-m // TILE), -(-n // TILE) * _INVOCATIONS)
    dispatch = geometry.elementwise(tiles, geometry.Limits(_INVOCATIONS, device.limits.groups))
    buffers = [device.upload(matrix) for matrix in (operands.a, operands.b, operands.c)]
    return device.launch("gemm", dispatch, *buffers, m=m, k=k, n=n), buffers


def resident(device: Device, operands: Operands) -> Sampler:
    """Return a sampler whose matrices stay on the device. C is fetched once, for checking."""
    launch, (_, _, c) = _load(device, operands)
    return device.compute(launch, c, operands.c)


def with_transfers(device: Device, operands: Operands) -> Sampler:
    """Return a sampler that sends A and B, and fetches C, in each call."""
    launch, (a, b, c) = _load(device, operands)
    fetch = device.reader(c, operands.c)

    def multiply() -> None:
        device.write(a, operands.a)
        device.write(b, operands.b)
        device.handle.queue.submit([device.encode(launch)])
        fetch()

    return wall_clock(multiply)
