"""A round-robin tournament: every two of some members meet once, and none twice in a round."""


def rounds_for(members: int) -> int:
    return members - 1 + members % 2 if members > 1 else 0


def partner(member: int, round_: int, members: int) -> int | None:
    """Return whom a member meets in a round. Of an odd number, one sits out each time."""
    fixed = rounds_for(members)  # It stands in the middle, and the others go round it.
    other = (2 * round_ - member) % fixed
    met = round_ if member == fixed else fixed if other == member else other
    return met if met < members else None
