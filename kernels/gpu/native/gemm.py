"""Matrix products on the tensor cores, and in f32 on the ordinary ones. Sums are in 32 bits."""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from benchfleet.kernels.gpu.native.card import Card, Tensor
from benchfleet.kernels.gpu.native.launch import HOPPER, Launch, await_previous

_BAND = tl.constexpr(8)  # Rows of tiles that are taken together, so that they share B in L2.
_ROW_ALIGNMENT = 16  # Bytes. That accelerator takes no other rows.


class Tiling(NamedTuple):
    height: int
    width: int
    depth_bytes: int
    warps: int
    stages: int  # The steps of k whose loads are under way at once.


_IN_F32 = (
    Tiling(128, 128, 64, 8, 3),
    Tiling(64, 128, 128, 4, 3),
    Tiling(128, 64, 64, 4, 3),
    Tiling(64, 64, 128, 4, 3),
)
_BY_POINTERS = (
    Tiling(128, 256, 128, 8, 3),
    Tiling(128, 128, 128, 8, 3),
    Tiling(128, 128, 64, 4, 4),
    Tiling(64, 128, 128, 4, 3),
)
_BY_DESCRIPTORS = (
    Tiling(128, 256, 128, 8, 4),
    Tiling(256, 128, 128, 8, 4),
    Tiling(128, 128, 128, 8, 5),
)
_STORED_BYTES = 32 << 10  # Of a tile at a time, so that shared memory has room for four stages.


@triton.jit
def _corner(
    tile: tl.tensor, m: tl.tensor, n: tl.constexpr, height: tl.constexpr, width: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return a tile's first row and column. Tiles go down each band before they go across."""
    in_band = _BAND * tl.cdiv(n, width)
    first = tile // in_band * _BAND
    rows = tl.minimum(tl.cdiv(m, height) - first, _BAND)
    return (first + tile % in_band % rows) * height, tile % in_band // rows * width


@triton.jit
def _plus_product(sums: tl.tensor, a: tl.tensor, b: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    if dtype == "fp8":  # Hopper sums fp8 in fewer bits, so each step's sum is moved to f32.
        sums = tl.dot(a, b, sums, max_num_imprecise_acc=a.shape[1])
    elif dtype == "s8":
        sums = tl.dot(a, b, sums, out_dtype=tl.int32)
    else:
        sums = tl.dot(a, b, sums, input_precision="tf32" if dtype == "tf32" else "ieee")
    return sums


@triton.jit
def _by_pointers(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.constexpr,
    k: tl.constexpr,
    dtype: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
    depth: tl.constexpr,
    early: tl.constexpr,
) -> None:
    await_previous(early)
    top, left = _corner(tl.program_id(0), m, n, height, width)
    rows = (top + tl.arange(0, height)[:, None]).to(tl.int64)
    columns = left + tl.arange(0, width)[None, :]
    steps = tl.arange(0, depth)
    a += rows * k + steps[None, :]
    if dtype == "f32":  # B is stored by rows, and for the other types by columns.
        b += steps[:, None] * n + columns
    else:
        b += steps[:, None] + columns.to(tl.int64) * k
    sums = tl.zeros((height, width), tl.int32 if dtype == "s8" else tl.float32)
    for done in range(0, k, depth):
        inside = steps < (depth if k % depth == 0 else k - done)
        a_tile = tl.load(a, (rows < m) & inside[None, :], 0.0)
        b_tile = tl.load(b, inside[:, None] & (columns < n), 0.0)
        sums = _plus_product(sums, a_tile, b_tile, dtype)
        a += depth
        b += depth * n if dtype == "f32" else depth
    tl.store(c + rows * n + columns, sums.to(c.dtype.element_ty), (rows < m) & (columns < n))


@triton.jit
def _store(c: tl.tensor, top: tl.tensor, left: tl.tensor, sums: tl.tensor) -> None:
    """Store a tile, halving it until its pieces are as wide as the descriptor's blocks."""
    if sums.shape[1] == c.block_shape[1]:
        c.store([top, left], sums.to(c.dtype))
    else:
        half: tl.constexpr = sums.shape[1] // 2
        first, second = sums.reshape(sums.shape[0], 2, half).permute(0, 2, 1).split()
        _store(c, top, left, first)
        _store(c, top, left + half, second)


@triton.jit
def _by_descriptors(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.constexpr,
    k: tl.constexpr,
    dtype: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
    depth: tl.constexpr,
    early: tl.constexpr,
) -> None:
    """Each multiprocessor goes from tile to tile, and loads the next while it stores the last."""
    await_previous(early)
    tiles = tl.cdiv(m, height) * tl.cdiv(n, width)
    # Counting the stored tiles apart lets the compiler start one tile before it ends the last.
    stored = tl.program_id(0) - tl.num_programs(0)
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
        top, left = _corner(tile, m, n, height, width)
        sums = tl.zeros((height, width), tl.int32 if dtype == "s8" else tl.float32)
        for done in range(0, k, depth):
            sums = _plus_product(sums, a.load([top, done]), tl.trans(b.load([left, done])), dtype)
        stored += tl.num_programs(0)
        top, left = _corner(stored, m, n, height, width)
        _store(c, top, left, sums)


def variants(card: Card, dtype: str, a: Tensor, b: Tensor, c: Tensor) -> list[Launch]:
    (m, k), n = a.shape, b.shape[1]

    def launch(tiling: Tiling, *, by_descriptors: bool) -> Launch:
        height, width, depth = tiling.height, tiling.width, tiling.depth_bytes // a.itemsize
        tiles = triton.cdiv(m, height) * triton.cdiv(n, width)
        sizes = m, n, k, dtype, height, width, depth
        options = {"num_warps": tiling.warps, "num_stages": tiling.stages}
        if not by_descriptors:
            return Launch(card, _by_pointers, tiles, (a, b, c, *sizes), options)
        piece = min(width, _STORED_BYTES // (height * c.itemsize))
        blocks = (a, [height, depth]), (b.T, [width, depth]), (c, [height, piece])
        descriptors = (TensorDescriptor.from_tensor(*block) for block in blocks)
        return Launch(
            card, _by_descriptors, min(tiles, card.processors), (*descriptors, *sizes), options
        )

    if dtype == "f32":
        return [launch(tiling, by_descriptors=False) for tiling in _IN_F32]
    found = [launch(tiling, by_descriptors=False) for tiling in _BY_POINTERS]
    aligned = k * a.itemsize % _ROW_ALIGNMENT == n * c.itemsize % _ROW_ALIGNMENT == 0
    if aligned and card.is_at_least(HOPPER):
        found += [launch(tiling, by_descriptors=True) for tiling in _BY_DESCRIPTORS]
    return found
