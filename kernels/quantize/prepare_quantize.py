"""Prepares the quantize cases, and checks them against their formulas in float64."""

from functools import partial

import numpy as np

from benchfleet.kernels.buffers import Array, fill_uniform
from benchfleet.kernels.case import Case
from benchfleet.kernels.elementwise import Reference, apply, prepare_map
from benchfleet.kernels.harness import Team, Workload
from benchfleet.kernels.quantize import prepare_scaled
from benchfleet.kernels.quantize.cases import BYTES, REQUANTIZE_IN, REQUANTIZE_OUT, Range
from benchfleet.kernels.quantize.kernels import MAPS
from benchfleet.kernels.vector.dtypes import DType

INPUTS = (-110, 110)  # Some saturate, at each end.


def _to_real(q: Array, old: Range) -> Array:
    return (q.astype(np.float64) - old.offset) * old.step + old.min


def _to_steps(x: Array, new: Range) -> Array:
    steps: Array = np.clip((x.astype(np.float64) - new.min) / new.step + new.offset, 0, 255)
    return steps


REFERENCES = {  # By their input and output types.
    "f32-u8": Reference(lambda x: np.trunc(_to_steps(x, BYTES)), off_by_one=0.01),
    # Three f32 roundings, of values up to 200.
    "u8-f32": Reference(lambda q: _to_real(q, BYTES), absolute=200 * 2.0**-23),
    "s32-u8": Reference(
        lambda q: np.rint(_to_steps(_to_real(q, REQUANTIZE_IN), REQUANTIZE_OUT)), off_by_one=0.01
    ),
    "f32-bf16": Reference(lambda x: x.astype(np.float64), absolute=2.0**-126),  # The denormals.
    "bf16-f32": Reference(lambda x: x.astype(np.float64)),
    "f32-fp8": Reference(lambda x: np.clip(x.astype(np.float64), -448, 448)),
    "fp8-f32": Reference(lambda x: x.astype(np.float64)),
}


def conversion_inputs(source: DType) -> Array:
    """Return every 8- or 16-bit input; or in f32 every bf16, and what lies around each tie."""
    if source.bits < 32:
        return np.arange(1 << source.bits).astype(f"u{source.size}").view(source.numpy)
    lower_halves = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
    return (np.arange(1 << 16, dtype=np.uint32)[:, None] << 16 | lower_halves).ravel().view("f4")


def prepare(case: Case, team: Team) -> Workload:
    if case.op in ("block", "channel"):
        return prepare_scaled.prepare(case, team)
    spec, reference = MAPS[str(case.dtype)], REFERENCES[str(case.dtype)]
    if case.op == "convert":
        inputs = conversion_inputs(spec.source)
        reference.check(inputs, apply(spec, inputs, team))
    fill = partial(fill_uniform, low=INPUTS[0], high=INPUTS[1])
    return prepare_map([spec], reference, case.shape[0], fill, team)
