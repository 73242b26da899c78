"""Wrong answers that a release recorded, each with the right one. The changelog names them all."""

_NODES = "compare nodes fast slow parse --format"

# By record: the path of keys to each wrong value, and the value that must be given now.
CORRECTIONS = {
    # It set one node's r20 against the other's r30. At r20, which both measured, they are equal.
    "0.2.0/history_commands.json": {
        (f"{_NODES} json", "prints", "verdict"): "unchanged",
        (f"{_NODES} json", "prints", "passed"): True,
        (f"{_NODES} json", "prints", "suites", 0, "change"): 0.0,
        (f"{_NODES} json", "prints", "cases", 0, "verdict"): "unchanged",
        (f"{_NODES} json", "prints", "cases", 0, "change"): 0.0,
        (f"{_NODES} json", "prints", "cases", 0, "head"): 0.09975,
        (f"{_NODES} csv", "prints", 0, "verdict"): "unchanged",
        (f"{_NODES} csv", "prints", 0, "change"): 0.0,
        (f"{_NODES} csv", "prints", 0, "head"): 0.09975,
    },
}


def correct(record, name):
    """Put the right answers into a record that has been read."""
    for (*parents, key), value in CORRECTIONS.get(name, {}).items():
        place = record
        for parent in parents:
            place = place[parent]
        assert place[key] != value, f"{name} needs no correction of {key}"
        place[key] = value
