"""Routines that copy blocks of A and B into the form that tiles read, and round C to f16."""

from benchfleet.kernels.matmul.layout import Layout
from benchfleet.kernels.vector.control import Int, Var, loop, steps
from benchfleet.kernels.vector.convert import to_half, widen
from benchfleet.kernels.vector.dtypes import F16, F32
from benchfleet.kernels.vector.memory import LINE, Pointer
from benchfleet.kernels.vector.routine import Routine
from benchfleet.kernels.vector.trace import lanes_of
from benchfleet.kernels.vector.vec import Vec, join

_BIAS = -128  # As an unsigned byte, 128.
_ROWS_AHEAD = 4  # How far the prefetch of B runs ahead of the packing.


def _interleave(rows: list[Vec], run: int) -> Vec:
    """Interleave the rows, taking `run` elements of each in turn."""
    count = rows[0].lanes
    run = min(run, count)
    starts = (row * count + i for i in range(0, count, run) for row in range(len(rows)))
    return join(rows).shuffle(start + offset for start in starts for offset in range(run))


def _padded(layout: Layout, depth: Int) -> Int:
    return (depth + (layout.k_unroll - 1)).round_down(layout.k_unroll)


def pack_a_routine(layout: Layout) -> Routine:
    """Return a routine that converts rows of A, padded with zeros, `stride` elements apart."""
    product = layout.product

    def body(rows: Int, depth: Int, source: Int, lda: Int, packed: Int, stride: Int) -> None:
        a, out = Pointer.at(source, layout.dtype), Pointer.at(packed, product.operand)
        lanes = lanes_of(product.operand)

        def copy(i: Int, k: Int, count: Int | None) -> None:
            # Past the last row, that row is used again: no tile stores what comes of it.
            starts = [a + (i + row).at_most(rows - 1) * lda + k for row in range(product.rows)]
            loaded = [widen(start.load(lanes, count), product.operand) for start in starts]
            packed = _interleave(loaded, product.depth)
            (out + i * stride + k * product.rows).store(
                packed ^ _BIAS if product.biased else packed
            )

        whole = depth.round_down(lanes)
        for i in loop(0, rows, product.rows):
            for k in loop(0, whole, lanes):
                copy(i, k, None)
            for k in loop(whole, _padded(layout, depth), lanes):
                copy(i, k, depth - k)

    return Routine(f"pack_a_{layout}", body)


def pack_b_routine(layout: Layout) -> Routine:
    """Return a routine that cuts B into panels, `stride` elements apart, padded with zeros."""
    product, nr = layout.product, layout.tile_columns

    def body(depth: Int, columns: Int, source: Int, ldb: Int, packed: Int, stride: Int) -> None:
        b, out = Pointer.at(source, layout.dtype), Pointer.at(packed, product.operand)
        lanes = min(nr, max(layout.columns, lanes_of(product.operand)))
        padded = _padded(layout, depth)

        def copy(k: Int, panel: Int, offset: Int | int, ragged: bool) -> None:
            j, rows = panel * nr + offset, []
            for row in range(product.depth):
                # Past the last row, the count is not positive.
                count = (columns - j).at_most((depth - k - row) * lanes) if ragged else None
                rows.append(widen((b + (k + row) * ldb + j).load(lanes, count), product.operand))
            place = out + panel * stride + k * nr + Int.of(offset) * product.depth
            place.store(_interleave(rows, 1))

        whole_panels, panels = columns // nr, (columns + (nr - 1)) // nr
        whole_depth = depth.round_down(product.depth)
        for k in loop(0, whole_depth, product.depth):
            for panel in loop(0, whole_panels):
                for row in range(product.depth):
                    ahead = b + (k + row + _ROWS_AHEAD) * ldb + panel * nr
                    for offset in range(0, nr, LINE // layout.dtype.size):
                        (ahead + offset).prefetch(2)
                for offset in range(0, nr, lanes):
                    copy(k, panel, offset, ragged=False)
        for panel in loop(0, panels):
            first_missing = whole_depth * (whole_panels - panel).at_most(1)
            for k in loop(first_missing, padded, product.depth):
                for column in loop(0, nr, lanes):
                    copy(k, panel, column, ragged=True)
            if product.biased:
                _append_corrections(layout, out + panel * stride, padded)

    return Routine(f"pack_b_{layout}", body)


def _append_corrections(layout: Layout, panel: Pointer, depth: Int) -> None:
    product = layout.product
    bias = Vec.full(_BIAS, product.operand, product.lanes)
    totals = [Var(Vec.full(0, product.total)) for _ in range(layout.width)]
    for k in loop(0, depth, product.depth):
        for i, total in enumerate(totals):
            right = (panel + k * layout.tile_columns + i * product.lanes).load(product.lanes)
            total.value = product.add(total.value, bias, right)
    for i, total in enumerate(totals):
        place = panel + depth * layout.tile_columns + i * product.lanes
        place.view(product.total).store(0 - total.value)


def narrow_routine() -> Routine:
    """Return a routine that rounds a contiguous f32 block into C."""

    def body(rows: Int, columns: Int, source: Int, result: Int, ldc: Int) -> None:
        lanes = lanes_of(F32)
        for i in loop(0, rows):
            wide, c = Pointer.at(source, F32) + i * columns, Pointer.at(result, F16) + i * ldc
            for j, count in steps(columns, lanes):
                (c + j).store(to_half((wide + j).load(lanes, count)), count)

    return Routine("narrow_f16", body)
