"""Reads Go's own profiles, as `go tool pprof -raw` prints them."""

import re
from collections.abc import Iterator

from benchfleet.agent.profilers.stacks import Frame, Stack

_SAMPLE = re.compile(r"^ *([\d ]+): ([\d ]+)$", re.MULTILINE)
_LOCATION = re.compile(r" *(?:(\d+): 0x\w+ (?:M=\d+ )?)?(\S+) (.*?):(\d+)(?::\d+)? s=\d+.*")


def stacks(text: str, column: str) -> Iterator[tuple[Stack, float]]:
    """Yield each stack with its value in a column, such as "samples" or "alloc_space"."""
    samples, _, rest = text.partition("Samples:\n")[2].partition("\nLocations\n")
    columns = [name.partition("/")[0] for name in samples.partition("\n")[0].split()]
    locations, number = dict[str, Stack](), ""
    for place in filter(None, map(_LOCATION.fullmatch, rest.splitlines())):
        number = place[1] or number  # A line without one names the caller of an inlined function.
        locations[number] = (Frame(place[2], place[3], int(place[4])), *locations.get(number, ()))
    for values, numbers in _SAMPLE.findall(samples):
        stack = sum((locations.get(number, ()) for number in reversed(numbers.split())), ())
        yield stack, float(values.split()[columns.index(column)])
