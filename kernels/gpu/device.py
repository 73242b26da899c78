"""One logical device: its buffers and shaders, and the timing of them."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import wgpu

from benchfleet.kernels.buffers import Array
from benchfleet.kernels.case import format_bytes
from benchfleet.kernels.gpu import adapters, names
from benchfleet.kernels.gpu.geometry import Dispatch, Limits
from benchfleet.kernels.harness import Sampler
from benchfleet.kernels.vector.target import Unsupported

Buffer = Any

_SHADERS = Path(__file__).with_name("shaders")
_USE = wgpu.BufferUsage
_PADDING = 16  # Bytes: the most that one invocation reads at once.
_SOFTWARE_ROUNDS = 65_535  # After so many, in all of a shader's loops, it silently ends them.
_BATCH_SECONDS, _MOST_IN_A_BATCH = 0.01, 2000


@dataclass(frozen=True)
class Launch:
    pipeline: Any
    bindings: Any
    dispatch: Dispatch


class Device:
    def __init__(self, adapter: names.Adapter, handle: Any) -> None:
        self.adapter, most = adapter, adapter.limits
        self.handle = handle.request_device_sync(required_limits=most)
        self.limits = Limits(groups=most["max-compute-workgroups-per-dimension"])
        self._largest = min(
            most["max-buffer-size"], most["max-storage-buffer-binding-size"], 1 << 32
        )

    def require_rounds(self, count: int) -> None:
        if self.adapter.kind == names.SOFTWARE and count >= _SOFTWARE_ROUNDS:
            raise Unsupported(f"the software adapter ends loops after {_SOFTWARE_ROUNDS} rounds")

    def allocate(
        self, size: int, usage: int = _USE.STORAGE | _USE.COPY_SRC | _USE.COPY_DST
    ) -> Buffer:
        wanted = f"it needs a buffer of {format_bytes(size)}"
        if size > self._largest:
            raise Unsupported(f"{wanted}; {self.adapter.name} allows {format_bytes(self._largest)}")
        try:
            return self.handle.create_buffer(size=size + -size % _PADDING, usage=usage)
        except wgpu.GPUOutOfMemoryError:
            raise Unsupported(f"{wanted}, and {self.adapter.name} is out of memory") from None

    def holding(self, array: Array) -> Buffer:
        self.write(buffer := self.allocate(array.nbytes), array)
        return buffer

    def write(self, buffer: Buffer, array: Array) -> None:
        """It takes effect with the next submission."""
        data = array.reshape(-1).view(np.uint8)
        self.handle.queue.write_buffer(
            buffer, 0, np.pad(data, (0, -data.size % 4)) if data.size % 4 else data
        )

    def reader(self, buffer: Buffer, into: Array) -> Callable[[], None]:
        staging = self.allocate(buffer.size, _USE.MAP_READ | _USE.COPY_DST)
        data = into.reshape(-1).view(np.uint8)

        def read() -> None:
            encoder = self.handle.create_command_encoder()
            encoder.copy_buffer_to_buffer(buffer, 0, staging, 0, buffer.size)
            self.handle.queue.submit([encoder.finish()])
            staging.map_sync(wgpu.MapMode.READ)
            data[:] = np.frombuffer(staging.read_mapped(copy=False), np.uint8, data.size)
            staging.unmap()

        return read

    def launch(self, shader: str, dispatch: Dispatch, *buffers: Buffer, **text: object) -> Launch:
        """`text` fills the shader's $names. Sizes are constants, which the driver can fold."""
        source = "".join((_SHADERS / f"{it}.wgsl").read_text() for it in ("dispatch", shader))
        code = Template(source).substitute(vars(dispatch), across=dispatch.across, **text)
        stage = {"module": self.handle.create_shader_module(code=code), "entry_point": "main"}
        pipeline = self.handle.create_compute_pipeline(layout="auto", compute=stage)
        entries = [{"binding": at, "resource": {"buffer": it}} for at, it in enumerate(buffers)]
        layout = pipeline.get_bind_group_layout(0)
        return Launch(
            pipeline, self.handle.create_bind_group(layout=layout, entries=entries), dispatch
        )

    def encode(self, launch: Launch, count: int = 1) -> Any:
        encoder = self.handle.create_command_encoder()
        steps = encoder.begin_compute_pass()
        steps.set_pipeline(launch.pipeline)
        steps.set_bind_group(0, launch.bindings)
        for _ in range(count):
            steps.dispatch_workgroups(*launch.dispatch.grid)
        steps.end()
        return encoder.finish()

    def run(self, *commands: Any) -> float:
        """Seconds by the wall clock, since Metal's timestamps are unreliable."""
        start = time.perf_counter()
        self.handle.queue.submit(commands)
        self.handle.queue.on_submitted_work_done_sync()
        return time.perf_counter() - start

    def compute(self, launch: Launch, result: Buffer, into: Array) -> Sampler:
        """Run it once, and fetch its result. The sampler runs it again."""
        self.run(self.encode(launch))
        self.reader(result, into)()
        return in_batches(lambda count: self.run(self.encode(launch, count)))


def in_batches(sample: Sampler) -> Sampler:
    """Submitting and waiting take a fraction of a millisecond, which a long batch makes small."""
    least = 1

    def batched(repeats: int) -> float:
        nonlocal least
        while (
            took := sample(count := max(least, min(repeats, _MOST_IN_A_BATCH)))
        ) < _BATCH_SECONDS / 2:
            if count >= _MOST_IN_A_BATCH:
                break
            least = min(_MOST_IN_A_BATCH, math.ceil(count * _BATCH_SECONDS / took))
        return took * repeats / count

    return batched


@cache
def open_device(member: str) -> Device:
    found = adapters.found()
    return Device(*found[names.index_of(member, [adapter for adapter, _ in found])])
