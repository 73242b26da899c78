"""Prepares and checks the unary cases."""

from functools import partial

from benchfleet.kernels.buffers import fill_uniform
from benchfleet.kernels.case import Case
from benchfleet.kernels.elementwise import apply, prepare_map
from benchfleet.kernels.harness import Team, Workload
from benchfleet.kernels.unary.kernels import unary_forms
from benchfleet.kernels.unary.references import OPERATORS, domain_inputs, reference
from benchfleet.kernels.vector.target import Target


def lowest_input(op: str) -> float:
    """Return the lower bound of the floats that an operator is timed on. The upper is 10."""
    return 1e-3 if OPERATORS[op].domain_f32[0] > 0 else -10


def prepare(case: Case, team: Team) -> Workload:
    pair = case.op, str(case.dtype)
    forms = unary_forms(*pair, Target.of_process())
    expected, sweep = reference(*pair), domain_inputs(*pair)
    for form in forms:
        expected.check(sweep, apply(form, sweep, team))
    fill = partial(fill_uniform, low=lowest_input(case.op))
    return prepare_map(forms, expected, case.shape[0], fill, team)
