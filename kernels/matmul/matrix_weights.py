"""Multiplies packed weights on a matrix unit. Its routine takes what weight_tiles.py's takes."""

from dataclasses import dataclass
from itertools import product as pairs_of

from benchfleet.kernels.matmul.weight_layout import WeightLayout
from benchfleet.kernels.suite import BLOCK
from benchfleet.kernels.vector.arithmetic import fma
from benchfleet.kernels.vector.control import Int, Var, loop, when
from benchfleet.kernels.vector.convert import widen
from benchfleet.kernels.vector.dtypes import F16, F32, S8, S32, U8
from benchfleet.kernels.vector.matrix_unit import COLUMNS, ROW_BYTES, ROWS, WHOLE, Matrix
from benchfleet.kernels.vector.memory import LINE, Cursor, Pointer, local_array
from benchfleet.kernels.vector.routine import Routine
from benchfleet.kernels.vector.vec import Vec

_GROUP_BYTES = 1 << 20  # Of the strips that pass each panel together: half of an AMX core's L2.
_PIECE_BYTES = 16 << 10  # Of the piece of a panel that stays in L1 while they do.
_STEPS = BLOCK // 4  # The rows of a right operand that holds one block of bytes.
_IN_FLIGHT = 4  # Blocks between the unit's start on one, and the scaling of its products.


@dataclass(frozen=True)
class _Pass:
    """One strip's pass over a piece of a panel, which adds to a tile of the result."""

    blocks: Int
    strip: Pointer
    panel: Pointer
    out: Pointer
    out_stride: Int
    done: Int  # The blocks that earlier pieces have added to the result.
    ahead: Cursor  # It runs over the next piece, by `pace` bytes for each block.
    pace: Int

    def prefetch(self) -> None:
        for offset in loop(0, self.pace, LINE):
            (self.ahead.here + offset).prefetch(2)
        self.ahead.advance(self.pace)


class _BfloatTile:
    """Sums stay in the matrix unit from a piece's first block to its last."""

    def __init__(self, layout: WeightLayout) -> None:
        self.layout, registers = layout, Matrix.registers()
        self.totals = dict(zip(pairs_of(range(2), range(2)), registers[:4], strict=True))
        self.lefts, self.rights = registers[4:6], registers[6:]

    def begin_piece(self, panel: Pointer, blocks: Int) -> None:
        """The weights are used as they are stored."""

    def add(self, work: _Pass) -> None:
        layout, stride = self.layout, work.out_stride
        places = {(i, j): work.out + stride * (i * ROWS) + j * COLUMNS for i, j in self.totals}
        for place, total in self.totals.items():
            total.clear()
            with when(work.done > 0):
                total.load(places[place], stride)
        for block in loop(0, work.blocks):
            for (i, j), total in self.totals.items():
                if j == 0:
                    first = (block * layout.height + i * ROWS) * ROW_BYTES
                    self.lefts[i].load(work.strip + first, ROW_BYTES, once=True)
                if i == 0:
                    steps = work.panel + block * layout.panel_record + j * ROW_BYTES
                    self.rights[j].load(steps, layout.width * ROW_BYTES)
                total.add_product(layout.dot.product, self.lefts[i], self.rights[j])
            work.prefetch()
        for place, total in self.totals.items():
            total.store(places[place], stride)


