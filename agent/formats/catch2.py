"""The XML of Catch2 2 and 3. A case is TEST/SECTION/BENCHMARK, and its value is the mean."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Entry, Origin, facts
from benchfleet.agent.formats.records import Record, with_namesakes_apart
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.names import told_apart

_PROBLEMS = ("FatalErrorCondition", "Exception", "Failure", "Expression[@success='false']/Original")
_OPENING = re.compile(r"(^|[\r\n])\s*<(\?xml |Catch|testsuite)")
_START = re.compile(r"<\?xml |<Catch(2TestRun)?[\s>]|<testsuites?\b")
_END = re.compile(r"</Catch(2TestRun)?>")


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
    root = _parsed(text)
    return root.get("name"), _results(root)


def _parsed(text: str) -> ElementTree.Element:
    try:
        root = ElementTree.fromstring(text[max(0, text.find("<?xml")) : text.rfind(">") + 1])
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise BadInput(f"its XML is broken or cut short: {error}") from None
    if root.tag not in ("Catch", "Catch2TestRun"):
        known = "JUnit XML, which holds no benchmarks" if root.tag.startswith("testsuite") else ""
        raise BadInput(f"it is {known or f'XML of <{root.tag}>'}: only Catch2's (-r xml) is read")
    return root


def _results(root: ElementTree.Element) -> list[Result]:
    found, position = [], 0
    for test in root.iter("TestCase"):
        name, file, failure = test.get("name", ""), test.get("filename", ""), _failure(test)
        benchmarks = list(_benchmarks(test, name))
        labels = told_apart([label for label, _ in benchmarks])
        for label, (_, element) in zip(labels, benchmarks, strict=True):
            found.append(Result(name, file, label, *_outcome(element, failure), position))
            position += 1
        if failure and not benchmarks:
            found.append(Result(name, file, name, None, failure))
    return found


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


def recognises(opening: str) -> bool:
    return bool(_OPENING.search(opening))


def read(text: str) -> tuple[list[Record], str]:
    """Return the records of each document in a text, and the text with only their lines emptied."""
    records, around, position = list[Record](), [], 0
    while start := _START.search(text, position):
        end = found.end() if (found := _END.search(text, start.start())) else len(text)
        records += _records(_parsed(text[start.start() : end]))
        around += [text[position : start.start()], "\n" * text.count("\n", start.start(), end)]
        position = end
    return with_namesakes_apart(records), "".join([*around, text[position:]])


def _records(root: ElementTree.Element) -> Iterator[Record]:
    origin = Origin(environment=facts(program=root.get("name")))
    for result in _results(root):
        status = Status.FAILED if result.failure else Status.OK
        entry = Entry(result.name, origin, result.seconds, status=status, reason=result.failure)
        entry.statistic = None if result.failure else "mean"
        yield Record.of(entry)
    for test in root.iter("TestCase"):
        for skip in test.iter("Skip"):
            name, said = test.get("name", ""), (skip.text or "").strip()
            why = f"the test skips itself, or a section: {said[:200] or 'it gives no reason'}"
            yield Record(f'"{name[:100]}"', (), why, name)
