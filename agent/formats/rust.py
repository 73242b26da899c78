"""What `cargo bench` prints: the lines of Rust's own harness, and those of criterion."""

import re
from collections import Counter
from collections.abc import Iterator

from benchfleet.agent.formats.entry import Entry
from benchfleet.agent.formats.records import Record, failed, with_namesakes_apart
from benchfleet.agent.formats.units import conversion, metric_for

_PANIC = re.compile(r"thread '[^']*'(?: \(\d+\))? (panicked at .*|has overflowed its stack)")
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_NO_FIGURE = "it began, and its figure never came"

_TEST = re.compile(r"test (.+?) \.\.\.(?: (.*))?")
_BENCH = re.compile(
    r"bench: +([0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?) (\S+) \(\+/- [0-9,.]+\)(?: = ([0-9]+) MB/s)?$"
)
_CAPTURED = re.compile(r"---- (.+) stdout ----")
_BLOCK = re.compile(r"running [0-9]+ tests?")
_SUMMARY = re.compile(r"test result: (ok|FAILED)\. .*")

_PROGRESS = re.compile(
    r"Benchmarking (.+): (Warming up for|Collecting \d|Analyzing$|Complete \().*"
)
_ESTIMATE = re.compile(rf" *\[{_NUMBER} +\S+ +({_NUMBER}) +(\S+) +{_NUMBER} +[^\s\]]+\]")
_CHANGE = re.compile(r"(time|thrpt): +\[\S+% ")
# The only unit that is not ASCII, as it looks once PowerShell has taken it for another code page.
_MICROSECONDS = re.compile(r"[^\x00-\x7f]{1,3}s")


class _Panics:
    """Watches for panics, by which a failure gets its reason."""

    def __init__(self) -> None:
        self.last: str | None = None
        self._message_follows = False  # Since Rust 1.73, it is on the next line.

    def take(self, text: str) -> bool:
        """Return whether the line is a part of a panic."""
        if self._message_follows:
            self.last, self._message_follows = f"{self.last} {text[:200]}", False
        elif "thread '" in text and (panic := _PANIC.search(text[-1000:])):
            self.last, self._message_follows = f"it {panic[1][:200]}", text.endswith(":")
        else:
            return False
        return True


class Libtest:
    """Reads `test NAME ... bench: N ns/iter`, which the bencher crate and criterion print too."""

    def __init__(self) -> None:
        self._records: list[Record] = []
        self._ignored: list[Record] = []
        self._panics = _Panics()
        self._open: tuple[int, str] | None = None  # A name whose outcome is still to come.
        self._block: int | None = None  # The line of a "running N tests" that has no summary yet.
        self._in_block: dict[str, Entry] = {}
        self._captured: Entry | None = None  # The failure whose output is being shown.
        self._ignored_in_block: list[tuple[int, str]] = []

    @property
    def busy(self) -> bool:
        return bool(self._open or self._block)

    def take(self, number: int, text: str, whole: bool) -> bool:
        if self._panics.take(text := text.strip()) and self._captured:
            self._captured.reason = self._panics.last
        if captured := _CAPTURED.fullmatch(text):
            entry = self._in_block.get(captured[1])
            self._captured = entry if entry and entry.status.broken else None
        elif _BLOCK.fullmatch(text):
            self._end_block("the output ends before its summary")
            self._block = number
        elif summary := _SUMMARY.fullmatch(text):
            self._block = self._block or number
            self._end_block(text if summary[1] == "FAILED" else None)
        elif text.startswith("test ") and (test := _TEST.fullmatch(text)):
            self._give_up()
            self._open = number, test[1].strip()
            self._take_outcome(test[2] or "")
        else:
            return self._take_outcome(text)
        return True

    def _take_outcome(self, text: str) -> bool:
        if not self._open:
            return False
        number, name = self._open
        if bench := "bench:" in text and _BENCH.search(text[-200:]):
            entry = _measured(name, bench[1].replace(",", ""), bench[2], "median")
            entry.rates = {"bytes/s": float(bench[3]) * 1e6} if bench[3] else {}
            self._add(number, entry)
        elif text.startswith("FAILED"):
            self._add(number, failed(name, self._panics.last or "cargo bench reports it FAILED"))
        elif text.partition(",")[0] == "ignored":
            self._ignored_in_block.append((number, name))
        elif text != "ok":
            return False
        self._open = None
        return True

    def _add(self, number: int, entry: Entry) -> None:
        self._records.append(Record(f"line {number}", [entry]))
        self._in_block[entry.case], self._panics = entry, _Panics()

    def _give_up(self) -> None:
        if self._open:
            self._add(self._open[0], failed(self._open[1], self._panics.last or _NO_FIGURE))
        self._open = None

    def _end_block(self, failure: str | None) -> None:
        self._give_up()
        broken = any(entry.status.broken for entry in self._in_block.values())
        if self._block and failure and not broken:
            self._add(self._block, failed("cargo bench", self._panics.last or failure))
        # `cargo bench` calls each unit test ignored, and an ignored benchmark looks the same.
        if (ignored := self._ignored_in_block) and not self._in_block:
            why = f'"{ignored[0][1][:100]}" is ignored, like all {len(ignored)} of its target'
            self._ignored.append(Record(f"line {ignored[0][0]}", why_not=why))
        elif ignored:
            self._ignored += [
                Record(f"line {number}", (), f'"{name[:100]}" is ignored', name)
                for number, name in ignored
            ]
        self._block, self._captured, self._panics = None, None, _Panics()
        self._in_block, self._ignored_in_block = {}, []

    def records(self) -> Iterator[Record]:
        self._end_block("the output ends before its summary")
        yield from with_namesakes_apart(self._records)
        yield from self._ignored


