"""Recovers the text that `go test -json` has cut into events."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from benchfleet.agent.errors import BadInput

EVENT = re.compile(r'\{ ?("Time": ?"[^"]*", ?)?"(Action|ImportPath)":')

Numbered = tuple[int, str]


def unwrapped(lines: Iterable[Numbered]) -> Iterator[Numbered]:
    """Yield the lines in the events, package by package. Any other line passes as it is."""
    by_package = defaultdict[str, list[Numbered]](list)
    for number, line in lines:
        if not EVENT.match(line):
            yield number, line
            continue
        try:
            event = json.loads(line)
        except ValueError as error:
            if line.endswith(("\n", "\r")):
                raise BadInput(f"line {number} is a broken event of go test: {error}") from None
            yield from _joined([part for parts in by_package.values() for part in parts])
            yield number, "fatal error: the output of go test is cut short\n"
            return
        package = str(event.get("Package"))
        by_package[package].append((number, str(event.get("Output", ""))))
        if event.get("Action") in ("pass", "fail", "skip") and "Test" not in event:
            yield from _joined(by_package.pop(package))
    for parts in by_package.values():
        yield from _joined(parts)


def _joined(parts: list[Numbered]) -> Iterator[Numbered]:
    """Yield whole lines, each under the number of the event that ends it."""
    begun = list[str]()
    for number, part in parts:
        *ended, rest = part.split("\n")
        for end in ended:
            yield number, "".join([*begun, end, "\n"])
            begun = []
        begun.append(rest)
    if any(begun):
        yield parts[-1][0], "".join(begun)
