"""`kind = "report"`: any command that writes a file which `import` reads."""

import shlex
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from benchfleet.agent.builds.tree import run
from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import read
from benchfleet.agent.formats.entry import Entry, Remark
from benchfleet.agent.formats.faults import explained
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.formats.units import as_first, conversion
from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import MEMORY, TIME, Metric
from benchfleet.agent.names import told_apart
from benchfleet.agent.projects.command_source import benchmark_files
from benchfleet.agent.projects.config import ReportSuite
from benchfleet.agent.suites.offers import Offers
from benchfleet.agent.suites.runner import Runner, require_emulated

_LEFT_OUT = "(left out of its report)"  # Lists the remarks that are about no particular case.
_REMARKS_SHOWN = 5


class Report(Runner[ReportSuite]):
    together, by_least, has_counters = True, False, True
    can_profile = False
    _metric, _peak_bytes = TIME, 0
    _asked: frozenset[str] = frozenset()
    _other_failure: str | None = None  # In the last run, of a case that was not asked for.
    _last: dict[str, Entry] | Refused | None = None

    def _entries(self) -> dict[str, Entry]:
        if self._last is None:
            try:
                self._last = self._run()
            except Refused as error:
                self._last = error
        if isinstance(self._last, Refused):
            raise self._last
        return self._last

    def _run(self) -> dict[str, Entry]:
        folder, text = self.scratch / "report", self.suite.command
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        output = folder / "output"
        command = ["sh", "-ec", text.replace("{output}", shlex.quote(str(output)))]
        if self._metric == MEMORY:
            command = (
                command
                if "{output}" in text
                else ["sh", "-c", '"$@" > "$0"', str(output), *command]
            )
            usage = self.worker.ask("usage", self.timeout, command=command, cpus=self.cpus)
            self._peak_bytes = usage["peak_bytes"]
        else:
            printed = None if "{output}" in text else output
            require_emulated(run(self.worker, command, self.cpus, self.timeout, printed))
        remarks: list[Remark] = []
        try:
            read.digest(output)  # Refuses one that is too large.
            with explained(output):
                entries = list(read.entries(output, Spelling(with_times=False), remarks.append))
        except BadInput as error:
            raise Refused(Status.FAILED, str(error).replace(str(output), "its output")) from None
        entries = [*map(_as_case, entries), *_skipped(remarks, {entry.case for entry in entries})]
        named = dict(zip(told_apart([entry.case for entry in entries]), entries, strict=True))
        failures = (
            f'in the same run, "{name}" failed: {entry.reason}'
            for name, entry in named.items()
            if entry.status.broken and name not in self._asked
        )
        self._other_failure = next(failures, None)
        return named

    def cases(self) -> list[SuiteCase]:
        suite, sources = self.suite.name, benchmark_files(self.tree, self.suite.command)
        return [
            self.skipped(name, entry.reason or entry.status)
            if entry.status == Status.SKIPPED
            else SuiteCase(f"{suite}/{name}", suite, name, (entry.metric,), sources=sources)
            for name, entry in self._entries().items()
        ]

    def offers(self) -> Offers:
        return {MEMORY: None}

    def begin_replicate(self, cases: Sequence[SuiteCase], seed: int, metric: Metric) -> None:
        self._last, self._metric = None, metric
        self._asked = frozenset(case.address for case in cases)

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        entry = self._entries().get(case.address)
        if entry is None:
            raise Refused(Status.FAILED, "the report no longer has it")
        if entry.value is None:
            raise Refused(entry.status, entry.reason or entry.status)
        if metric == MEMORY:
            shared = len(self._entries()) > 1
            warning = "this is the peak of the whole command, which runs all its cases"
            self.observed = Measurement(reason=warning if shared else None)
            return [self._peak_bytes]
        if (factor := conversion(entry.metric.unit, metric.unit)) is None:
            units = f"{entry.metric.unit} here, and in {metric.unit} elsewhere"
            raise Refused(Status.FAILED, f"it is in {units}")
        converted = replace(entry, value=entry.value * factor)
        self.observed = Measurement(
            reason=self._other_failure, work=converted.work, counters=entry.counters or {}
        )
        return [entry.value * factor]


def _as_case(entry: Entry) -> Entry:
    """Make each further metric, such as Go's allocations, a case with a name of its own."""
    if not entry.metric.is_first:
        is_its_time = entry.may_be_first and entry.metric.unit == TIME.unit
        entry.case += "" if is_its_time else f"/{entry.metric.short_name}"
        entry.metric = as_first(entry.metric)
    return entry


def _skipped(remarks: Sequence[Remark], reported: set[str]) -> list[Entry]:
    """Return the remarks as skipped cases, which every command names with their reasons."""
    by_case = defaultdict[str, dict[str, None]](dict)
    for text, case in remarks:
        by_case[case if case and case not in reported else _LEFT_OUT][text] = None
    entries = []
    for case, texts in by_case.items():
        more = [f"and {len(texts) - _REMARKS_SHOWN} more"] if len(texts) > _REMARKS_SHOWN else []
        reason = "; ".join([*islice(texts, _REMARKS_SHOWN), *more])
        entries.append(Entry(case, status=Status.SKIPPED, reason=reason))
    return entries
