"""The tests of `benchfleet check` that need compiled code. Each returns plain lists and dicts."""
