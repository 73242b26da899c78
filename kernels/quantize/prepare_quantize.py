"""Prepares the quantize cases, and checks them against gemmlowp's formulas in float64."""

from functools import partial

import numpy as np

from benchfleet.kernels.buffers import Array, fill_uniform
from benchfleet.kernels.case import Case
from benchfleet.kernels.elementwise import Reference, prepare_map
from benchfleet.kernels.harness import Team, Workload
from benchfleet.kernels.quantize.cases import BYTES, REQUANTIZE_IN, REQUANTIZE_OUT, Range
from benchfleet.kernels.quantize.kernels import MAPS

INPUTS = (-110, 110)  # Some saturate, at each end.


def _to_real(q: Array, old: Range) -> Array:
    return (q.astype(np.float64) - old.offset) * old.step + old.min


def _to_steps(x: Array, new: Range) -> Array:
    steps: Array = np.clip((x.astype(np.float64) - new.min) / new.step + new.offset, 0, 255)
    return steps


REFERENCES = {
    "quantize": Reference(lambda x: np.trunc(_to_steps(x, BYTES)), off_by_one=0.01),
    # Three f32 roundings, of values up to 200.
    "dequantize": Reference(lambda q: _to_real(q, BYTES), absolute=200 * 2.0**-23),
    "requantize": Reference(
        lambda q: np.rint(_to_steps(_to_real(q, REQUANTIZE_IN), REQUANTIZE_OUT)), off_by_one=0.01
    ),
}


def prepare(case: Case, team: Team) -> Workload:
    fill = partial(fill_uniform, low=INPUTS[0], high=INPUTS[1])
    return prepare_map(MAPS[case.op], REFERENCES[case.op], case.shape[0], fill, team)
