"""Reads Go's own profiles, as `go tool pprof -raw` prints them."""

import re
from collections.abc import Iterator

from benchfleet.agent.profilers.stacks import Frame, Stack

_SAMPLE = re.compile(r"^ *([\d ]+): ([\d ]+)$", re.MULTILINE)
_LOCATION = re.compile(r" *(?:(\d+): 0x\w+ (?:M=\d+ )?)?(\S+) (.*?):(\d+)(?::\d+)? s=\d+.*")
_CALLS_BENCHMARK = re.compile(r"testing\.\(\*B\)\.(runN|RunParallel\.func\d+)")
_OF_GO = ("runtime.", "runtime/pprof.", "context.")  # What Go itself does around a benchmark.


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


def is_of_benchmark(stack: Stack) -> bool:
    """Return whether a stack is a benchmark's work, and not that of the program around it.

    Go runs each benchmark from within another, so its own printing has `runN` in the stack too.
    """
    names = [frame.name for frame in stack]
    if in_testing := [at for at, name in enumerate(names) if name.startswith("testing.")]:
        caller, *called = names[in_testing[-1] :]
        is_called = bool(called and _CALLS_BENCHMARK.fullmatch(caller))
        return is_called and not called[0].startswith(_OF_GO)
    # It is a goroutine of the project's, or is so deep that Go has cut its callers off.
    is_around = any(name == "runtime.main" or name.startswith("runtime/pprof.") for name in names)
    return not is_around and not all(name.startswith(_OF_GO) for name in names)
