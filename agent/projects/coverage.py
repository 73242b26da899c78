"""A gate's last round, which finds the changed functions that none of its cases has run.

It runs each case once more on head: under breakpoints for machine code, and tracing Python's calls.
"""

import json
import re
import sys
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.measure.messages import RoundReport
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import TIME
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects import changed_functions
from benchfleet.agent.projects.messages import Recipe
from benchfleet.agent.projects.round import open_round
from benchfleet.agent.setups import level_names
from benchfleet.agent.suites.runner import Runner
from benchfleet.agent.targets.at_level import AtLevel, at_level
from benchfleet.kernels.vector.target import BEST_LEVEL, Unsupported

_CPU_WORDS = re.compile(rb"cpu_?(features|info|id|level)|avx|sse4|asimd|neon", re.IGNORECASE)


@dataclass(frozen=True)
class CoverageRound:
    recipes: tuple[Recipe, ...]
    cases: Sequence[SuiteCase]  # Those that were measured, as head has them.
    seconds: float


@dataclass
class Coverage:
    ran: set[str] = field(default_factory=set)
    not_run: dict[str, str | None] = field(default_factory=dict)  # With a level that runs it.
    doubt: str | None = None  # Why more may be missing.


def coverage_round(node: NodeSettings, request: CoverageRound) -> RoundReport[Coverage]:
    with open_round(node, request.recipes) as current:
        if node.target:
            return current.report(Coverage(doubt="what a case runs on a target cannot be seen"))
        current.build()
        found, deadline = Coverage(), time.monotonic() + request.seconds
        for variant in current.trees[0].keys() & {case.variant for case in request.cases}:
            base, head = (side[variant] for side in current.trees)
            cases = [case for case in request.cases if case.variant == variant]
            try:
                _Search(base, head, current.runners[-1], deadline).add_to(found, cases)
            except Refused as error:
                found.doubt = (
                    str(error) if time.monotonic() < deadline else "the time for it ran out"
                )
        return current.report(found)


class _Search:
    def __init__(
        self, base: Tree, head: Tree, runners: Mapping[str, Runner[Any]], deadline: float
    ) -> None:
        self._head, self._runners, self._deadline = head, runners, deadline
        self._edited = changed_functions.in_compiled_sources(base, head)
        compiled = []
        if sys.platform == "linux":
            compiled = changed_functions.in_machine_code(base, head, self._edited)
        # What has not been seen to run so far.
        self._compiled = {(str(binary), offset): name for name, binary, offset in compiled}
        self._python = {
            (str(head.folder / file), line): f"{name} ({file})"
            for file, line, name in changed_functions.in_python(base, head)
        }
        self._ran_compiled, self._ran_python = set[str](), set[str]()
        self._used_folders = set[str]()  # At the top of the tree, from which Python was imported.

    def add_to(self, found: Coverage, cases: Sequence[SuiteCase]) -> None:
        if not all(self._runners[case.runner].runs_in_worker for case in cases):
            self._python = {}  # Another kind of suite may run Python, unseen.
        self._run(cases)
        found.ran |= self._ran_compiled | self._ran_python
        in_use = self._used_folders
        self._python = {
            place: name
            for place, name in self._python.items()
            if self._top_folder(place[0]) in in_use
        }
        found.not_run |= dict.fromkeys(self._python.values())
        if not self._python_may_dispatch():
            self._python = {}
        measured = set(self._ran_compiled)
        machine, levels = self._head.machine, {case.isa for case in cases}
        _, *lower = level_names(machine.cpu.arch, machine.cpu.features) or [""]
        for level in (level for level in ("", *lower) if level not in levels):
            before = self._ran_compiled | self._ran_python
            self._run([case for case in cases if case.isa == cases[0].isa], level)
            now = self._ran_compiled | self._ran_python
            found.not_run |= dict.fromkeys(now - before, level or BEST_LEVEL)
        left = self._compiled.values()
        found.not_run |= {name: None for name in left if not self._may_be_inlined(name, measured)}

    def _python_may_dispatch(self) -> bool:
        """Most Python does the same at every level, and is not worth running at each."""
        files = (
            self._head.folder / name for name in self._head.snapshot_files() if name.endswith(".py")
        )
        return bool(self._python) and any(
            _CPU_WORDS.search(file.read_bytes()) for file in files if file.is_file()
        )

    def _may_be_inlined(self, name: str, ran: set[str]) -> bool:
        """Return whether a function's code may have run within another that has changed."""
        if not ran:
            return False
        word, callers = changed_functions.last_word(name), map(changed_functions.last_word, ran)
        mention = re.compile(rf"\b{word}\b")
        return word not in self._edited or any(
            caller not in self._edited or mention.search(self._edited[caller]) for caller in callers
        )

    def _run(self, cases: Sequence[SuiteCase], level: str | None = None) -> None:
        """Run cases until nothing is left to find: at their own levels, or at another."""
        for key, members in groupby(
            sorted(cases, key=lambda case: case.runner), lambda case: case.runner
        ):
            usual = self._runners[key]
            if not (self._compiled or self._python) or usual.suite.kind == "built-in":
                continue
            if not (target := self._target(usual, level)):
                return
            runner = usual.on(target)
            try:
                self._run_suite(runner, sorted(members, key=runner.position))
            except Refused:
                if level is None or time.monotonic() > self._deadline:  # Else it is built for more.
                    raise
            finally:
                runner.close()

    def _run_suite(self, runner: Runner[Any], cases: Sequence[SuiteCase]) -> None:
        runner.is_compared = True
        runner.stop_at(self._deadline)
        runner.begin_replicate(cases, 0, TIME)
        for case in cases:
            self._note_python(runner.run_once(case))
            self._note_breakpoints()
            if not (self._compiled or self._python):
                return

    def _target(self, usual: Runner[Any], level: str | None) -> AtLevel | None:
        """Return a target with breakpoints. At another level, a case keeps its own pace."""
        target = (usual.lowered if level is None else None) or AtLevel(self._head.machine)
        if level:
            try:
                tracing = at_level(target.machine, level).tracing
            except Unsupported:
                return None
            if not tracing:
                return None
            target = replace(target, tracing=tracing)
        if not self._compiled:
            return target
        offsets = defaultdict(list)
        for binary, offset in self._compiled:
            offsets[binary].append(offset)
        (wanted := self._head.scratch / "breakpoints.json").write_text(json.dumps(offsets))
        self._log.write_text("")
        files = [str(wanted), str(self._log)]
        return replace(target, tracing={**target.tracing, "breakpoints": files})

    @property
    def _log(self) -> Path:
        return self._head.scratch / "breakpoints.log"

    def _note_breakpoints(self) -> None:
        if self._compiled:
            places = {tuple(json.loads(line)) for line in self._log.read_text().splitlines()}
            self._ran_compiled |= {
                self._compiled[place] for place in places & self._compiled.keys()
            }
            left = self._compiled.items()
            self._compiled = {place: name for place, name in left if name not in self._ran_compiled}

    def _note_python(self, used: Mapping[str, Any]) -> None:
        if used.get("unsure") or used.get("compiles"):
            self._python = {}
        for file, line in used.get("functions", ()):
            if name := self._python.pop((file, line), None):
                self._ran_python.add(name)
        self._used_folders |= set(map(self._top_folder, used.get("imported", ()))) - {""}

    def _top_folder(self, file: str) -> str:
        """Return the first folder of a file in the tree, or "." if it has none; else nothing."""
        if not (path := Path(file)).is_relative_to(self._head.folder):
            return ""
        *folders, _ = path.relative_to(self._head.folder).parts
        return folders[0] if folders else "."
