"""The maps. Each of gemmlowp's is one f32 multiply-add between two conversions."""

from benchfleet.kernels.elementwise import Map
from benchfleet.kernels.quantize.cases import BYTES, REQUANTIZE_IN, REQUANTIZE_OUT
from benchfleet.kernels.vector.arithmetic import fma
from benchfleet.kernels.vector.convert import (
    saturate,
    to_bfloat,
    to_byte,
    to_fp8,
    to_integer,
    widen,
)
from benchfleet.kernels.vector.dtypes import BF16, F32, FP8, S32, U8
from benchfleet.kernels.vector.vec import Vec


def quantize(x: Vec) -> Vec:
    scaled = fma(x, 1 / BYTES.step, BYTES.offset - BYTES.min / BYTES.step)
    return to_byte(scaled, U8, nearest=False)


def dequantize(q: Vec) -> Vec:
    return fma(widen(q, F32), BYTES.step, BYTES.min - BYTES.offset * BYTES.step)


def requantize(q: Vec) -> Vec:
    old, new = REQUANTIZE_IN, REQUANTIZE_OUT
    at_zero = (old.min - old.offset * old.step - new.min) / new.step + new.offset
    # No s32 comes near the end of s32's range here, so the floats need no clamp.
    return saturate(to_integer(fma(q.cast(F32), old.step / new.step, at_zero)), U8)


MAPS = {  # By their input and output types.
    "f32-u8": Map("quantize", quantize, F32, U8),
    "u8-f32": Map("dequantize", dequantize, U8, F32),
    "s32-u8": Map("requantize", requantize, S32, U8),
    "f32-bf16": Map("to_bf16", to_bfloat, F32, BF16),
    "bf16-f32": Map("from_bf16", lambda x: widen(x, F32), BF16, F32),
    "f32-fp8": Map("to_fp8", to_fp8, F32, FP8),
    "fp8-f32": Map("from_fp8", lambda x: widen(x, F32), FP8, F32),
}
