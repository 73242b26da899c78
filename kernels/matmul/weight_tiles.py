"""Multiplies packed weights by activations, which it first rounds to bytes or to bf16."""

import operator
from functools import cache

from benchfleet.kernels.harness import Kernel
from benchfleet.kernels.matmul import matrix_weights
from benchfleet.kernels.matmul.weight_layout import MatrixWeightLayout, WeightLayout
from benchfleet.kernels.quantize.scaled import inverse_scale, largest_level, magnitudes
from benchfleet.kernels.suite import BLOCK
from benchfleet.kernels.vector.arithmetic import at_least, fma
from benchfleet.kernels.vector.control import Int, Var, loop
from benchfleet.kernels.vector.convert import saturate, to_bfloat, to_integer, widen
from benchfleet.kernels.vector.dtypes import F16, F32, S8, S32, S64, U8, DType
from benchfleet.kernels.vector.memory import LINE, Cursor, Pointer
from benchfleet.kernels.vector.reduce import fold, spread
from benchfleet.kernels.vector.routine import Routine, routine
from benchfleet.kernels.vector.threads import meet
from benchfleet.kernels.vector.trace import lanes_of
from benchfleet.kernels.vector.vec import Vec, opaque

_PREFETCH_BYTES = 4096  # How far ahead a panel is fetched while its only strip reads it.


def pack_tokens_routine(layout: WeightLayout) -> Routine:
    """Return a routine that writes some tokens' f32 activations into their strips."""
    product = layout.dot.product

    def body(first: Int, stop: Int, k: Int, source: Int, strips: Int) -> None:
        blocks, record = k // BLOCK, layout.height * layout.operand_record
        for token in loop(first, stop):
            strip, operand = token // layout.strip_tokens, token // product.rows
            row = token - operand * product.rows
            part = (operand - strip * layout.height) * layout.operand_record
            for block in loop(0, blocks):
                x = (Pointer.at(source, F32) + token * k + block * BLOCK).load(BLOCK)
                place = Pointer.at(strips, U8) + (strip * blocks + block) * record + part
                if layout.is_scaled:
                    largest = fold(magnitudes(x), at_least)
                    levels = to_integer(x * spread(inverse_scale(largest, 8), BLOCK))
                    scale = (place + layout.activation_bytes).view(F32) + row
                    scale.store(largest.view(F32) / largest_level(8))
                    start = fold(levels, operator.add) * -layout.dot.bias
                    (scale + product.rows).view(S32).store(start)
                rounded = saturate(levels, S8) if layout.is_scaled else to_bfloat(x)
                run = BLOCK if product.rows == 1 else product.depth
                for step, values in enumerate(rounded.split(run)):
                    (place.view(product.operand) + (row + step * product.rows) * run).store(values)

    return Routine(f"pack_tokens_{layout}", body)


