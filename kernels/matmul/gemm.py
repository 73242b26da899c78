"""One thread's gemm: cuts the matrices into blocks that fit its caches, and packs them.

As in BLIS, a block is `mc` by `nc` by `kc`, and a tile is `nr` columns wide.
"""

from functools import cache

from benchfleet.kernels.buffers import Array, address, allocate
from benchfleet.kernels.harness import Arguments, Kernel
from benchfleet.kernels.matmul.layout import Layout
from benchfleet.kernels.matmul.packing import narrow_routine, pack_a_routine, pack_b_routine
from benchfleet.kernels.matmul.tiles import block_routine
from benchfleet.kernels.vector.dtypes import F16, F32
from benchfleet.kernels.vector.memory import LINE

Plan = tuple[Arguments, list[Array]]  # The arguments, and the scratch arrays they point into.

_L2_SHARE = 0.5  # The fraction of L2 that a block of B may take.
_SMALL_B = 32 << 10  # Bytes; up to here B stays in L1 as it is, and packing would not pay.


@cache
def gemm_kernel(layout: Layout) -> Kernel:
    block, narrow = block_routine(layout), narrow_routine()
    pack_a, pack_b = pack_a_routine(layout), pack_b_routine(layout)
    size, total_size = layout.dtype.size, layout.product.total.size
    unroll, nr, is_f16 = layout.k_unroll, layout.tile_columns, layout.dtype == F16

    def gemm(
        repeats: int,
        shape: tuple[int, int, int],
        blocks: tuple[int, int, int],
        matrices: tuple[int, int, int, int],
        scratch: tuple[int, int, int, int, int],
    ) -> None:
        (m, n, k), (mc, nc, kc), (a, b, c, width) = shape, blocks, matrices
        packed_a, a_stride, packed_b, panel_stride, wide_c = scratch
        totals, ldc = (wide_c, n) if is_f16 else (c, width)
        for _ in range(repeats):
            for j in range(0, n, nc):
                columns = min(nc, n - j)
                for p in range(0, k, kc):
                    depth = min(kc, k - p)
                    padded = (depth + unroll - 1) // unroll * unroll
                    right, ldb, stride = b + (p * width + j) * size, width, nr
                    if packed_b:
                        pack_b(depth, columns, right, width, packed_b, panel_stride)
                        right, ldb, stride = packed_b, nr, panel_stride
                    for i in range(0, m, mc):
                        rows, left, lda = min(mc, m - i), a + (i * k + p) * size, k
                        if packed_a:
                            pack_a(rows, depth, left, k, packed_a, a_stride)
                            left, lda = packed_a, a_stride
                        out = totals + (i * ldc + j) * total_size
                        block(rows, columns, padded, left, lda, right, ldb, stride, out, ldc, p)
            if is_f16:
                narrow(m, n, wide_c, c, width)

    return Kernel(f"gemm_{layout}", gemm)


def plan_call(layout: Layout, a: Array, b: Array, c: Array, l2_bytes: int) -> Plan:
    """Choose the blocks and allocate scratch. B and C may be the same columns of wider matrices."""
    (m, k), n = a.shape, b.shape[1]
    operand, nr = layout.product.operand, layout.tile_columns
    kc = _even_blocks(k, layout.depth_bytes // operand.size, layout.k_unroll)
    nc = _even_blocks(n, int(l2_bytes * _L2_SHARE) // (kc * operand.size), nr)
    no_k_tail = k % layout.k_unroll == 0
    pack_a = not (layout.reads_a_unpacked(m, n) and no_k_tail)
    few_uses = m <= layout.tile_rows or b.nbytes <= _SMALL_B
    pack_b = not (layout.reads_b_unpacked and no_k_tail and n % layout.columns == 0 and few_uses)
    mc = layout.strips * layout.tile_rows if pack_a else max(m, 1)
    # A line's padding keeps rows and panels out of each other's cache sets.
    a_stride = _round_up(kc, LINE) + LINE // operand.size
    panel_stride = (kc + layout.product.depth) * nr + LINE // operand.size
    packed_a, packed_b, wide_c = scratch = allocate(
        (operand, mc * a_stride if pack_a else 0),
        (operand, nc // nr * panel_stride if pack_b else 0),
        (F32, m * n if layout.dtype == F16 else 0),
    )
    matrices = address(a), address(b), address(c), c.strides[0] // c.itemsize
    for_a = address(packed_a) if pack_a else 0, a_stride  # Address 0 turns packing off.
    for_b = address(packed_b) if pack_b else 0, panel_stride
    return ((m, n, k), (mc, nc, kc), matrices, (*for_a, *for_b, address(wide_c))), scratch


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _even_blocks(count: int, limit: int, multiple: int) -> int:
    """Return the block size that cuts `count` into the fewest equal blocks of about `limit`."""
    count = max(count, 1)  # A thread may have nothing to do.
    blocks = -(-count // max(limit, multiple))
    return _round_up(-(-count // blocks), multiple)
