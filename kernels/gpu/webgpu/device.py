"""One logical device: its buffers and shaders, and the timing of them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import wgpu

from benchfleet.kernels.buffers import Array
from benchfleet.kernels.case import format_bytes
from benchfleet.kernels.gpu import names
from benchfleet.kernels.gpu.backend import in_batches
from benchfleet.kernels.gpu.webgpu.geometry import Dispatch, Limits
from benchfleet.kernels.harness import Sampler
from benchfleet.kernels.vector.target import Unsupported

Buffer = Any

_SHADERS = Path(__file__).with_name("shaders")
_STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_PADDING = 16  # Bytes: the most that one invocation reads at once.
# The software adapter silently ends a shader's loops after this many iterations in all.
_LOOP_LIMIT = 65_535
_SUBMITTING_SECONDS = 0.005  # The most that the host is taken to add to a batch.


@dataclass(frozen=True)
class Launch:
    pipeline: Any
    bindings: Any
    dispatch: Dispatch


class Device:
    def __init__(self, adapter: names.Adapter, handle: Any) -> None:
        self.adapter, limits = adapter, adapter.limits
        # Metal's timestamps are unreliable.
        features = {"timestamp-query"} & handle.features if adapter.backend == "Vulkan" else set()
        self.handle = handle.request_device_sync(required_features=features, required_limits=limits)
        self.has_timestamps = bool(features)
        self.limits = Limits(groups=limits["max-compute-workgroups-per-dimension"])
        allowed = min(limits["max-buffer-size"], limits["max-storage-buffer-binding-size"])
        self._largest = min(allowed, 1 << 32)  # Shaders index with 32 bits.

    def require_iterations(self, count: int) -> None:
        if self.adapter.kind == names.SOFTWARE and count >= _LOOP_LIMIT:
            raise Unsupported(f"the software adapter ends loops after {_LOOP_LIMIT} iterations")

    def require_buffer(self, size: int) -> None:
        if size > self._largest:
            allowed = f"{self.adapter.name} allows {format_bytes(self._largest)}"
            raise Unsupported(f"it needs a buffer of {format_bytes(size)}; {allowed}")

    def allocate(self, size: int, usage: int = _STORAGE) -> Buffer:
        self.require_buffer(size)
        try:
            return self.handle.create_buffer(size=size + -size % _PADDING, usage=usage)
        except wgpu.GPUOutOfMemoryError:
            wanted = f"it needs a buffer of {format_bytes(size)}"
            raise Unsupported(f"{wanted}, and {self.adapter.name} is out of memory") from None

    def upload(self, array: Array) -> Buffer:
        self.write(buffer := self.allocate(array.nbytes), array)
        return buffer

    def write(self, buffer: Buffer, array: Array) -> None:
        """Queue a copy of `array` into `buffer`, which takes effect with the next submission."""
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
        """Compile a shader with `text` for its $names, so that the driver can fold the sizes."""
        source = "".join((_SHADERS / f"{name}.wgsl").read_text() for name in ("dispatch", shader))
        code = Template(source).substitute(vars(dispatch), row_groups=dispatch.row_groups, **text)
        stage = {"module": self.handle.create_shader_module(code=code), "entry_point": "main"}
        pipeline = self.handle.create_compute_pipeline(layout="auto", compute=stage)
        entries = [{"binding": i, "resource": {"buffer": data}} for i, data in enumerate(buffers)]
        layout = pipeline.get_bind_group_layout(0)
        bindings = self.handle.create_bind_group(layout=layout, entries=entries)
        return Launch(pipeline, bindings, dispatch)

    def encode(self, launch: Launch, count: int = 1, timestamps: Any = None) -> Any:
        encoder = self.handle.create_command_encoder()
        steps = encoder.begin_compute_pass(timestamp_writes=timestamps)
        steps.set_pipeline(launch.pipeline)
        steps.set_bind_group(0, launch.bindings)
        for _ in range(count):
            steps.dispatch_workgroups(*launch.dispatch.grid)
        steps.end()
        return encoder.finish()

    def run(self, *commands: Any) -> float:
        """Run commands, and return the seconds that they took on the host's clock."""
        start = time.perf_counter()
        self.handle.queue.submit(commands)
        self.handle.queue.on_submitted_work_done_sync()
        return time.perf_counter() - start

    def compute(self, launch: Launch, result: Buffer, into: Array) -> Sampler:
        """Run a launch once, fetch its result, and return a sampler that runs it again."""
        self.run(self.encode(launch))
        self.reader(result, into)()
        if self.has_timestamps:
            return in_batches(self._by_timestamps(launch))
        return in_batches(lambda count: self.run(self.encode(launch, count)))

    def _by_timestamps(self, launch: Launch) -> Sampler:
        queries = self.handle.create_query_set(type="timestamp", count=2)
        ends = {"beginning_of_pass_write_index": 0, "end_of_pass_write_index": 1}
        nanoseconds = np.zeros(2, np.int64)
        resolved = self.allocate(nanoseconds.nbytes, _STORAGE | wgpu.BufferUsage.QUERY_RESOLVE)
        fetch = self.reader(resolved, nanoseconds)

        def sample(count: int) -> float:
            on_host = self.run(self.encode(launch, count, {"query_set": queries, **ends}))
            encoder = self.handle.create_command_encoder()
            encoder.resolve_query_set(queries, 0, 2, resolved, 0)
            self.handle.queue.submit([encoder.finish()])
            fetch()
            return believable(float(nanoseconds[1] - nanoseconds[0]) * 1e-9, on_host)

        return sample


def believable(on_device: float, on_host: float) -> float:
    """Return the device's seconds; or the host's, if they show that a driver's clock is wrong."""
    return (
        on_device if max(0, on_host / 2 - _SUBMITTING_SECONDS) < on_device <= on_host else on_host
    )
