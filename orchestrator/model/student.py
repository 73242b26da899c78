"""Student's t distribution. SciPy is loaded on first use, since most commands never need it."""

from functools import lru_cache


@lru_cache(maxsize=1024)
def t_quantile(freedom: float, probability: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, probability))


def t_probability(freedom: float, t: float) -> float:
    """Return the chance of a value below `t`."""
    from scipy.special import stdtr

    return float(stdtr(freedom, t))
