"""Turns an observation into a record, by taking out whatever a release does not promise."""

from releases.comparison import OR_FEWER, OR_MORE

# These fields hold sentences for people, which any release may reword, add or leave out.
PROSE = dict.fromkeys(
    ("advice", "doubt", "evidence", "found", "log", "note", "output", "reason", "summary"),
    "<text or null>",
) | dict.fromkeys(("problem", "reproduce"), "<text or null>")
# Any release may work out its intervals in a better way.
INTERVALS = dict.fromkeys(("low", "high", "confidence"), "<number or null>")


class MayGrow(list):
    """A list to which a later release may add, such as an option's choices."""


class MayShrink(list):
    """A list from which a later release may remove, such as the required options."""


def promised(observed, varying):
    """Return the record of an observation. `varying` maps field names to their placeholders."""
    if isinstance(observed, dict):
        return _promised_fields(observed, varying)
    if not isinstance(observed, list):
        return observed
    items = [promised(item, varying) for item in observed]
    if isinstance(observed, MayGrow):
        distinct = [item for index, item in enumerate(items) if item not in items[:index]]
        return [*distinct, OR_MORE]
    if isinstance(observed, MayShrink):
        return [*items, OR_FEWER]
    return items


def _promised_fields(observed, varying):
    record = {}
    for name, value in observed.items():
        # CSV spreads an object over columns such as `environment.os`. Where the object varies,
        # so does the set of those columns.
        *parents, field = name.split(".")
        if not any(parent in varying for parent in parents):
            record[name] = varying[field] if field in varying else promised(value, varying)
    return record
