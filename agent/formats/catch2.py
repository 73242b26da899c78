"""The XML of Catch2 2 and 3. A case is TEST/SECTION/BENCHMARK, and its value is the mean."""

import math
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Entry, Origin, facts
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.names import told_apart

_PROBLEMS = ("FatalErrorCondition", "Exception", "Failure", "Expression[@success='false']/Original")


class Result(NamedTuple):
    test: str
    file: str
    name: str
    seconds: float | None
    failure: str | None = None
    calls: int = 0
    position: int = -1  # Among the benchmarks that the process ran; -1 for a test that has none.


def results(text: str) -> tuple[str | None, list[Result]]:
    """Return the program's name and its results, with one for each test that failed before any."""
    try:
        root = ElementTree.fromstring(text[max(0, text.find("<?xml")) : text.rfind(">") + 1])
    except ElementTree.ParseError as error:
        raise BadInput(f"its XML is broken or cut short: {error}") from None
    if root.tag not in ("Catch", "Catch2TestRun"):
        known = "JUnit XML, which holds no benchmarks" if root.tag.startswith("testsuite") else ""
        raise BadInput(f"it is {known or f'XML of <{root.tag}>'}: only Catch2's (-r xml) is read")
    found, position = [], 0
    for test in root.iter("TestCase"):
        name, file, failure = test.get("name", ""), test.get("filename", ""), _failure(test)
        own = list(_benchmarks(test, name))
        for label, (_, element) in zip(told_apart([label for label, _ in own]), own, strict=True):
            found.append(Result(name, file, label, *_outcome(element, failure), position))
            position += 1
        if failure and not own:
            found.append(Result(name, file, name, None, failure))
    return root.get("name"), found


def _benchmarks(
    parent: ElementTree.Element, path: str
) -> Iterator[tuple[str, ElementTree.Element]]:
    for child in parent:
        if child.tag == "Section":
            yield from _benchmarks(child, f"{path}/{child.get('name')}")
        elif child.tag == "BenchmarkResults":
            yield f"{path}/{child.get('name')}", child


def _failure(test: ElementTree.Element) -> str | None:
    if test.find("OverallResult[@success='false']") is None:
        return None
    texts = (test.findtext(f".//{problem}", "").strip() for problem in _PROBLEMS)
    return f"its test failed: {next(filter(None, texts), 'see its output')}"


def _outcome(
    element: ElementTree.Element, failure: str | None
) -> tuple[float | None, str | None, int]:
    if (failed := element.find("failed")) is not None:
        return None, failed.get("message") or "it threw an exception", 0
    if failure or (mean := element.find("mean")) is None:
        return None, failure or "it has no mean", 0
    try:
        seconds = float(mean.get("value", "")) * 1e-9
        calls = int(element.get("samples", 1)) * int(element.get("iterations", 1))
    except ValueError:
        raise BadInput(f'"{element.get("name")}" has a figure that is not a number') from None
    return (seconds, None, calls) if math.isfinite(seconds) else (None, f"its mean is {seconds}", 0)


def read(text: str) -> list[Entry]:
    program, found = results(text)
    origin, found = (
        Origin(environment=facts(program=program)),
        [own for own in found if own.position >= 0],
    )
    return [
        Entry(
            name,
            origin,
            own.seconds,
            status=Status.FAILED if own.failure else Status.OK,
            reason=own.failure,
        )
        for name, own in zip(told_apart([own.name for own in found]), found, strict=True)
    ]
