"""Each transform is one f32 multiply-add between two conversions."""

from benchfleet.kernels.elementwise import Map
from benchfleet.kernels.quantize.cases import BYTES, REQUANTIZE_IN, REQUANTIZE_OUT
from benchfleet.kernels.vector.arithmetic import fma
from benchfleet.kernels.vector.convert import to_byte, widen
from benchfleet.kernels.vector.dtypes import F32, S32, U8
from benchfleet.kernels.vector.vec import Vec


def quantize(x: Vec) -> Vec:
    scaled = fma(x, 1 / BYTES.step, BYTES.offset - BYTES.min / BYTES.step)
    return to_byte(scaled, U8, nearest=False)


def dequantize(q: Vec) -> Vec:
    return fma(widen(q, F32), BYTES.step, BYTES.min - BYTES.offset * BYTES.step)


def requantize(q: Vec) -> Vec:
    old, new = REQUANTIZE_IN, REQUANTIZE_OUT
    at_zero = (old.min - old.offset * old.step - new.min) / new.step + new.offset
    return to_byte(fma(q.cast(F32), old.step / new.step, at_zero), U8, nearest=True)


MAPS = {
    "quantize": Map("quantize", quantize, F32, U8),
    "dequantize": Map("dequantize", dequantize, U8, F32),
    "requantize": Map("requantize", requantize, S32, U8),
}
