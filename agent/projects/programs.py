"""Checks that a change was built into a suite's programs, and that Valgrind would run it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchfleet.agent.measure import watchdog
from benchfleet.agent.profilers import hidden_code
from benchfleet.agent.profilers.valgrind_level import Level
from benchfleet.agent.projects import binaries
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.suites.runner import Runner

_MOST_NAMED = 3


def unchanged_despite_edits(base: Runner[Any], head: Runner[Any]) -> str | None:
    """Return a note if the sides' sources differ and their programs do not."""
    if not (edited := binaries.edited_sources(base.tree, head.tree, head.built_from)):
        return None
    programs = [_with_libraries(runner) for runner in (base, head)]
    if not all(programs) or any(binaries.differing([base.tree, head.tree], programs)):
        return None
    return (
        f"base and head built byte-identical programs, though they differ in {_some(edited)}: "
        "if the suite uses that code, the build did not compile it"
    )


def hidden_from_valgrind(base: Runner[Any], head: Runner[Any], level: Level) -> str | None:
    """Return why a count under Valgrind would miss a change to the programs, if it would."""
    # Disassembly takes seconds, and each round of a gate asks again.
    key = digest(repr((base.tree.folder, base.suite, head.suite, level)).encode())
    if not (record := head.tree.scratch / f"hidden-{key}.json").exists():
        programs = [_with_libraries(runner) for runner in (base, head)]
        sides = binaries.differing([base.tree, head.tree], programs)
        old, new = (list(filter(binaries.is_elf, side)) for side in sides)
        with watchdog.step():  # A library of 100 MB takes minutes.
            record.write_text(json.dumps(hidden_code.changed(old, new, level)))
    if not (features := json.loads(record.read_text())):
        return None
    used = ", ".join(sorted({feature for needed in features.values() for feature in needed}))
    return (
        f"the change is in or next to code that uses {used} ({_some(sorted(features))}), "
        "which Valgrind hides from a program, so that other code would be counted: gate on time"
    )


def _with_libraries(runner: Runner[Any]) -> list[Path]:
    return [*filter(binaries.is_binary, runner.programs()), *binaries.libraries(runner.tree)]


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
