"""Written by benchmarks/fit_coefficients.py. The constant term comes first."""

TANH_LIMIT = 9.0
ROUGH_TANH_LIMIT = 4.0
GELU_LIMIT = 6.0

# 2^f on [0, 1]; relative error 2.7e-03.
EXP2_2 = (
    1.0,
    0.660233972,
    0.339766028,
)

# 2^f on [0, 1]; relative error 1.0e-04.
EXP2_3 = (
    1.0,
    0.695424348,
    0.226307682,
    0.0782679701,
)

# 2^f on [0, 1]; relative error 3.3e-06.
EXP2_4 = (
    1.0,
    0.693032121,
    0.241379763,
    0.052032369,
    0.0135557472,
)

# 2^f on [0, 1]; relative error 9.2e-08.
EXP2_5 = (
    1.0,
    0.693151739,
    0.240159271,
    0.055818676,
    0.0089909951,
    0.00187931865,
)

# tanh x = x·P(x²) ÷ Q(x²) to TANH_LIMIT; relative error 2.1e-08.
TANH_P = (
    1.0,
    0.133839803,
    0.00349899614,
    2.06612636e-05,
    1.34198235e-08,
)

# Its denominator.
TANH_Q = (
    1.0,
    0.467173018,
    0.0258902066,
    0.000329103847,
    7.80472996e-07,
)

# tanh x = x·P(x²) ÷ Q(x²) to ROUGH_TANH_LIMIT; relative error 4.1e-04.
ROUGH_TANH_P = (
    1.0,
    0.0833370105,
)

# Its denominator.
ROUGH_TANH_Q = (
    1.0,
    0.415270649,
    0.00663811975,
)

# log(1 + f) = f·P(f) on [−0.25, 0.5]; absolute error 4.4e-08.
LOG1P = (
    1.0,
    -0.500002348,
    0.333295692,
    -0.249765011,
    0.201217702,
    -0.173859813,
    0.140196354,
    -0.06471026,
)

# log₂ Φ(−a) up to GELU_LIMIT; absolute error in gelu 8.2e-08.
LOG2_TAIL = (
    -1.0,
    -1.15114708,
    -0.458915688,
    -0.0532381844,
    0.00797746112,
    -0.000739873694,
    2.99241241e-05,
)