def _block_products(
    layout: WeightLayout, strip: Pointer, panel: Pointer, ahead: Pointer | None
) -> list[list[Vec]]:
    """Return a tile's dot products over one record, unscaled, by left and right operand.

    It prefetches as much from any `ahead`, a little in each step, since a burst would stall it.
    """
    dot, product = layout.dot, layout.dot.product
    parts = [strip + i * layout.operand_record for i in range(layout.height)]
    zero = Vec.full(0, product.total)
    starts = [_of_tokens(layout, part, S32) if dot.bias else zero for part in parts]
    partials = [[dot.begin(start)] * layout.width for start in starts]
    weights, per_load = panel.view(product.operand), product.steps_per_load(layout.target)
    step, steps, lefts = 0, BLOCK // product.depth, dict[int, list[Vec]]()
    lines = range(0, layout.panel_record, LINE)
    while step < steps:
        stored = [(weights + j * product.lanes).load(product.lanes) for j in range(layout.width)]
        weights += layout.width * product.lanes
        for rights in zip(*map(dot.operands, stored), strict=True):
            for offset in lines[len(lines) * step // steps : len(lines) * (step + 1) // steps]:
                if ahead is not None:
                    (ahead + offset).prefetch(2)
            for i, part in enumerate(parts):
                if step % per_load == 0:
                    offset = step * product.depth * product.rows
                    lefts[i] = product.left_operands(part.view(product.operand) + offset)
                for j, right in enumerate(rights):  # Reordered, these would run out of registers.
                    added = dot.add(partials[i][j], lefts[i][step % per_load], right)
                    partials[i][j] = opaque(added)
            step += 1
    by_row = zip(partials, starts, strict=True)
    return [[dot.finish(partial, start) for partial in row] for row, start in by_row]


def _of_tokens(layout: WeightLayout, part: Pointer, dtype: DType) -> Vec:
    """Return each lane's token's f32 scale, or its s32 start, from a left operand's record."""
    rows = layout.dot.product.rows
    values = (part + layout.activation_bytes).view(dtype) + (rows if dtype == S32 else 0)
    return values.load(rows).shuffle(lane // layout.columns for lane in range(lanes_of(F32)))


def _add_block(
    layout: WeightLayout,
    totals: list[list[Var]],
    products: list[list[Vec]],
    strip: Pointer,
    panel: Pointer,
) -> None:
    for j in range(layout.width):
        if layout.is_scaled:
            halves = (panel + layout.weight_bytes).view(F16) + j * layout.columns
            by_lane = [lane % layout.columns for lane in range(lanes_of(F32))]
            weight_scales = widen(halves.load(layout.columns), F32).shuffle(by_lane)
        for i, row in enumerate(totals):
            if layout.is_scaled:
                scales = weight_scales * _of_tokens(layout, strip + i * layout.operand_record, F32)
                row[j].value = fma(products[i][j], scales, row[j].value)
            else:
                row[j].value += products[i][j]


def multiply_routine(layout: WeightLayout, variant: str = "prefetching") -> Routine:
    """Return a routine that takes each panel from memory once, and all the strips past it."""
    if isinstance(layout, MatrixWeightLayout):
        return matrix_weights.multiply_routine(layout, variant)
    record = layout.panel_record

    def body(
        panels: Int, strips: Int, blocks: Int, weights: Int, tokens: Int, result: Int, width: Int
    ) -> None:
        # With several strips, the next panel is fetched at an even pace during all of them.
        distance = ((strips - 1).at_most(1) * blocks * record).at_least(_PREFETCH_BYTES)
        for index in loop(0, panels):
            first = Pointer.at(weights, U8) + index * blocks * record
            strip, ahead = Cursor(Pointer.at(tokens, U8)), Cursor(first + distance)
            pace = (strips + (record - 1)) // strips
            for token in loop(0, strips * layout.strip_tokens, layout.strip_tokens):
                panel, zero = Cursor(first), Vec.full(0, F32)
                totals = [[Var(zero) for _ in range(layout.width)] for _ in range(layout.height)]
                for _ in loop(0, blocks):
                    fetched = ahead.here if variant == "prefetching" else None
                    products = _block_products(layout, strip.here, panel.here, fetched)
                    _add_block(layout, totals, products, strip.here, panel.here)
                    ahead.advance(pace)
                    panel.advance(record)
                    strip.advance(layout.height * layout.operand_record)
                out = Pointer.at(result, F32) + token * width + index * layout.panel_rows
                values = [[total.value for total in row] for row in totals]
                for i, row in enumerate(layout.dot.product.as_rows(values)):
                    for j, vector in enumerate(row):
                        (out + width * i + j * vector.lanes).store(vector)

    return Routine(f"multiply_weights_{layout}_{variant}", body)


@routine
def take_turn(counter: Int) -> Int:
    """Return the number at an address, and add one to it."""
    place = Pointer.at(counter, S64)
    turn = place.read()
    place.write(turn + 1)
    return turn


@cache
def weights_kernel(layout: WeightLayout, variant: str) -> Kernel:
    pack_tokens, multiply = pack_tokens_routine(layout), multiply_routine(layout, variant)

    def multiply_weights(
        repeats: int,
        team: tuple[int, int],
        activations: tuple[int, int, int, int, int],
        matrices: tuple[int, int, int, int],
        shape: tuple[int, int, int],
        result: tuple[int, int],
    ) -> None:
        """Each thread packs some tokens for all, then multiplies its panels of the next matrix."""
        first, size, count, turns = matrices
        for _ in range(repeats):
            pack_tokens(*activations)
            meet(*team)
            multiply(*shape, first + take_turn(turns) % count * size, activations[4], *result)

    return Kernel(f"weights_{layout}_{variant}", multiply_weights)