class Criterion:
    """Reads the estimate of each `NAME time: [low estimate high]`."""

    def __init__(self) -> None:
        self._records: list[Record] = []
        self._panics = _Panics()
        self._above = ""  # A long name is on the line above its time.
        # A log may have its standard error, with the progress, before or after the results.
        self._begun, self._finished = Counter[str](), Counter[str]()
        self._current: str | None = None
        self._last_seen: dict[str, tuple[int, str | None]] = {}  # With any panic that followed.

    @property
    def busy(self) -> bool:
        return self._current is not None

    def take(self, number: int, text: str, whole: bool) -> bool:
        text = text.strip()
        if text.startswith("Running ") or _BLOCK.fullmatch(text):  # Cargo's next target begins.
            self._current = None
        if self._current and self._panics.take(text):
            self._last_seen[self._current] = self._last_seen[self._current][0], self._panics.last
        if text.startswith("Benchmarking "):
            if progress := _PROGRESS.fullmatch(text):
                self._take_progress(number, progress[1].strip(), progress[2])
                return True
            if "time:" not in text and text != self._current:
                return False
        name, marker, rest = text.rpartition("time:")
        above, self._above = self._above, text or self._above
        if marker and (estimate := _ESTIMATE.match(rest)) and (name := name.strip() or above):
            if self._current and name not in self._begun and name.endswith(self._current):
                name = self._current  # The benchmark printed something without a newline.
            self._finished[name] += 1
            self._current = None
            entry = _measured(name, estimate[1], estimate[2], "slope")
            self._records.append(Record(f"line {number}", [entry]))
            return True
        if self._records and text.startswith("thrpt:") and (rate := _ESTIMATE.match(text[6:])):
            for entry in self._records[-1].entries:
                entry.rates, entry.counters = _throughput(float(rate[1]), rate[2])
            return True
        return bool(_CHANGE.match(text))

    def _take_progress(self, number: int, name: str, step: str) -> None:
        if step.startswith("Complete"):
            why = f'"{name[:100]}" was only profiled'
            self._records.append(Record(f"line {number}", (), why, name))
        elif step.startswith("Warming") or name not in self._begun:
            self._begun[name] += 1
            self._current, self._panics = name, _Panics()
            self._last_seen[name] = number, None

    def records(self) -> Iterator[Record]:
        for name in self._begun - self._finished:
            number, panic = self._last_seen[name]
            self._records.append(Record(f"line {number}", [failed(name, panic or _NO_FIGURE)]))
        yield from with_namesakes_apart(self._records)


def _measured(name: str, figure: str, unit: str, statistic: str) -> Entry:
    unit = "µs" if _MICROSECONDS.fullmatch(unit) else unit.removesuffix("/iter")
    metric, scale = metric_for(unit, "")
    is_time = metric.unit == "s"
    return Entry(
        name, value=float(figure) * scale, metric=metric, statistic=statistic if is_time else None
    )


def _throughput(amount: float, unit: str) -> tuple[dict[str, float], dict[str, float] | None]:
    """Return a throughput as rates, or else as counters."""
    for rate in ("bytes/s", "elements/s"):
        if factor := conversion(unit, rate):
            return {rate: amount * factor}, None
    return {}, {unit: amount}
