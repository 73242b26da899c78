"""Fit the polynomials of kernels/unary/coefficients.py, and print that file.

    python benchmarks/fit_coefficients.py > kernels/unary/coefficients.py

Each fit minimises the largest weighted error, by Lawson's reweighted least squares.
"""

import textwrap

import numpy as np
from numpy.polynomial.polynomial import polyval, polyvander
from scipy.special import log_ndtr, ndtr

# Each fit covers magnitudes up to its limit, and the kernel clamps its argument there.
TANH_LIMIT, ROUGH_TANH_LIMIT, GELU_LIMIT = 9.0, 4.0, 6.0
PIECES = 32  # Of a piecewise polynomial. Piece i covers what lies within half a step of i steps.
TANH_STEP, GELU_STEP = 37 / 128, 3 / 16


def grid(low, high):
    """Return 4,000 Chebyshev points, which are densest near the ends and include neither."""
    return low + (high - low) * (1 - np.cos(np.linspace(0, np.pi, 4002)[1:-1])) / 2


def minimax(basis, values, weight, denominator=lambda solution: 1.0):
    """Return the solution with the least maximum weighted error, and that error."""
    emphasis, scale = np.ones(len(values)), weight
    for _ in range(2000):
        rows = scale * np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * rows[:, None], values * rows, rcond=None)[0]
        scale = weight / denominator(solution)
        error = np.abs(basis @ solution - values) * scale
        emphasis *= error
        emphasis = np.maximum(emphasis / emphasis.max(), 1e-12)  # A zero could never grow again.
    return solution, error.max()


def exp2(degree):
    """Fit 2^f as 1 + f + f·(f − 1)·q(f), exact at both ends, so that pieces join without a jump."""
    f = grid(0, 1)
    basis = polyvander(f, degree - 2) * (f * (f - 1))[:, None]
    q, error = minimax(basis, 2**f - 1 - f, 2**-f)
    coefficients = np.convolve(q, [0, -1, 1])
    coefficients[:2] += 1
    return coefficients, error


def tanh(top, bottom, limit):
    """Fit tanh x as x·P(x²) ÷ Q(x²), with P(0) = Q(0) = 1."""
    x = grid(0, limit)
    ratio, square = np.tanh(x) / x, (x / limit) ** 2
    powers = polyvander(square, max(top, bottom))
    basis = np.hstack([powers[:, 1 : top + 1], -ratio[:, None] * powers[:, 1 : bottom + 1]])
    found, error = minimax(
        basis, ratio - 1, 1 / ratio, lambda fit: polyval(square, [1, *fit[top:]])
    )
    p, q = (np.array([1, *part]) for part in (found[:top], found[top:]))
    return [terms / limit ** (2 * np.arange(len(terms))) for terms in (p, q)], error


def log1p(degree):
    """Fit log(1 + f) as f·P(f), with P(0) = 1."""
    f = grid(-0.25, 0.5)
    found, error = minimax(polyvander(f, degree)[:, 2:], np.log1p(f) - f, np.ones_like(f))
    return [1, *found], error


def log2_tail(degree):
    """Fit log₂ Φ(−a), weighting each error by its effect on gelu."""
    a = grid(0, GELU_LIMIT)
    weight = np.maximum(a * ndtr(-a) * np.log(2), 1e-7)
    found, error = minimax(polyvander(a, degree)[:, 1:], log_ndtr(-a) / np.log(2) + 1, weight)
    return [-1, *found], error


def pieces(function, step, degree, *, centred, relative):
    """Fit an odd or even function that is 0 at 0, piece by piece. The last piece is its limit.

    A `centred` piece is a polynomial in the distance from its centre, which rounds less.
    """
    table, errors = [], []
    for index in range(PIECES - 1):
        a = grid(max(0, index - 0.5) * step, (index + 0.5) * step)[::10]
        basis = polyvander(a - centred * index * step, degree)[:, index == 0 :]
        found, error = minimax(basis, function(a), 1 / function(a) if relative else np.ones_like(a))
        table.append(found if index else [0, *found])
        errors.append(error)
    return np.transpose([*table, [function(np.float64(100)), *[0] * degree]]), max(errors)


def show_table(name, table, comment):
    print(f"\n# {comment}\n# fmt: off\n{name} = (")
    for row in table:
        text = ", ".join(repr(float(f"{coefficient:.9g}")) for coefficient in row)
        print(textwrap.fill(f"({text}),", 100, initial_indent=" " * 4, subsequent_indent=" " * 5))
    print(")\n# fmt: on")


def show(name, coefficients, comment):
    print(f"\n# {comment}\n{name} = (")
    for coefficient in coefficients:
        print(f"    {float(f'{coefficient:.9g}')!r},")
    print(")")


def main():
    print('"""Written by benchmarks/fit_coefficients.py. The constant term comes first."""\n')
    print(f"{TANH_LIMIT = }\n{ROUGH_TANH_LIMIT = }\n{GELU_LIMIT = }")
    print(f"{TANH_STEP = }\n{GELU_STEP = }")
    for degree in (2, 3, 4, 5):
        found, error = exp2(degree)
        show(f"EXP2_{degree}", found, f"2^f on [0, 1]; relative error {error:.1e}.")
    for name, *shape in (("TANH", 4, 4, TANH_LIMIT), ("ROUGH_TANH", 1, 2, ROUGH_TANH_LIMIT)):
        (p, q), error = tanh(*shape)
        show(
            f"{name}_P", p, f"tanh x = x·P(x²) ÷ Q(x²) to {name}_LIMIT; relative error {error:.1e}."
        )
        show(f"{name}_Q", q, "Its denominator.")
    found, error = log1p(8)
    show("LOG1P", found, f"log(1 + f) = f·P(f) on [−0.25, 0.5]; absolute error {error:.1e}.")
    found, error = log2_tail(6)
    show("LOG2_TAIL", found, f"log₂ Φ(−a) up to GELU_LIMIT; absolute error in gelu {error:.1e}.")
    table, error = pieces(np.tanh, TANH_STEP, 5, centred=True, relative=True)
    show_table("TANH_PIECES", table, f"tanh a, by power and piece; relative error {error:.1e}.")
    table, error = pieces(lambda a: -a * ndtr(-a), GELU_STEP, 4, centred=False, relative=False)
    show_table("GELU_PIECES", table, f"gelu(−a), by power and piece; absolute error {error:.1e}.")


if __name__ == "__main__":
    main()
