from itertools import product
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchfleet.kernels.gpu.webgpu import geometry
from benchfleet.kernels.gpu.webgpu.geometry import Limits

shapes = st.lists(st.integers(1, 9), min_size=1, max_size=6).filter(
    lambda shape: prod(shape) < 4000
)
limits = st.builds(Limits, st.integers(1, 12), st.integers(16, 40))


def covered(dispatch):
    """What dispatch.wgsl computes."""
    width, height, _ = dispatch.grid
    for x, y, z, local in product(*map(range, (*dispatch.grid, dispatch.width))):
        row, part = divmod(x + width * (y + height * z), dispatch.row_groups)
        if row < dispatch.rows and (column := part * dispatch.width + local) < dispatch.columns:
            yield row * dispatch.columns + column


@given(shapes | st.lists(st.integers(1, 4000), min_size=1, max_size=1), limits)
def test_every_element_is_covered_exactly_once(shape, most):
    dispatch = geometry.elementwise(shape, most)
    assert sorted(covered(dispatch)) == list(range(prod(shape)))
    assert max(dispatch.grid) <= most.groups and dispatch.width <= most.workgroup


@given(shapes, limits, st.data())
def test_a_reduction_covers_each_result_once(shape, most, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    dispatch = geometry.reduction(shape, axis, most, 8, 4)
    assert sorted(covered(dispatch)) == list(range(prod(shape) // shape[axis]))
    assert dispatch.width * dispatch.lanes <= most.workgroup and dispatch.lanes.bit_count() == 1


@given(st.integers(1, 1 << 40))
def test_past_a_real_devices_limits_few_workgroups_are_idle(count):
    dispatch = geometry.elementwise([count], Limits())
    assert max(dispatch.grid) <= 65_535
    assert dispatch.row_groups <= prod(dispatch.grid) <= 1.0001 * dispatch.row_groups + 2


@given(shapes)
def test_strides_are_numpys(shape):
    strides = geometry.natural_strides(shape)
    stretched = np.broadcast_to(np.empty(shape, "u1"), [max(size, 2) for size in shape])
    assert geometry.broadcast_strides(shape, strides) == stretched.strides


def test_shapes_fold():
    assert [geometry.grid_of(shape) for shape in ([5], [4, 5], [2, 3, 4, 5])] == [
        (5, 1, 1),
        (5, 4, 1),
        (5, 4, 6),
    ]
    assert geometry.fold_around([2, 3, 4, 5], 2) == (6, 4, 5)
    assert geometry.split_at([2, 3, 4, 5], 2) == (6, 20)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (geometry.grid_of, ([],), "empty"),
        (geometry.elementwise, ([3, 0], Limits()), "empty"),
        (geometry.elementwise, ([9], Limits(1, 2)), "do not fit"),
        (geometry.fold_around, ([3], 1), "no axis 1"),
        (geometry.broadcast_strides, ([2, 3], [1]), "1 strides"),
    ],
)
def test_what_has_no_geometry_is_refused(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
