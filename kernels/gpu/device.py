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
_STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_PADDING = 16  # Bytes: the most that one invocation reads at once.
_SOFTWARE_ROUNDS = 65_535  # After so many, in all of a shader's loops, it silently ends them.
_BATCH_SECONDS, _MAX_BATCH = 0.01, 2000  # A batch grows until it reaches either.


@dataclass(frozen=True)
class Launch:
    pipeline: Any
    bindings: Any
    dispatch: Dispatch


class Device:
    def __init__(self, adapter: names.Adapter, handle: Any) -> None:
        self.adapter, limits = adapter, adapter.limits
        self.handle = handle.request_device_sync(required_limits=limits)
        self.limits = Limits(groups=limits["max-compute-workgroups-per-dimension"])
        allowed = min(limits["max-buffer-size"], limits["max-storage-buffer-binding-size"])
        self._largest = min(allowed, 1 << 32)  # Shaders index with 32 bits.

    def require_rounds(self, count: int) -> None:
        if self.adapter.kind == names.SOFTWARE and count >= _SOFTWARE_ROUNDS:
            raise Unsupported(f"the software adapter ends loops after {_SOFTWARE_ROUNDS} rounds")

    def allocate(self, size: int, usage: int = _STORAGE) -> Buffer:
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
        padded = np.pad(data, (0, -data.size % 4)) if data.size % 4 else data  # To whole words.
        self.handle.queue.write_buffer(buffer, 0, padded)

    def reader(self, buffer: Buffer, into: Array) -> Callable[[], None]:
        staging = self.allocate(buffer.size, wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST)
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
        bindings = self.handle.create_bind_group(layout=layout, entries=entries)
        return Launch(pipeline, bindings, dispatch)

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
    min_count = 1

    def batched(repeats: int) -> float:
        nonlocal min_count
        while True:
            count = max(min_count, min(repeats, _MAX_BATCH))
            seconds = sample(count)
            if seconds >= _BATCH_SECONDS / 2 or count >= _MAX_BATCH:
                return seconds * repeats / count
            min_count = min(_MAX_BATCH, math.ceil(count * _BATCH_SECONDS / seconds))

    return batched


@cache
def open_device(member: str) -> Device:
    found = adapters.found()
    return Device(*found[names.index_of(member, [adapter for adapter, _ in found])])
