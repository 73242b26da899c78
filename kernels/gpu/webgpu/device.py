"""One logical device: its buffers, its compiled shaders and its queue."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import wgpu

from benchfleet.kernels.buffers import Array
from benchfleet.kernels.case import format_bytes
from benchfleet.kernels.gpu import names
from benchfleet.kernels.gpu.timing import copies_needed
from benchfleet.kernels.gpu.webgpu.geometry import Dispatch, Limits
from benchfleet.kernels.gpu.webgpu.waiting import QueueWaiter
from benchfleet.kernels.vector.target import Unsupported

Buffer = Any

_SHADERS = Path(__file__).with_name("shaders")
STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_PADDING = 16  # Bytes: the most that one invocation reads at once.
# The software adapter silently ends a shader's loops after this many iterations in all.
_LOOP_LIMIT = 65_535


@dataclass(frozen=True)
class Shader:
    name: str  # Of its file in shaders/.
    dispatch: Dispatch
    text: Mapping[str, object] = field(default_factory=dict)  # For its $names.

    def code(self) -> str:
        """Return its source with the sizes written in, so that the driver can fold them."""
        files = (_SHADERS / f"{name}.wgsl" for name in ("dispatch", self.name))
        sizes = {**vars(self.dispatch), "row_groups": self.dispatch.row_groups}
        return Template("".join(map(Path.read_text, files))).substitute(sizes, **self.text)


@dataclass(frozen=True)
class Launch:
    pipeline: Any
    bindings: Sequence[Any]  # One for each copy of the buffers. Dispatches take them in turn.
    dispatch: Dispatch


class Device:
    def __init__(self, adapter: names.Adapter, handle: Any) -> None:
        self.adapter, limits = adapter, adapter.limits
        # Metal's timestamps are unreliable.
        features = {"timestamp-query"} & handle.features if adapter.backend == "Vulkan" else set()
        self.handle = handle.request_device_sync(required_features=features, required_limits=limits)
        self.has_timestamps = bool(features)
        # A software adapter needs the core that would spin.
        self._waiter = QueueWaiter(self.handle, spin=adapter.kind != names.SOFTWARE)
        self.limits = Limits(groups=limits["max-compute-workgroups-per-dimension"])
        allowed = min(limits["max-buffer-size"], limits["max-storage-buffer-binding-size"])
        self._largest = min(allowed, 1 << 32)  # Shaders index with 32 bits.
        # Every dispatch may write to this, so each waits for the one before, whatever its data.
        self._baton = self.allocate(_PADDING)

    def require_iterations(self, count: int) -> None:
        if self.adapter.kind == names.SOFTWARE and count >= _LOOP_LIMIT:
            raise Unsupported(f"the software adapter ends loops after {_LOOP_LIMIT} iterations")

    def require_buffer(self, size: int) -> None:
        if size > self._largest:
            allowed = f"{self.adapter.name} allows {format_bytes(self._largest)}"
            raise Unsupported(f"it needs a buffer of {format_bytes(size)}; {allowed}")

    def allocate(self, size: int, usage: int = STORAGE) -> Buffer:
        self.require_buffer(size)
        try:
            return self.handle.create_buffer(size=size + -size % _PADDING, usage=usage)
        except wgpu.GPUOutOfMemoryError:
            wanted = f"it needs a buffer of {format_bytes(size)}"
            raise Unsupported(f"{wanted}, and {self.adapter.name} is out of memory") from None

    def upload(self, array: Array) -> Buffer:
        self.write(buffer := self.allocate(array.nbytes), array)
        return buffer

    def copies(self, buffers: Sequence[Buffer]) -> list[Sequence[Buffer]]:
        """Return the buffers, and then enough copies of them to pass the device's cache."""
        count = copies_needed(self.adapter, sum(buffer.size for buffer in buffers))
        clones = [[self.allocate(buffer.size) for buffer in buffers] for _ in range(count - 1)]
        encoder = self.handle.create_command_encoder()
        for copy in clones:
            for buffer, clone in zip(buffers, copy, strict=True):
                encoder.copy_buffer_to_buffer(buffer, 0, clone, 0, buffer.size)
        self.run(encoder.finish())
        return [buffers, *clones]

    def clear(self, buffer: Buffer) -> None:
        (encoder := self.handle.create_command_encoder()).clear_buffer(buffer)
        self.run(encoder.finish())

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
            self.run(encoder.finish())  # So that mapping has nothing left to wait for.
            staging.map_sync(wgpu.MapMode.READ)
            data[:] = np.frombuffer(staging.read_mapped(copy=False), np.uint8, data.size)
            staging.unmap()

        return read

    def launch(self, shader: Shader, copies: Sequence[Sequence[Buffer]]) -> Launch:
        """Compile a shader, and bind it to each copy of its buffers. It writes only to the last."""
        kinds = [*["read-only-storage"] * (len(copies[0]) - 1), "storage", "storage"]
        layout = self.handle.create_bind_group_layout(
            entries=[
                {"binding": i, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
                for i, kind in enumerate(kinds)
            ]
        )
        pipeline = self.handle.create_compute_pipeline(
            layout=self.handle.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={"module": self.handle.create_shader_module(code=shader.code())},
        )

        def bound(*buffers: Buffer) -> Any:
            entries = [
                {"binding": i, "resource": {"buffer": data}} for i, data in enumerate(buffers)
            ]
            return self.handle.create_bind_group(layout=layout, entries=entries)

        return Launch(pipeline, [bound(*copy, self._baton) for copy in copies], shader.dispatch)

    def encode(self, launch: Launch, count: int = 1, timestamps: Any = None) -> Any:
        encoder = self.handle.create_command_encoder()
        steps = encoder.begin_compute_pass(timestamp_writes=timestamps)
        steps.set_pipeline(launch.pipeline)
        for bindings in islice(cycle(launch.bindings), count):
            steps.set_bind_group(0, bindings)
            steps.dispatch_workgroups(*launch.dispatch.grid)
        steps.end()
        return encoder.finish()

    def run(self, *commands: Any) -> float:
        """Run commands, and return the seconds that they took on the host's clock."""
        start = time.perf_counter()
        self.handle.queue.submit(commands)
        self._waiter.wait()
        return time.perf_counter() - start
