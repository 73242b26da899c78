"""The kernels that give one output for each input: maps, and broadcast arithmetic."""

import triton
import triton.language as tl

from benchfleet.kernels.gpu.native.card import Card, Tensor
from benchfleet.kernels.gpu.native.launch import Launch, await_previous
from benchfleet.kernels.quantize.cases import BYTES
from benchfleet.kernels.unary.cases import SLOPE

_SLOPE, _MIN, _STEP = tl.constexpr(SLOPE), tl.constexpr(BYTES.min), tl.constexpr(BYTES.step)
_WHOLE = tl.constexpr(2.0**23)  # From here up, every f32 is a whole number.
_BLOCKS = ((1024, 4), (4096, 8), (2048, 4))  # Each variant's elements in a program, and warps.


@triton.jit
def _formula(x: tl.tensor, op: tl.constexpr) -> tl.tensor:
    if op == "abs":
        x = tl.abs(x)
    elif op == "neg":
        x = -x
    elif op == "sqr":
        x = x * x
    elif op == "sqrt":
        x = tl.sqrt(x)
    elif op == "rsqrt":
        x = tl.rsqrt(x)
    elif op == "floor":
        x = tl.floor(x)
    elif op == "ceil":
        x = tl.ceil(x)
    elif op == "trunc":
        x = tl.where(x < 0, tl.ceil(x), tl.floor(x))
    elif op == "round":
        rounded = tl.abs(x) + _WHOLE - _WHOLE
        x = tl.where(tl.abs(x) < _WHOLE, tl.where(x < 0, -rounded, rounded), x)
    elif op == "hswish":
        x = x * tl.clamp(x * (1 / 6) + 0.5, 0.0, 1.0)
    elif op == "sigmoid":
        x = 1 / (1 + tl.exp(-x))
    elif op == "tanh":
        x = 1 - 2 / (1 + tl.exp(2 * x))
    elif op == "elu":
        x = tl.where(x < 0, tl.exp(x) - 1, x)
    elif op == "clamp":
        x = tl.clamp(x, -1.0, 1.0)
    elif op == "lrelu":
        x = tl.where(x < 0, x * _SLOPE, x)
    elif op == "gelu":
        x = 0.5 * x * (1 + tl.erf(x * 0.5**0.5))
    elif op == "log":
        x = tl.log(x)
    elif op == "relu":
        x = tl.maximum(x, 0.0)
    elif op == "quantize":
        x = tl.clamp((x - _MIN) * (1 / _STEP), 0.0, 255.0)
    elif op == "dequantize":
        x = x * _STEP + _MIN
    else:
        tl.static_assert(op == "copy")
    return x


@triton.jit
def _map(
    x: tl.tensor,
    y: tl.tensor,
    count: tl.constexpr,
    op: tl.constexpr,
    block: tl.constexpr,
    early: tl.constexpr,
) -> None:
    await_previous(early)
    at = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    values = _formula(tl.load(x + at, at < count).to(tl.float32), op)
    tl.store(y + at, values.to(y.dtype.element_ty), at < count)


def map_variants(card: Card, op: str, x: Tensor, y: Tensor) -> list[Launch]:
    count = x.numel()
    return [
        Launch(
            card, _map, triton.cdiv(count, block), (x, y, count, op, block), {"num_warps": warps}
        )
        for block, warps in _BLOCKS
    ]


@triton.jit
def _broadcast(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    outer_size: tl.constexpr,
    inner: tl.constexpr,
    op: tl.constexpr,
    block: tl.constexpr,
    early: tl.constexpr,
) -> None:
    await_previous(early)
    program, blocks = tl.program_id(0), tl.cdiv(outer_size, block)
    outer, within = (program // blocks).to(tl.int64), program % blocks * block + tl.arange(0, block)
    at, inside = outer * outer_size + within, within < outer_size
    x, other = tl.load(a + at, inside), tl.load(b + outer * inner + within % inner, inside)
    tl.store(c + at, x + other if op == "add" else x * other, inside)


def broadcast_variants(card: Card, op: str, a: Tensor, b: Tensor, c: Tensor) -> list[Launch]:
    """`a` and `c` are outer x axis x inner, and `b` is outer x 1 x inner."""
    outer, length, inner = a.shape
    return [
        Launch(
            card,
            _broadcast,
            outer * triton.cdiv(length * inner, block),
            (a, b, c, length * inner, inner, op, block),
            {"num_warps": warps},
        )
        for block, warps in _BLOCKS
    ]


@triton.jit
def _empty(early: tl.constexpr) -> None:
    await_previous(early)


def empty(card: Card) -> Launch:
    return Launch(card, _empty, 1, (), {"num_warps": 1})
