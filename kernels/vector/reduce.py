"""Reductions across the lanes of vectors."""

from collections.abc import Callable, Sequence

from benchfleet.kernels.vector.vec import Vec

Combine = Callable[[Vec, Vec], Vec]  # Associative and commutative, such as a sum or a maximum.


def fold(x: Vec, combine: Combine) -> Vec:
    """Combine a vector's lanes into one."""
    while x.lanes > 1:
        x = combine(*x.split(x.lanes // 2))
    return x


def spread(x: Vec, lanes: int) -> Vec:
    """Return a vector's first lane in each of so many lanes."""
    return x.shuffle([0] * lanes)


def fold_each(vectors: Sequence[Vec], combine: Combine) -> Vec:
    """Return a vector whose lane i combines the lanes of vectors[i].

    There is one vector, or as many as each has lanes. Many share their shuffles: each step
    merges two vectors into one, in which both have half as many lanes as before.
    """
    if len(vectors) == 1:
        return fold(vectors[0], combine)
    lanes, run = vectors[0].lanes, 1
    while len(vectors) > 1:
        # Lanes `run` apart are combined: the first vector's into the lower, the second's above.
        low = [lane - run + lanes if lane & run else lane for lane in range(lanes)]
        high = [lane + lanes if lane & run else lane + run for lane in range(lanes)]
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [combine(a.shuffle(low, b), a.shuffle(high, b)) for a, b in pairs]
        run *= 2
    return vectors[0]
