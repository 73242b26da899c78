"""Each kind of work as a shader, with its buffers and its dispatch."""

from benchfleet.kernels.buffers import Array
from benchfleet.kernels.case import Case
from benchfleet.kernels.gpu.backend import in_batches
from benchfleet.kernels.gpu.webgpu import geometry
from benchfleet.kernels.gpu.webgpu.device import Buffer, Device, Launch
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
_OPERATORS = {"add": "+", "mul": "*"}
_TILE, _DEPTH, _INVOCATIONS = 128, 8, 256  # As in shaders/gemm.wgsl.


class WebGpu:
    def __init__(self, device: Device) -> None:
        self.device = device

    def require_buffer(self, size: int) -> None:
        self.device.require_buffer(size)

    def launch(self) -> Sampler:
        device = self.device
        empty = device.launch("empty", geometry.elementwise([1], device.limits), device.allocate(4))
        return in_batches(wall_clock(lambda: device.run(device.encode(empty))))

    def transfer(self, sent: Array, received: Array, *, upload: bool) -> Sampler:
        buffer = self.device.allocate(sent.nbytes)
        fetch = self.device.reader(buffer, received)

        def send() -> None:
            self.device.write(buffer, sent)
            self.device.run()

        send()
        fetch()
        return in_batches(wall_clock(send if upload else fetch))

    def map(self, op: str, inputs: Array, outputs: Array) -> Sampler:
        device = self.device
        count, source, result, step = _PACKETS[inputs.itemsize, outputs.itemsize]
        dispatch = geometry.elementwise([-(-inputs.size // count)], device.limits)
        x, y = device.upload(inputs), device.allocate(outputs.nbytes)
        text = {"source": source, "result": result, "step": step, "formula": FORMULAS[op]}
        return device.compute(device.launch("map", dispatch, x, y, **text), y, outputs)

    def broadcast(self, op: str, a: Array, b: Array, c: Array) -> Sampler:
        def index(shape: geometry.Shape) -> str:
            *strides, last = geometry.broadcast_strides(shape, geometry.natural_strides(shape))
            sizes: geometry.Shape = c.shape[:-1]
            rows = geometry.natural_strides(sizes)
            terms = (
                f"place.row / {below}u % {size}u * {stride}u"
                for below, size, stride in zip(rows, sizes, strides, strict=True)
            )
            return " + ".join([*terms, f"place.column * {last}u"])

        device = self.device
        buffers = device.upload(a), device.upload(b), device.allocate(c.nbytes)
        text = {"operator": _OPERATORS[op], "in_a": index(a.shape), "in_b": index(b.shape)}
        dispatch = geometry.elementwise(c.shape, device.limits)
        launch = device.launch("broadcast", dispatch, *buffers, **text)
        return device.compute(launch, buffers[-1], c)

    def reduce(self, op: str, x: Array, y: Array, axis: int) -> Sampler:
        device = self.device
        dispatch, softmax = geometry.reduction(x.shape, axis, device.limits), op == "softmax"
        passes = 3 if softmax else 1  # Each reads the axis, and combines lanes in 10 iterations.
        device.require_iterations(passes * (x.shape[axis] // dispatch.lanes + 10))
        buffers = device.upload(x), device.allocate(y.nbytes)
        text = {"length": x.shape[axis], "softmax": str(softmax).lower()}
        return device.compute(device.launch("reduce", dispatch, *buffers, **text), buffers[-1], y)

    def product(self, case: Case) -> Sampler:
        launch, (_, _, c) = self._gemm(operands := Operands.of(case))
        sample = self.device.compute(launch, c, operands.c)
        operands.check()
        return sample

    def product_with_transfers(self, operands: Operands) -> Sampler:
        device, (launch, (a, b, c)) = self.device, self._gemm(operands)
        fetch = device.reader(c, operands.c)

        def multiply() -> None:
            device.write(a, operands.a)
            device.write(b, operands.b)
            device.handle.queue.submit([device.encode(launch)])
            fetch()

        return wall_clock(multiply)

    def _gemm(self, operands: Operands) -> tuple[Launch, list[Buffer]]:
        device, (m, k), n = self.device, operands.a.shape, operands.b.shape[1]
        device.require_iterations(k // _DEPTH + 1)
        tiles = (-(-m // _TILE), -(-n // _TILE) * _INVOCATIONS)
        dispatch = geometry.elementwise(tiles, geometry.Limits(_INVOCATIONS, device.limits.groups))
        buffers = [device.upload(matrix) for matrix in (operands.a, operands.b, operands.c)]
        return device.launch("gemm", dispatch, *buffers, m=m, k=k, n=n), buffers
