"""How shapes become workgroups. shaders/dispatch.wgsl is the other half."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

Shape = Sequence[int]
Grid = tuple[int, int, int]  # Width, height and depth.


@dataclass(frozen=True)
class Limits:
    """Limits bound a device's dispatches. The defaults are those that WebGPU promises."""

    workgroup: int = 256  # Invocations in one workgroup.
    groups: int = 65_535  # Workgroups along each axis.


@dataclass(frozen=True)
class Dispatch:
    """A dispatch gives its g-th workgroup `width` columns of row g // row_groups."""

    rows: int
    columns: int
    width: int
    grid: Grid  # It may hold more workgroups than there is work for.
    lanes: int = 1  # Invocations that share one element.

    @property
    def row_groups(self) -> int:
        return -(-self.columns // self.width)


def _check(shape: Shape) -> None:
    if not shape or min(shape) < 1:
        raise ValueError(f"the shape {tuple(shape)} is empty")


def grid_of(shape: Shape) -> Grid:
    """Fold a shape into a grid: the last axis, the one before it, and all the others."""
    _check(shape)
    return shape[-1], prod(shape[-2:-1]), prod(shape[:-2])


def split_at(shape: Shape, axis: int) -> tuple[int, int]:
    """Fold a shape into (outer, rest): the axes before that one, and those from it on."""
    outer, length, inner = fold_around(shape, axis)
    return outer, length * inner


def fold_around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """Fold a shape into (outer, axis, inner)."""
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
    return tuple(stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True))


def elementwise(shape: Shape, limits: Limits) -> Dispatch:
    """Give the last axis to the workgroup, as far as it fits, and the others to the grid."""
    _check(shape)
    *leading, columns = shape
    width = min(columns, limits.workgroup)
    grid = _fit_grid(grid_of([*leading, -(-columns // width)]), limits.groups)
    return Dispatch(prod(leading), columns, width, grid)


def reduction(shape: Shape, axis: int, limits: Limits, invocations: int, columns: int) -> Dispatch:
    """Return a dispatch over (outer, inner), with a power of two of lanes sharing the axis.

    A workgroup has at most so many invocations, and so many neighbouring columns.
    """
    outer, length, inner = fold_around(shape, axis)
    invocations = min(invocations, limits.workgroup)
    plain = elementwise((outer, inner), Limits(min(columns, invocations), limits.groups))
    lanes = 1 << min(invocations // plain.width, length).bit_length() - 1
    return Dispatch(outer, inner, plain.width, plain.grid, lanes)


def _fit_grid(grid: Grid, limit: int) -> Grid:
    """Return the grid, refolded if an axis is too long, which may add a few workgroups."""
    if max(grid) <= limit:
        return grid
    count = prod(grid)
    if count > limit**3:
        raise ValueError(f"{count} workgroups do not fit in {limit} along each axis")
    depth = -(-count // limit**2)
    height = -(-count // (limit * depth))
    return -(-count // (height * depth)), height, depth
