"""Written for pytest-benchmark, and run by benchfleet as they are."""

import checksum


def test_fnv1a_of_a_word(benchmark):
    assert benchmark(checksum.fnv1a, b"foobar") == 0xBF9CF968