class _ScaledTile:
    """Each block's products leave the matrix unit, to be scaled and summed in vector registers."""

    def __init__(self, layout: WeightLayout) -> None:
        shapes = [WHOLE] * _IN_FLIGHT + [(ROWS, BLOCK), (_STEPS, ROW_BYTES)] * 2
        self.layout, registers = layout, Matrix.registers(shapes)
        self.products, self.operands = registers[:_IN_FLIGHT], registers[_IN_FLIGHT:]
        self.stored = [local_array(S32, ROWS * COLUMNS) for _ in self.products]
        self.unpacked = local_array(S8, _PIECE_BYTES) if layout.dot.bits == 4 else None

    def begin_piece(self, panel: Pointer, blocks: Int) -> None:
        """Turn four-bit weights into signed bytes, once for all the strips."""
        if self.unpacked is None:
            return
        for block in loop(0, blocks):
            for pair in range(_STEPS // 2):
                stored = (panel + block * self.layout.panel_record + pair * ROW_BYTES).view(S8)
                steps = self.layout.dot.operands(stored.load(ROW_BYTES))
                for step, levels in enumerate(steps, 2 * pair):
                    place = self.unpacked + (block * _STEPS + step) * ROW_BYTES
                    place.store(levels - self.layout.dot.bias)

    def add(self, work: _Pass) -> None:
        places = [work.out + work.out_stride * token for token in range(ROWS)]
        totals = [Var(Vec.full(0, F32, COLUMNS)) for _ in places]
        for place in places:
            place.prefetch(2)
        for first in loop(0, work.blocks + _IN_FLIGHT, _IN_FLIGHT):
            for slot in range(_IN_FLIGHT):
                block = first + slot
                with when(first.at_most(1) * (work.blocks + _IN_FLIGHT - block) > 0):
                    self._scale(work, block - _IN_FLIGHT, slot, totals)
                with when(block < work.blocks):
                    self._multiply(work, block, slot)
                    work.prefetch()
        with when(work.done > 0):
            for place, total in zip(places, totals, strict=True):
                total.value += place.load(COLUMNS)
        for place, total in zip(places, totals, strict=True):
            place.store(total.value)

    def _multiply(self, work: _Pass, block: Int, slot: int) -> None:
        layout, (left, right) = self.layout, self.operands[slot % 2 * 2 :][:2]
        left.load(work.strip + block * (ROWS * layout.operand_record), layout.operand_record)
        if self.unpacked is None:
            right.load(work.panel + block * layout.panel_record, ROW_BYTES)
        else:
            right.load(self.unpacked + block * (_STEPS * ROW_BYTES), ROW_BYTES)
        self.products[slot].clear()
        self.products[slot].add_product(layout.dot.product, left, right)
        self.products[slot].store(self.stored[slot], COLUMNS)

    def _scale(self, work: _Pass, block: Int, slot: int, totals: list[Var]) -> None:
        layout = self.layout
        halves = (work.panel + block * layout.panel_record + layout.weight_bytes).view(F16)
        weight_scales = widen(halves.load(COLUMNS), F32)
        for token, total in enumerate(totals):
            part = work.strip + (block * ROWS + token) * layout.operand_record
            scale = (part + layout.activation_bytes).view(F32).broadcast(COLUMNS)
            products = (self.stored[slot] + token * COLUMNS).load(COLUMNS).cast(F32)
            total.value = fma(products * weight_scales, scale, total.value)


def multiply_routine(layout: WeightLayout, variant: str) -> Routine:
    """Return a routine that takes each panel from memory once for each group of strips."""
    record, strip_record = layout.panel_record, layout.height * layout.operand_record
    piece = _PIECE_BYTES // (layout.panel_rows * BLOCK * layout.dot.product.operand.size)

    def body(
        panels: Int, strips: Int, blocks: Int, weights: Int, tokens: Int, result: Int, width: Int
    ) -> None:
        tile = _ScaledTile(layout) if layout.is_scaled else _BfloatTile(layout)
        groups = (strips * blocks * strip_record + (_GROUP_BYTES - 1)) // _GROUP_BYTES
        group = (strips + groups - 1) // groups
        pace = (group + (record - 1)) // group * int(variant == "prefetching")
        for start in loop(0, strips, group):
            for index in loop(0, panels):
                for done in loop(0, blocks, piece):
                    count = (blocks - done).at_most(piece)
                    panel = Pointer.at(weights, U8) + (index * blocks + done) * record
                    ahead = Cursor(panel + count * record)
                    tile.begin_piece(panel, count)
                    for number in loop(start, (start + group).at_most(strips)):
                        strip = Pointer.at(tokens, U8) + (number * blocks + done) * strip_record
                        corner = number * layout.strip_tokens * width + index * layout.panel_rows
                        out = Pointer.at(result, F32) + corner
                        tile.add(_Pass(count, strip, panel, out, width, done, ahead, pace))

    return Routine(f"multiply_weights_{layout}_{variant}", body)
