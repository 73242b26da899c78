"""Console output, which may mix the lines of several harnesses with anything else.

Every line is offered to every harness. A line that none takes is compared with the signs of
results and failures, which know nothing of the harnesses' rules, and is named if it shows one.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Protocol

from benchfleet.agent.formats import go, go_events, others, rust
from benchfleet.agent.formats.entry import Entry
from benchfleet.agent.formats.records import Record, failed

UNNAMED_FAILURE = "the benchmarks' run"  # The case of a failure that names no benchmark.

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z ")  # Before each line of a CI job's log.
# The signs are matched from a line's start, which is many times as quick as a search for them all.
_FIGURE = re.compile(
    r"(?=.*/[oi]).*\d ?([nuµμm]?s|sec|cycles)/(op|it|iter)\b"
    r"|(?=.*/[snum]).*\d ?(ops?|iters?)/(s|sec|[num]s)\b"
    r"|.*s(?<=[\d ][ nuµm]s) +[\d.]+ [nuµm]?s +\d"  # A row of Google Benchmark's.
    r"|.*time: +\[\d|.*bench: +\d|\W*Benchmark(?![a-z])\S+\s+\d|.*<BenchmarkResults"
    r'|.*"(real_time|primaryMetric|avg_ts|median|latency|unit|checkasmVersion)" ?: ?[\d{"]'
)
_SIGNALS = "(Segmentation fault|Illegal instruction|Bus error|Aborted|Killed|Terminated)"
_FAILURE = re.compile(
    r"FAIL(ED)?\b|Traceback \(most recent|Exception in thread|terminate called|##\[error\]"
    r"|error: (bench failed|could not compile|\d+ targets? failed)|g?make(\[\d+\])?: \*\*\* "
    r"|exit status [1-9]|.*panicked at |.*has overflowed its stack|.*ERROR OCCURRED: |.*panic: "
    rf"|(.* (?<=[:\d] ))?{_SIGNALS}($|:| \(|  )"
)
_GO_PANIC = "panic: "
_SEARCHED = 1000  # Characters at each end of a line.


class Harness(Protocol):
    @property
    def busy(self) -> bool:
        """Whether a benchmark is under way, so that the harness will tell if that one failed."""

    def take(self, number: int, text: str, whole: bool) -> bool:
        """Read a line, and return whether one of the records will account for it."""

    def records(self) -> Iterator[Record]: ...


def read(lines: Iterable[str], beside_results: bool = False) -> Iterator[Record]:
    """Yield the records of lines that still have their endings.

    With `beside_results`, the lines are those around a table or a document of results.
    """
    harnesses: tuple[Harness, ...] = (go.Harness(), rust.Libtest(), rust.Criterion())
    unexplained: tuple[int, str] | None = None
    for number, line in go_events.unwrapped(enumerate(lines, 1)):
        whole, text = line.endswith(("\n", "\r")), _plain(line)
        if not text:
            continue
        busy = any(harness.busy for harness in harnesses)
        if text == "PASS" and unexplained and _GO_PANIC in unexplained[1]:
            unexplained = None  # A test logged one from which it recovered.
        if [harness for harness in harnesses if harness.take(number, text, whole)]:
            continue
        text = text.strip()
        text = text if len(text) < 2 * _SEARCHED else f"{text[:_SEARCHED]} {text[-_SEARCHED:]}"
        if _FAILURE.match(text):
            unexplained = unexplained or (None if busy else (number, text[:300]))
            yield Record(f"line {number}", why_not=f"it shows a failure: {text[:200]}")
        elif name := others.name_in(text):
            yield Record(f"line {number}", why_not=f"benchfleet does not read {name}")
        elif _FIGURE.match(text):
            yield Record(f"line {number}", why_not=f"it looks like a result: {text[:200]}")
    measured, broken = beside_results, False
    for record in (record for harness in harnesses for record in harness.records()):
        measured |= bool(record.entries)
        broken |= any(entry.status.broken for entry in record.entries)
        yield record
    if unexplained and measured and not broken:  # Whatever was still to run is missing.
        yield Record(f"line {unexplained[0]}", [failed(UNNAMED_FAILURE, unexplained[1])])


def entries(printed: str) -> list[Entry]:
    return [entry for record in read(printed.splitlines(True)) for entry in record.entries]


def _plain(line: str) -> str:
    text = line.rstrip("\r\n")
    if stamp := _TIMESTAMP.match(text):
        text = text[stamp.end() :]
    return _COLOUR.sub("", text) if "\x1b" in text else text
