"""Follows the output of `go test -bench` line by line, and finds how each benchmark ended.

The format is golang.org/design/14313-benchmark-format. What a benchmark prints itself lands
between its name and its figures, so a benchmark stays open until its figures are certain.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.go_figures import Figures, Layout, figures_in
from benchfleet.agent.formats.records import Record
from benchfleet.agent.measure.messages import Status

_NAME = re.compile(r"Benchmark(?![a-z])\S*")
_PADDED_NAME = re.compile(r"(Benchmark(?![a-z])\S{0,1000}+) *+\t")
_LONGEST_START = 100_000  # Characters that a benchmark may have printed before its name.
_ENDING = re.compile(r"--- (FAIL|SKIP|BENCH): (Benchmark\S*)")
_SETTING = re.compile(r"([a-z][^\sA-Z:]{0,39}):(?:[ \t]+(.*))?")
# Go, Cargo and loggers begin their messages with these, so they are no settings.
_MESSAGES = {"panic", "signal", "testing", "coverage", "make", "error", "warning", "note", "help"}
_MESSAGES |= {"info", "debug", "failures", "change", "thrpt"}
_MOST_SETTINGS = 100
_UNIT = re.compile(r"Unit\s+(\S+)\s(?:.*\s)?better=(higher|lower)(?:\s.*)?")
_LOGGED = re.compile(r"\s+\S+\.go:\d+: (.*)")
_MORE_LOGGED = (" " * 8, "\t\t")  # The further lines of a message.
_TROUBLE = re.compile(r"(panic|fatal error|signal|SIG[A-Z]+): .*|--- FAIL: .*|\*\*\* Test killed.*")
_FRAME = re.compile(r"\.(Benchmark(?![a-z])\w*)(\.func[\d.]+)?\(")
_VERDICT = re.compile(r"(ok|FAIL)\s+(\S+)\s+([\d.]+s|\(cached\)|\[\w+ failed\]).*")
_FAIL = "go test reports FAIL"
_CUT_SHORT = "the output ends before its figures"


class Line(NamedTuple):
    """How one run of a benchmark ended. A failure outside any is under its package's name."""

    name: str
    calls: int = 0
    figures: dict[str, float] = {}  # noqa: RUF012 (by unit)
    status: Status = Status.OK
    settings: Mapping[str, str] = {}
    reason: str | None = None


@dataclass
class _Open:
    """A benchmark whose name has come."""

    name: str
    number: int
    settings: Mapping[str, str]
    only_announced: bool  # With -v, the name comes alone, and again with the figures.
    has_tabs: bool  # One follows its name, so Go's figures will have them too.
    figures: Figures | None = None
    later_settings: dict[str, str] = field(default_factory=dict)  # Or its own printing.


