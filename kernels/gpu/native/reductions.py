"""Sums, softmax and RMS norm along the middle axis of outer x axis x inner.

A program has `width` columns of one outer slice, and takes `depth` steps of the axis at a time.
Its first tile stays in registers, so an axis that fits one tile is read only once.
"""

import triton
import triton.language as tl

from benchfleet.kernels.gpu.native.card import Card, Tensor
from benchfleet.kernels.gpu.native.launch import Launch, await_previous
from benchfleet.kernels.tensor.cases import EPSILON

_EPSILON, _LOWEST = tl.constexpr(EPSILON), tl.constexpr(-3e38)
# Each variant's most elements in a tile, most columns, and elements for each thread.
_TILES = ((1 << 14, 32, 32), (1 << 14, 16, 16), (1 << 12, 32, 32))


@triton.jit
def _reduce(
    x: tl.tensor,
    y: tl.tensor,
    weights: tl.tensor,
    op: tl.constexpr,
    length: tl.constexpr,
    inner: tl.constexpr,
    depth: tl.constexpr,
    width: tl.constexpr,
    early: tl.constexpr,
) -> None:
    await_previous(early)
    program, blocks = tl.program_id(0), tl.cdiv(inner, width)
    outer = (program // blocks).to(tl.int64)
    columns = program % blocks * width + tl.arange(0, width)[None, :]
    rows = tl.arange(0, depth)[:, None]
    at = outer * (length * inner) + rows * inner + columns
    inside = columns < inner
    padding: tl.constexpr = _LOWEST if op == "softmax" else 0.0

    first = tl.load(x + at, inside & (rows < length), padding)
    top = tl.max(first, 0, keep_dims=True)
    if op == "softmax":
        for step in range(depth, length, depth):
            tile = tl.load(x + at + step * inner, inside & (rows < length - step), padding)
            top = tl.maximum(top, tl.max(tile, 0, keep_dims=True))
    terms = _term(first, top, op)
    for step in range(depth, length, depth):
        terms += _term(
            tl.load(x + at + step * inner, inside & (rows < length - step), padding), top, op
        )
    total = tl.sum(terms, 0, keep_dims=True)

    if op == "sum":
        tl.store(y + outer * inner + columns, total, inside)
    else:
        scale = 1 / total if op == "softmax" else tl.rsqrt(total / length + _EPSILON)
        result = _scaled(first, top, scale, weights + rows, rows < length, op)
        tl.store(y + at, result, inside & (rows < length))
        for step in range(depth, length, depth):
            tile = tl.load(x + at + step * inner, inside & (rows < length - step), padding)
            result = _scaled(tile, top, scale, weights + step + rows, step + rows < length, op)
            tl.store(y + at + step * inner, result, inside & (rows < length - step))


@triton.jit
def _term(x: tl.tensor, top: tl.tensor, op: tl.constexpr) -> tl.tensor:
    if op == "softmax":
        x = tl.exp(x - top)
    elif op == "rmsnorm":
        x = x * x
    return x


@triton.jit
def _scaled(
    x: tl.tensor,
    top: tl.tensor,
    scale: tl.tensor,
    weights: tl.tensor,
    inside: tl.tensor,
    op: tl.constexpr,
) -> tl.tensor:
    return scale * (tl.exp(x - top) if op == "softmax" else x * tl.load(weights, inside))


def variants(card: Card, op: str, x: Tensor, y: Tensor, weights: Tensor = None) -> list[Launch]:
    """Only RMS norm reads `weights`, which has one for each step of the axis."""
    (outer, length, inner), shapes = x.shape, set()
    for elements, columns, per_thread in _TILES:
        width = min(columns, triton.next_power_of_2(inner))
        depth = min(elements // width, triton.next_power_of_2(length))
        shapes.add((depth, width, min(16, max(1, depth * width // (32 * per_thread)))))
    return [
        Launch(
            card,
            _reduce,
            outer * triton.cdiv(inner, width),
            (x, y, x if weights is None else weights, op, length, inner, depth, width),
            {"num_warps": warps},
        )
        for depth, width, warps in sorted(shapes)
    ]
