from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchfleet.kernels import catalog
from benchfleet.kernels.buffers import address, fill_uniform
from benchfleet.kernels.elementwise import Reference, apply, map_routine, prepare_map
from benchfleet.kernels.harness import Kernel, WrongResult
from benchfleet.kernels.quantize import prepare_quantize as quantize
from benchfleet.kernels.quantize import prepare_scaled
from benchfleet.kernels.quantize.cases import CONVERSIONS
from benchfleet.kernels.unary import prepare_unary as unary
from benchfleet.kernels.unary.cases import PAIRS
from benchfleet.kernels.unary.kernels import rough_sigmoid, unary_forms, unary_map
from benchfleet.kernels.unary.references import OPERATORS, domain_inputs, reference
from benchfleet.kernels.vector.target import Target


@pytest.mark.parametrize(("op", "dtypes"), PAIRS)
def test_each_operator_meets_its_bounds_over_its_domain(op, dtypes):
    inputs = domain_inputs(op, dtypes, count=1 << 17)
    for form in unary_forms(op, dtypes, Target.of_process()):
        reference(op, dtypes).check(inputs, apply(form, inputs))


@pytest.mark.parametrize(("op", "dtypes"), PAIRS)
def test_each_check_catches_one_wrong_element(op, dtypes):
    inputs = domain_inputs(op, dtypes)
    inputs[0] = 9
    outputs = apply(unary_map(op, dtypes), inputs)
    index = np.flatnonzero((np.abs(outputs) < 100) & (outputs != 0))[-1]
    outputs[index] = (
        outputs[index] * 1.02 + np.sign(outputs[index]) * 0.01
        if outputs.dtype.kind == "f"
        else outputs[index] + 2
    )
    with pytest.raises(WrongResult, match="gave"):
        reference(op, dtypes).check(inputs, outputs)


@pytest.mark.full
@pytest.mark.parametrize("op", ["sqrt", "rsqrt", "sigmoid", "tanh", "elu", "gelu", "log", "hswish"])
def test_approximations_hold_on_every_97th_f32(op):
    inputs = np.arange(0, 1 << 32, 97, dtype=np.uint32).view(np.float32)
    low, high = OPERATORS[op].domain_f32
    inputs = inputs[(inputs >= low) & (inputs <= high)]
    for form in unary_forms(op, "f32", Target.of_process()):
        reference(op, "f32").check(inputs, apply(form, inputs))


@pytest.mark.parametrize(
    "pair", [("sigmoid", "f32"), ("convert", "f32-qs8"), ("convert", "qs8-f16")]
)
def test_any_length_is_computed_and_nothing_beyond_it_is_written(pair):
    spec = unary_map(*pair)
    kernel = Kernel(f"{spec.name}_plain", map_routine(spec))

    @given(st.integers(0, 700), st.integers(0, 9))
    def check(count, offset):
        inputs = np.empty(offset + count, spec.source.numpy)
        fill_uniform(inputs, seed=count)
        outputs = np.full(count + 140, 77, spec.result.numpy)
        kernel.run_once(address(inputs) + offset * inputs.itemsize, address(outputs[70:]), count)
        reference(*pair).check(inputs[offset:], outputs[70:-70])
        assert (outputs[:70] == 77).all() and (outputs[-70:] == 77).all()

    check()


def test_a_kernel_that_trades_accuracy_for_speed_gets_no_time(team):
    hasty = replace(unary_map("sigmoid", "f32"), name="hasty_sigmoid", formula=rough_sigmoid)
    with pytest.raises(WrongResult):
        prepare_map([hasty], reference("sigmoid", "f32"), 3840, fill_uniform, team)


def test_too_many_results_off_by_one_are_wrong():
    values = np.arange(200, dtype=np.uint8)
    lenient = Reference(lambda x: x.astype(float), off_by_one=0.01)
    lenient.check(values, values + (values == 5))
    with pytest.raises(WrongResult, match="off by one"):
        lenient.check(values, values + (values < 5))


@pytest.mark.parametrize("count", [1, 1000, 300_001])
@pytest.mark.parametrize("family", ["quantize/f32-u8", "dequantize/u8-f32", "requantize/s32-u8"])
def test_threads_split_a_quantize_case_of_any_length(family, count, team):
    assert quantize.prepare(catalog.parse(f"quantize/{family}/{count}"), team).sample(2) > 0


def test_quantize_gives_gemmlowps_values():
    def result(dtypes, values, dtype):
        return apply(quantize.MAPS[dtypes], np.array(values, dtype)).tolist()

    assert result("f32-u8", [-1e30, -100, 0, 99.9, 1e30], np.float32) == [0, 0, 127, 254, 255]
    assert result("u8-f32", [0, 51, 255], np.uint8) == pytest.approx([-100, -60, 100], abs=1e-4)
    assert result("s32-u8", [-(2**31), 0, 2**31 - 1], np.int32) == [51, 102, 153]


def test_unary_cases_pass_on_a_team(team):
    assert unary.prepare(catalog.parse("unary/tanh/f16/1234"), team).sample(2) > 0


@pytest.mark.parametrize("dtypes", CONVERSIONS)
def test_conversions_round_every_tie_as_ml_dtypes_does(dtypes, team):
    assert quantize.prepare(catalog.parse(f"quantize/convert/{dtypes}/1001"), team).sample(1) > 0


def test_fp8_saturates_and_keeps_nan():
    values = np.array([1e9, -np.inf, 464, 2.0**-10, 1.0625, 1.1875, np.nan], np.float32)
    bits = apply(quantize.MAPS["f32-fp8"], values).view(np.uint8)
    assert bits.tolist() == [0x7E, 0xFE, 0x7E, 0, 0x38, 0x3A, 0x7F]


@pytest.mark.parametrize("family", ["channel/f32-s8", "block/f32-q8", "block/f32-q4"])
def test_any_shape_is_quantized_with_its_own_scales(family, team):
    @given(st.integers(1, 300), st.integers(1, 200))
    def check(groups, columns):
        size = f"{groups}x{columns}" if "channel" in family else groups * 32
        assert quantize.prepare(catalog.parse(f"quantize/{family}/{size}"), team).sample(1) > 0

    check()


def test_a_wrong_scale_or_level_fails_the_check():
    inputs = np.float32([[254, -100, 6, 0]])
    levels, scales = np.int8([[127, -50, 3, 0]]), np.float32([2])
    prepare_scaled.check(inputs, levels, scales, 8)
    for wrong in ((levels, scales * 1.001), (levels - np.int8([0, 2, 0, 0]), scales)):
        with pytest.raises(WrongResult):
            prepare_scaled.check(inputs, *wrong, 8)
