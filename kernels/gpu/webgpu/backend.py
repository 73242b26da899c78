"""Each kind of work as a shader, with its buffers and its dispatch."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from benchfleet.kernels.buffers import Array
from benchfleet.kernels.case import Case
from benchfleet.kernels.gpu.names import SOFTWARE
from benchfleet.kernels.gpu.timing import fastest_index
from benchfleet.kernels.gpu.webgpu import geometry
from benchfleet.kernels.gpu.webgpu.device import Device, Shader
from benchfleet.kernels.gpu.webgpu.timestamps import sampler
from benchfleet.kernels.harness import Sampler, wall_clock
from benchfleet.kernels.matmul.operands import Operands
from benchfleet.kernels.quantize.cases import BYTES
from benchfleet.kernels.unary.cases import SLOPE

FORMULAS = {
    "abs": "abs(x)",
    "neg": "-x",
    "sqr": "x * x",
    "sqrt": "sqrt(x)",
    "rsqrt": "inverseSqrt(x)",
    "floor": "floor(x)",
    "ceil": "ceil(x)",
    "trunc": "trunc(x)",
    "round": "round(x)",
    "hswish": "x * saturate(x * (1.0 / 6.0) + 0.5)",
    "sigmoid": "1.0 / (1.0 + exp(min(-x, 80.0 * one)))",
    "tanh": "tanh(clamp(x, -10.0 * one, 10.0 * one))",  # Metal's overflows further out.
    "elu": "select(x, exp(min(x, zero)) - 1.0, x < zero)",
    "clamp": "clamp(x, -one, one)",
    "lrelu": f"select(x, x * {SLOPE}, x < zero)",
    "gelu": f"max(x, zero) - abs(x) * tail(abs(x) * {0.5**0.5})",
    "log": "log(x)",
    "relu": "max(x, zero)",
    "quantize": f"clamp((x - ({BYTES.min})) * {1 / BYTES.step}, zero, 255.0 * one)",
    "dequantize": f"x * {BYTES.step} + ({BYTES.min})",
    "copy": "x",
}
# By the bytes of an input and of an output: the elements in a packet, its type in and out, and the
# step from one to the other.
_PACKETS = {
    (4, 4): (4, "vec4f", "vec4f", "f(packet)"),
    (2, 2): (8, "vec4u", "vec4u", "vec4u(on_halves(packet.xy), on_halves(packet.zw))"),
    (4, 1): (4, "vec4f", "u32", "to_bytes(f(packet))"),
    (1, 4): (4, "u32", "vec4f", "f(from_bytes(packet))"),
}
_FLOATS = {1: "f32", 4: "vec4f"}
_MAPPED_EACH = (1, 2, 4)  # Each variant's packets for one invocation.
_REDUCING = ((256, 8), (128, 8), (64, 4))  # Each variant's most invocations, and most columns.
_OPERATORS = {"add": "+", "mul": "*"}
_TILE, _DEPTH, _INVOCATIONS = 128, 8, 256  # As in shaders/gemm.wgsl.


class WebGpu:
    def __init__(self, device: Device) -> None:
        self.device = device

    def require_buffer(self, size: int) -> None:
        self.device.require_buffer(size)

    def launch(self) -> Sampler:
        device = self.device
        shader = Shader("empty", geometry.elementwise([1], device.limits))
        empty = device.launch(shader, [[device.allocate(4)]])
        return wall_clock(lambda: device.run(device.encode(empty)))

    def transfer(self, sent: Array, received: Array, *, upload: bool) -> Sampler:
        buffer = self.device.allocate(sent.nbytes)
        fetch = self.device.reader(buffer, received)

        def send() -> None:
            self.device.write(buffer, sent)
            self.device.run()

        send()
        fetch()
        return wall_clock(send if upload else fetch)

    def map(self, op: str, inputs: Array, outputs: Array, *, rotate: bool = True) -> Sampler:
        size, source, result, step = _PACKETS[inputs.itemsize, outputs.itemsize]
        packets, limits = -(-inputs.size // size), self.device.limits
        text = {"source": source, "result": result, "step": step, "formula": FORMULAS[op]}

        def variant(each: int) -> Shader:
            dispatch = geometry.elementwise([-(-packets // each)], limits)
            return Shader("map", dispatch, {**text, "packets": packets, "each": each})

        return self._fastest(list(map(variant, _MAPPED_EACH)), inputs, outputs, rotate=rotate)

    def broadcast(self, op: str, a: Array, b: Array, c: Array) -> Sampler:
        lanes = 4 if a.shape[-1] == b.shape[-1] and c.shape[-1] % 4 == 0 else 1
        *rows, columns = c.shape

        def index(array: Array) -> str:
            shape = (*array.shape[:-1], array.shape[-1] // lanes)
            *strides, last = geometry.broadcast_strides(shape, geometry.natural_strides(shape))
            terms = (
                f"place.row / {below}u % {size}u * {stride}u"
                for below, size, stride in zip(
                    geometry.natural_strides(rows), rows, strides, strict=True
                )
            )
            return " + ".join([*terms, f"place.column * {last}u"])

        text = {"operator": _OPERATORS[op], "in_a": index(a), "in_b": index(b)}
        dispatch = geometry.elementwise((*rows, columns // lanes), self.device.limits)
        shader = Shader("broadcast", dispatch, {**text, "packet": _FLOATS[lanes]})
        return self._fastest([shader], a, b, c)

    def reduce(self, op: str, x: Array, y: Array, axis: int) -> Sampler:
        outer, length, inner = geometry.fold_around(x.shape, axis)
        # Four neighbours in memory make a packet: four columns, or else four steps of the axis.
        across, along = inner % 4 == 0, inner == 1 and length % 4 == 0
        length, inner = length // 4 if along else length, inner // 4 if across else inner
        softmax, packet = op == "softmax", _FLOATS[4 if across or along else 1]
        text = {
            "length": length,
            "softmax": str(softmax).lower(),
            "packet": packet,
            "result": _FLOATS[1] if along and not softmax else packet,
            "swizzle": ".x" if along and not softmax else "",
            "total": "dot(sum, vec4f(1))" if along else "sum",
            "highest": "max(max(top.x, top.y), max(top.z, top.w))" if along else "top",
        }
        dispatches = dict.fromkeys(
            geometry.reduction((outer, length, inner), 1, self.device.limits, *workgroup)
            for workgroup in _REDUCING
        )
        passes = 3 if softmax else 1  # Each reads the axis, and combines lanes in 10 iterations.
        fewest_lanes = min(dispatch.lanes for dispatch in dispatches)
        self.device.require_iterations(passes * (length // fewest_lanes + 10))
        return self._fastest([Shader("reduce", dispatch, text) for dispatch in dispatches], x, y)

    def product(self, case: Case) -> Sampler:
        operands = Operands.of(case)
        sample = self._fastest([self._gemm(operands)], operands.a, operands.b, operands.c)
        operands.check()
        return sample

    def page_locked(self, *arrays: Array) -> AbstractContextManager[None]:
        return nullcontext()  # WebGPU copies through buffers of its own.

    def product_with_transfers(self, operands: Operands) -> Sampler:
        device = self.device
        a, b, c = (device.allocate(array.nbytes) for array in (operands.a, operands.b, operands.c))
        launch = device.launch(self._gemm(operands), [(a, b, c)])
        fetch = device.reader(c, operands.c)

        def multiply() -> None:
            device.write(a, operands.a)
            device.write(b, operands.b)
            device.handle.queue.submit([device.encode(launch)])
            fetch()

        return wall_clock(multiply)

    def _gemm(self, operands: Operands) -> Shader:
        device, (m, k), n = self.device, operands.a.shape, operands.b.shape[1]
        device.require_iterations(k // _DEPTH + 1)
        tiles = (-(-m // _TILE), -(-n // _TILE) * _INVOCATIONS)
        dispatch = geometry.elementwise(tiles, geometry.Limits(_INVOCATIONS, device.limits.groups))
        return Shader("gemm", dispatch, {"m": m, "k": k, "n": n})

    def _fastest(self, variants: Sequence[Shader], *arrays: Array, rotate: bool = True) -> Sampler:
        """Return the sampler of the fastest variant. Its output goes into the last array."""
        device = self.device
        buffers = [*map(device.upload, arrays[:-1]), device.allocate(arrays[-1].nbytes)]
        copies = device.copies(buffers) if rotate else [buffers]
        tried = variants[:1] if device.adapter.kind == SOFTWARE else variants
        launches = [device.launch(shader, copies) for shader in tried]
        samplers = [sampler(device, launch) for launch in launches]
        best = fastest_index(samplers)
        device.clear(buffers[-1])  # Or the other variants' output would pass for this one's.
        device.run(device.encode(launches[best]))
        device.reader(buffers[-1], arrays[-1])()
        return samplers[best]
