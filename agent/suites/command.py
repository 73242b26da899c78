"""`kind = "command"`: a whole process, from its start to its end."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from string import Template
from typing import Any

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import (
    HARDWARE,
    INSTRUCTIONS,
    MEAN,
    MEMORY,
    P99,
    QEMU,
    VALGRIND,
    Metric,
)
from benchfleet.agent.metrics.latency import calls_for_mean, calls_for_p99
from benchfleet.agent.metrics.processor import event_of
from benchfleet.agent.profilers import callgrind, massif, memray, perf, python_stacks
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.projects import binaries
from benchfleet.agent.projects.command_source import benchmark_files
from benchfleet.agent.projects.config import CommandSuite
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.suites import offers
from benchfleet.agent.suites.offers import Offers
from benchfleet.agent.suites.runner import MEAN_TURNS, Found, Runner, require_emulated

_PYTHON = re.compile(r"(^|[\s/;&|])(python[\d.]*|\"?\$\{?PYTHON\}?\"?|\S+\.py)(\s|$)")
_PATH = re.compile(r"[\w./+@-]{1,255}")
_SYSTEM_FOLDERS = ("/bin/", "/usr/bin/")
_MOST_RUNS = 100  # Under one profiler, which has to load each process's symbols anew.
_REPEAT = 'runs=$1; shift; while [ $((runs -= 1)) -ge 0 ]; do "$@" || exit; done'
_PIPE = re.compile(r"(?<!\|)\|(?!\|)")
# 141 is SIGPIPE, by which `head` ends what feeds it.
_WITH_PIPEFAIL = '"$1" -eo pipefail -c "$0"; status=$?; [ $status = 141 ] || exit $status'


class Command(Runner[CommandSuite]):
    turns, counts_under_qemu = 3, True
    _call_seconds = 0.0
    _checked: frozenset[str] = frozenset()  # The pipelines that are known to work.

    def cases(self) -> list[SuiteCase]:
        suite, found = self.suite, []
        for name, template in (suite.commands or {"wall": suite.command or ""}).items():
            texts = template + (suite.prepare or "")
            used = {key: each for key, each in suite.parameters.items() if f"{{{key}}}" in texts}
            for values in product(*map(dict.fromkeys, used.values())):
                setting = dict(zip(used, values, strict=True))
                label = "".join(f"/{key}={value}" for key, value in setting.items())
                text, prepare = (_filled(part or "", setting) for part in (template, suite.prepare))
                sources = benchmark_files(self.tree, f"{text} {prepare}")
                sources |= {"its command": digest(text.encode())} if suite.commands else {}
                body = digest(repr((text, prepare)).encode())
                address = json.dumps([name + label, text, prepare])
                found.append(Found("", name + label, address, sources, body=body))
        return self.named(found)

    def programs(self) -> list[Path]:
        """Return those that its commands name; or, as for `make run`, all that are in the tree."""
        variables, folder = self.tree.environment(self.suite.env), self.tree.folder
        texts = (Template(json.loads(case.address)[1]) for case in self.cases())
        words = {word for text in texts for word in _PATH.findall(text.safe_substitute(variables))}
        paths = (folder / word for word in words if not word.startswith(_SYSTEM_FOLDERS))
        return list(filter(binaries.is_binary, paths)) or binaries.executables(self.tree)

    def _choose(self, case: SuiteCase) -> None:
        _, self._text, self._preparation = json.loads(case.address)
        # A shell's own start would dilute a change.
        plain = re.fullmatch(r"[\w.-]*/[\w./-]+( +[\w./=:,+-]+)*", self._text)
        self._command = self._text.split() if plain else ["sh", "-ec", self._text]

    def _set_up(self) -> None:
        if self._preparation:
            try:
                super().run(["sh", "-ec", self._preparation])
            except Refused as error:
                raise Refused(error.status, f"in prepare, {error}") from None

    def run(self, command: Sequence[str]) -> dict[str, Any]:
        self._set_up()
        return super().run(command)

    def offers(self) -> Offers:
        counts = offers.of_processor(no_valgrind=offers.without(self.tree.node, "valgrind"))
        return {MEAN: None, P99: None, MEMORY: None, **counts}

    def prepare(self, case: SuiteCase, metric: Metric) -> None:
        self._choose(case)
        self.observed, self._call_seconds = Measurement(), 0
        self._check_pipeline()

    def _check_pipeline(self) -> None:
        """Run a pipeline once with `pipefail`, untimed. Otherwise only its last stage can fail."""
        if not _PIPE.search(self._text) or self._text in self._checked:
            return
        if not (shell := next(filter(self._has_pipefail, ("bash", "sh")), None)):
            reason = "no shell here has pipefail, so a failure in its pipeline could not be seen"
            raise Refused(Status.FAILED, f"{reason}: install bash")
        try:
            self.run(["sh", "-c", _WITH_PIPEFAIL, self._text, shell])
        except Refused as error:
            raise Refused(error.status, f"in a stage of its pipeline, {error}") from None
        self._checked |= {self._text}

    def _has_pipefail(self, shell: str) -> bool:
        if self.board:
            return bool(self.board.printed(shell, "-o", "pipefail", "-c", "echo yes"))
        with suppress(Refused):
            return bool(super().run([shell, "-o", "pipefail", "-c", "true"]))
        return False

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        if metric in (MEAN, P99) and not self._call_seconds:
            self._call_seconds = min(self._times(2))
        if metric == MEAN:
            return self._times(math.ceil(calls_for_mean(self._call_seconds) / MEAN_TURNS))
        if metric == P99:
            return self._times(calls_for_p99(self._call_seconds))
        if metric == MEMORY:
            reply = self._ask("usage")
            attachments = {"resource-usage.json": json.dumps(reply["usage"], indent=2).encode()}
            self.observed = replace(self.observed, attachments=attachments)
            return [reply["peak_bytes"]]
        if metric.source in (HARDWARE, QEMU):
            return [self._ask("count", event=event_of(metric))["count"]]
        if metric.source == VALGRIND:
            return [sum(map(callgrind.total, self._callgrind_dumps()))]
        return self._times(1)

    def _times(self, runs: int) -> list[float]:
        return [self._noted(self.run(self._command))["seconds"] for _ in range(runs)]

    def _ask(self, action: str, **more: object) -> dict[str, Any]:
        self._set_up()
        what = {"command": self._command, "cpus": self.cpus, **more}
        return self._noted(self.worker.ask(action, self.timeout, **what))

    def _noted(self, reply: dict[str, Any]) -> dict[str, Any]:
        require_emulated(reply)
        if reply["left_behind"]:
            warning = "it leaves processes running, whose work is not measured"
            self.observed = replace(self.observed, reason=warning)
        return reply

    def _callgrind_dumps(self, *options: str) -> list[str]:
        folder = self.scratch / "callgrind"
        # A forked child starts with its parent's counts, unless those were dumped before.
        forks = ("--trace-children=yes", "--dump-before=fork", "--dump-before=vfork")
        self.run([*callgrind.prefix(self.tree.node, folder, *forks, *options), *self._command])
        return list(map(callgrind.read, folder.iterdir()))

    def profile(self, case: SuiteCase, metric: Metric, seconds: float) -> Profile:
        self._choose(case)
        tree, command = self.tree, self._command
        in_python = bool(_PYTHON.search(self._text))
        if metric == MEMORY and in_python:
            return memray.record(self.run, command, self.scratch)
        if metric == MEMORY:
            return massif.record(tree.node, self.run, command, self.scratch)
        usage = self._ask("time_apart")
        if in_python:
            found = python_stacks.of_command(tree.node, self.run, command, self.scratch, usage)
        elif metric.short_name != INSTRUCTIONS.name and perf.usable(tree.node):
            found = self._sample_stacks(usage, seconds)
        else:
            found = callgrind.instructions(
                self._callgrind_dumps(*callgrind.WITH_STACKS), tree.folder
            )
        return replace(found, call_seconds=usage["seconds"])

    def _sample_stacks(self, usage: dict[str, Any], seconds: float) -> Profile:
        runs = min(math.ceil(seconds / usage["seconds"]), 1 if self._preparation else _MOST_RUNS)
        repeated = ["sh", "-c", _REPEAT, "sh", str(runs), *self._command]
        recording = perf.record(self.tree.node, self.run, repeated, self.scratch, seconds=seconds)
        seen = usage["user"] + (usage["system"] if recording.sees_kernel else 0)
        unsampled = 1 - seen / max(usage["seconds"] - usage["waited"], 1e-9)
        return recording.profile(self.tree.folder).with_unsampled(unsampled)


def _filled(template: str, setting: Mapping[str, str]) -> str:
    """Put each parameter's value in place of `{name}`. Other braces are the shell's."""
    return re.sub(r"(?<!\$)\{(\w+)\}", lambda match: setting.get(match[1], match[0]), template)