class Scanner:
    """Give it each line, and then call `end`. What it finds collects in `found` and `left_out`."""

    def __init__(self) -> None:
        self.found: list[Line] = []
        self.left_out: list[Record] = []
        self.directions: dict[str, str] = {}  # By unit.
        self._settings: Mapping[str, str] = {}
        self._replaced: dict[str, str] = {}  # The former values of those set since the last name.
        self._printed_keys: set[str] = set()  # What benchmarks of this package print as `key: `.
        self._open: _Open | None = None
        self._started: int | None = None  # The first line of the package that is still running.
        self._failed: list[str] = []  # In that package.
        self._any_failed = False
        self._trouble: tuple[int, str] | None = None  # It counts unless the package then passes.
        self._crashed_in: str | None = None
        self._in_log = False
        self._logged: str | None = None  # The last message of the present benchmark.
        self._unexplained: int | None = None  # The index in `found` of one whose message follows.

    @property
    def busy(self) -> bool:
        """Whether a line may be a benchmark's own printing, or a part of a crash."""
        return bool(self._trouble or (self._started and self._open and not self._has_figures()))

    def take(self, number: int, text: str, whole: bool = True) -> bool:
        """Read a line, and return whether it is Go's. It is `whole` if its newline was there."""
        if self._take_log(text):
            return True
        self._unexplained = None
        if "Benchmark" in text:
            if ending := _ENDING.search(text):
                self._take_ending(*ending.groups())
                return True
            if (rest := self._take_name(number, text)) is not None:
                self._take_plain(number, rest, whole)
                return True
        return self._take_plain(number, text, whole)

    def _take_plain(self, number: int, text: str, whole: bool) -> bool:
        """Take a line, or the rest of one, that begins no benchmark."""
        return (
            self._take_figures(text, whole)
            or self._take_verdict(number, text := text.strip())
            or self._take_trouble(number, text)
            or self._take_setting(number, text)
        )

    def end(self) -> None:
        """End a package's output that has no verdict."""
        started, broken, package = self._started, bool(self._trouble), self._settings.get("pkg")
        self._end_package(package, broken)
        if started and not broken:
            why = "it has no PASS or ok line, so it may be cut short"
            rest = f"the rest of {package or 'go test'}"
            self.left_out.append(Record(f"any rest of the run from line {started}", (), why, rest))

    def _take_log(self, text: str) -> bool:
        """Take what a benchmark logs, which can look like anything."""
        if self._in_log and text.startswith(_MORE_LOGGED):
            return True
        self._in_log = bool(logged := ".go:" in text and _LOGGED.match(text))
        if logged and self._unexplained is not None:
            line = self.found[self._unexplained]
            self.found[self._unexplained] = line._replace(reason=logged[1].strip())
        elif logged:
            self._logged = logged[1].strip()
        return self._in_log

    def _take_ending(self, word: str, name: str) -> None:
        if word == "BENCH":
            return
        if self._open and not self._has_figures() and _is_within(self._open.name, name, "-"):
            name, self._open = self._open.name, None
        elif self._open and self._open.only_announced and _is_within(name, self._open.name, "-"):
            self._open = None
        self._close()
        if word == "FAIL" and self._failed and self._failed[-1].startswith(f"{name}/"):
            return  # Go repeats a failure under each parent's name.
        status = Status.FAILED if word == "FAIL" else Status.SKIPPED
        self._add(name, status, self._logged or f"go test reports it {status}")
        self._unexplained, self._logged = len(self.found) - 1, None

    def _take_name(self, number: int, text: str) -> str | None:
        """Open the benchmark that a line names, and return the rest of that line."""
        if padded := _PADDED_NAME.search(text[:_LONGEST_START]):
            self._begin(padded[1], number, has_tabs=True)
            return text[padded.end() :]
        name, rest = (*text.split(maxsplit=1), "")[:2]
        if not _NAME.fullmatch(name):
            if self._trouble and not self._crashed_in and (frame := _FRAME.search(text[:1000])):
                self._crashed_in = frame[1]
            return None
        # Tabs may have become spaces, or another program may have written the file.
        is_spaced = bool(self._started) and text.startswith(f"{name}  ") and name != "Benchmark"
        if rest and (is_spaced or figures_in(rest)):
            self._begin(name, number)
            return rest
        # If a benchmark is waiting for its figures, a bare name is its own printing.
        waiting = self._open and not self._open.only_announced and not self._has_figures()
        if rest or waiting or name == "Benchmark" or not text.startswith(name):
            return None
        self._begin(name, number, only_announced=not is_spaced)
        return ""

    def _begin(
        self, name: str, number: int, only_announced: bool = False, has_tabs: bool = False
    ) -> None:
        earlier = self._open
        if earlier and earlier.only_announced and _is_within(name, earlier.name, "/-"):
            self._printed_keys |= earlier.later_settings.keys()
        else:
            self._close()
        if "goos" in self._replaced:  # Go printed these itself, after the first run.
            self._replaced = {}
        self._open = _Open(name, number, self._settings, only_announced, has_tabs)
        self._logged = None

    def _take_figures(self, text: str, whole: bool) -> bool:
        if not (current := self._open) or not (figures := figures_in(text)):
            return False
        if not whole and figures.ends_within_a_unit:
            return False
        if current.only_announced and not (figures.has_time or figures.layout == Layout.EXACT):
            return False
        if current.figures and not figures.beat(current.figures):
            return False
        current.figures = figures
        self._forget_printed(current)
        if figures.has_time and (figures.layout == Layout.EXACT or not self._started):
            self._close()
        return True

    def _forget_printed(self, current: _Open) -> None:
        """Drop the settings that a benchmark printed itself, as it also did before its name."""
        if former := current.later_settings.keys() & self._replaced.keys():
            restored = {key: self._replaced[key] for key in former}
            current.settings = self._settings = {**self._settings, **restored}
        self._printed_keys |= current.later_settings.keys()
        current.later_settings = {}

    def _take_trouble(self, number: int, text: str) -> bool:
        if not _TROUBLE.fullmatch(text):
            return False
        self._trouble = self._trouble or (number, text)
        return True

    def _take_verdict(self, number: int, text: str) -> bool:
        if text == "FAIL":  # It ends a package that failed, and again the whole output.
            if self._started or not self._any_failed:
                self._trouble = self._trouble or (number, _FAIL)
        elif (verdict := _VERDICT.fullmatch(text)) and verdict[1] == "FAIL":
            if verdict[3].startswith("["):
                self._add(verdict[2], Status.FAILED, verdict[3].strip("[]"))
                self._failed.pop()  # It may be reported in the middle of another package.
            else:
                self._trouble = self._trouble or (number, _FAIL)
                self._end_package(verdict[2], broken=True)
        elif verdict or text == "PASS":
            self._started = None
            self._end_package(None, broken=False)
        else:
            return bool(self._trouble) and text.startswith("exit status ")
        return True

    def _take_setting(self, number: int, text: str) -> bool:
        if unit := _UNIT.fullmatch(text):
            if self.directions.setdefault(unit[1], unit[2]) != unit[2]:
                raise BadInput(
                    f'line {number}: an earlier line gave "{unit[1]}" the other direction'
                )
            return True
        if not (setting := _SETTING.fullmatch(text)) or setting[1] in _MESSAGES:
            return False
        key, value = setting[1], setting[2] or ""
        if key == "goos":
            self._begin_package(number)
        if key in self._printed_keys:
            return False
        if self._open:
            self._open.later_settings[key] = value
        else:
            self._set(key, value)
        return key in ("goos", "goarch", "pkg", "cpu")  # Any other may be another tool's line.

    def _begin_package(self, number: int) -> None:
        if self._started or self._trouble:
            self.end()
        self._close()
        self._printed_keys = set()
        if "cpu" not in self._replaced:  # Go names no cpu on some systems: the last is another's.
            self._set("cpu", "")
        self._started = number

    def _set(self, key: str, value: str) -> None:
        if key in self._settings or len(self._settings) < _MOST_SETTINGS:
            self._replaced.setdefault(key, self._settings.get(key, ""))
            self._settings = {**self._settings, key: value}

    def _end_package(self, package: str | None, broken: bool) -> None:
        trouble, self._trouble = self._trouble, None
        reason, known = trouble[1][:300] if trouble else _CUT_SHORT, len(self._failed)
        self._close(reason if broken or (self._started and not self._has_figures()) else None)
        # A crash is a failure of its own. FAIL only repeats one, if one is known.
        is_explained = len(self._failed) > known or (known and reason == _FAIL)
        if broken and not is_explained:
            self._add(self._crashed_in or package or "go test", Status.FAILED, reason)
        elif trouble and not broken:
            why = f"the run passed, though it says: {reason}"
            self.left_out.append(Record(f"line {trouble[0]}", why_not=why))
        self._started, self._crashed_in, self._failed = None, None, []
        self._printed_keys = set()

    def _has_figures(self) -> bool:
        """Return whether the open benchmark has figures that are hardly its own printing."""
        if not self._open or not (figures := self._open.figures) or not figures.by_unit:
            return False
        return figures.has_time or figures.layout > Layout.SPACES or not self._open.has_tabs

    def _close(self, crash: str | None = None) -> None:
        """Settle the open benchmark. After a crash, doubtful figures do not count."""
        is_measured, current, self._open = self._has_figures(), self._open, None
        if not current:
            return
        if (figures := current.figures) and figures.by_unit and (is_measured or not crash):
            line = Line(current.name, figures.calls, figures.by_unit, settings=current.settings)
            self.found.append(line)
        elif figures and not crash:
            self._add(current.name, Status.SKIPPED, "it reports no figure")
        elif crash or (self._started and not current.only_announced):
            self._add(current.name, Status.FAILED, crash or "its figures are missing")
        else:
            why = f'"{current.name[:100]}" has no figures'
            self.left_out.append(Record(f"line {current.number}", (), why, current.name))
        self._replaced = {}
        for key, value in current.later_settings.items():
            self._set(key, value)

    def _add(self, name: str, status: Status, reason: str) -> None:
        self.found.append(Line(name, status=status, settings=self._settings, reason=reason))
        if status == Status.FAILED:
            self._failed.append(name)
            self._any_failed = True


def _is_within(name: str, other: str, marks: str) -> bool:
    """Return whether a name is another one, or goes on from it with one of these marks."""
    return name.startswith(other) and name[len(other) : len(other) + 1] in marks
