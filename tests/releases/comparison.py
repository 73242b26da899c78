"""Compares what benchfleet does now with the record of a release.

A record is JSON, and these are its rules:

- An object may gain fields. Each recorded field must still be there.
- A list must keep its length and its order, unless its last item is `"<or more>"` or
  `"<or fewer>"`. Then it may gain or lose items, and their order does not matter.
- A placeholder, such as `"<number>"` or `"<text or null>"`, stands for any value of that type.
- Any other value must be the same. Numbers may differ by rounding.
"""

import math

OR_MORE = "<or more>"
OR_FEWER = "<or fewer>"
TYPES = {"text", "number", "boolean", "list", "object", "null"}


def find_breaks(recorded, observed, where="record"):
    """Return a sentence for each place where `observed` does not keep to `recorded`."""
    if allowed := _placeholder_types(recorded):
        same = _type_of(observed) in allowed
    elif _type_of(recorded) != _type_of(observed):
        same = False
    elif isinstance(recorded, dict):
        return _object_breaks(recorded, observed, where)
    elif isinstance(recorded, list):
        return _list_breaks(recorded, observed, where)
    elif _type_of(recorded) == "number":
        same = math.isclose(recorded, observed, rel_tol=1e-9)
    else:
        same = recorded == observed
    return [] if same else [f"{where} was {recorded!r}, and is now {observed!r}"]


def _object_breaks(recorded, observed, where):
    breaks = []
    for name, value in recorded.items():
        if name in observed:
            breaks += find_breaks(value, observed[name], f"{where} > {name}")
        else:
            breaks.append(f"{where} > {name} is gone")
    return breaks


def _list_breaks(recorded, observed, where):
    if recorded[-1:] == [OR_MORE]:
        return [
            f"{where} has lost {item!r}"
            for item in recorded[:-1]
            if all(find_breaks(item, candidate) for candidate in observed)
        ]
    if recorded[-1:] == [OR_FEWER]:
        return [f"{where} has gained {item!r}" for item in observed if item not in recorded[:-1]]
    if len(recorded) != len(observed):
        return [f"{where} had {len(recorded)} items, and now has {len(observed)}: {observed!r}"]
    breaks = []
    for index, (old, new) in enumerate(zip(recorded, observed, strict=True)):
        breaks += find_breaks(old, new, f"{where}[{index}]")
    return breaks


def _placeholder_types(value):
    """Return the types that a placeholder allows, or None if the value is not a placeholder."""
    if isinstance(value, str) and value.startswith("<") and value.endswith(">"):
        names = set(value[1:-1].split(" or "))
        if names <= TYPES:
            return names
    return None


def _type_of(value):
    match value:
        case None:
            return "null"
        case bool():
            return "boolean"
        case int() | float():
            return "number"
        case str():
            return "text"
        case list():
            return "list"
        case dict():
            return "object"
    raise TypeError(f"{value!r} is not JSON")
