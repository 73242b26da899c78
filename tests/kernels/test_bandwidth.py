import itertools

import pytest

from benchfleet.kernels import catalog
from benchfleet.kernels.bandwidth import prepare_bandwidth
from benchfleet.kernels.buffers import address, allocate
from benchfleet.kernels.harness import WrongResult, even_part
from benchfleet.kernels.vector.dtypes import F32, U8


@pytest.mark.parametrize("size", ["1KiB", "1.5KiB", "7.3KiB", "333KiB"])
@pytest.mark.parametrize("op", ["read", "write", "copy", "triad", "latency"])
def test_each_sweep_passes_its_check(op, size, team):
    assert prepare_bandwidth.prepare(catalog.parse(f"bandwidth/{op}/{size}"), team).sample(3) > 0


@pytest.mark.parametrize("op", ["read", "write", "copy", "triad"])
def test_a_sweep_that_stops_a_line_short_is_wrong(op, team, monkeypatch):
    honest = team.sampler

    def short(kernel, arguments, **options):
        return honest(kernel, [(words - 8, *rest) for words, *rest in arguments], **options)

    monkeypatch.setattr(team, "sampler", short)
    with pytest.raises(WrongResult):
        prepare_bandwidth.prepare(catalog.parse(f"bandwidth/{op}/12KiB"), team)


def test_bytes_are_counted_as_stream_does_and_summed_over_threads():
    assert catalog.cost(catalog.parse("bandwidth/triad/24KiB"), 4).work == {
        "bytes/s": 4 * 24 * 1024
    }


def test_arrays_are_aligned_and_do_not_alias():
    first, second = allocate((F32, 1024), (U8, 4096))
    assert address(first) % 64 == address(second) % 64 == 0
    assert (address(second) - address(first)) % 4096 != 0
    assert address(second) >= address(first) + first.nbytes


def test_parts_cover_everything_once():
    for count, parts, multiple in itertools.product((0, 1, 100, 1000), (1, 3, 64), (1, 16)):
        covered = [
            index
            for part in range(parts)
            for index in range(count)[even_part(count, part, parts, multiple)]
        ]
        assert covered == list(range(count))
