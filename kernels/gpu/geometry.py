"""How shapes become workgroups. shaders/dispatch.wgsl is the other half."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

Shape = Sequence[int]
Grid = tuple[int, int, int]  # Width, height and depth.

_REDUCED_COLUMNS = 32  # Enough neighbours to read whole lines of memory.


@dataclass(frozen=True)
class Limits:
    """The defaults are those that WebGPU promises."""

    workgroup: int = 256  # Invocations in one.
    groups: int = 65_535  # Along each axis.


@dataclass(frozen=True)
class Dispatch:
    """Workgroup g, counted through the grid, has row g // across and `width` of its columns."""

    rows: int
    columns: int
    width: int
    grid: Grid  # It may hold more workgroups than there is work for.
    lanes: int = 1  # Invocations that share one element.

    @property
    def across(self) -> int:
        return -(-self.columns // self.width)


def _check(shape: Shape) -> None:
    if not shape or min(shape) < 1:
        raise ValueError(f"the shape {tuple(shape)} is empty")


def grid_of(shape: Shape) -> Grid:
    """The last axis is the width, the one before it the height, and all others the depth."""
    _check(shape)
    return shape[-1], prod(shape[-2:-1]), prod(shape[:-2])


def split_at(shape: Shape, axis: int) -> tuple[int, int]:
    """(outer, rest): the axes before that one, and those from it on."""
    outer, length, inner = around(shape, axis)
    return outer, length * inner


def around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """(outer, axis, inner)."""
    _check(shape)
    if not 0 <= axis < len(shape):
        raise ValueError(f"the shape {tuple(shape)} has no axis {axis}")
    return prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])


def natural_strides(shape: Shape) -> tuple[int, ...]:
    return tuple(split_at(shape, axis)[1] // size for axis, size in enumerate(shape))


def broadcast_strides(shape: Shape, strides: Shape) -> tuple[int, ...]:
    _check(shape)
    if len(strides) != len(shape):
        raise ValueError(f"{len(strides)} strides do not fit the shape {tuple(shape)}")
    return tuple(stride * (size > 1) for size, stride in zip(shape, strides, strict=True))


def elementwise(shape: Shape, limits: Limits) -> Dispatch:
    """The last axis goes to the workgroup, as far as it fits, and the others to the grid."""
    _check(shape)
    *leading, columns = shape
    width = min(columns, limits.workgroup)
    grid = _within(grid_of([*leading, -(-columns // width)]), limits.groups)
    return Dispatch(prod(leading), columns, width, grid)


def reduction(shape: Shape, axis: int, limits: Limits) -> Dispatch:
    """An element for each of (outer, inner), whose lanes share the axis: a power of two of them."""
    outer, length, inner = around(shape, axis)
    narrow = Limits(min(_REDUCED_COLUMNS, limits.workgroup), limits.groups)
    plain = elementwise((outer, inner), narrow)
    lanes = 1 << min(limits.workgroup // plain.width, length).bit_length() - 1
    return Dispatch(outer, inner, plain.width, plain.grid, lanes)


def _within(grid: Grid, most: int) -> Grid:
    """That grid; or where an axis is too long, one with as many workgroups or a few more."""
    if max(grid) <= most:
        return grid
    count = prod(grid)
    if count > most**3:
        raise ValueError(f"{count} workgroups do not fit in {most} along each axis")
    depth = -(-count // most**2)
    height = -(-count // (most * depth))
    return -(-count // (height * depth)), height, depth
