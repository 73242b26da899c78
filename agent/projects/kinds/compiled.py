"""What the kinds share whose benchmarks are compiled programs."""

import json
import os
import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.kinds.runner import Runner, S
from benchfleet.agent.projects.messages import Step
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.projects.tree import run

MAX_OUTPUT_BYTES = 32 << 20


def programs_matching(tree: Path, pattern: str) -> dict[str, str]:
    """Return each program's path, by its name; or by its path, if it has namesakes."""
    matched = [Path(pattern)] if pattern.startswith("/") else tree.glob(pattern)
    files = sorted(file for file in matched if file.is_file() and os.access(file, os.X_OK))
    if not files:
        raise Refused(Status.FAILED, f'the build left no program that matches "{pattern}"')
    names, paths = (
        Counter(file.name for file in files),
        {own: os.path.relpath(own, tree) for own in files},
    )
    return {
        path if names[file.name] > 1 else file.name: f"./{path}" for file, path in paths.items()
    }


class SelfBuilt(Runner[S]):
    """A suite that its language's own tool builds. Each program runs in its package's folder."""

    folder = "."  # Where the present program runs, from the tree.

    @abstractmethod
    def compile(self, step: Step) -> Any:
        """Build the programs in `products`, and return what `built` is to hold, as JSON can."""

    @cached_property
    def products(self) -> Path:
        settings = self.suite.model_dump_json(include={"path", "packages", "args", "env"})
        return self.tree.products / f"{self.suite.kind}-{digest(settings.encode())[:8]}"

    @cached_property
    def built(self) -> Any:
        return json.loads(self.products.with_suffix(".json").read_text())

    def build(self) -> str:
        if (record := self.products.with_suffix(".json")).exists():
            return ""
        started = time.monotonic()
        self.products.mkdir(parents=True, exist_ok=True)
        with self.tree.building(self.suite.env) as step:
            record.write_text(json.dumps(self.compile(step)))
        what = f"{self.suite.name} of {self.tree.recipe.title}"
        return f"built {what} in {time.monotonic() - started:.1f} s\n"

    def placed(self, command: Sequence[str]) -> list[str]:
        return in_folder(self.folder, command)

    def run(self, command: Sequence[str]) -> dict[str, Any]:
        return super().run(self.placed(command))

    def printed(self, command: Sequence[str]) -> str:
        """Run a command, and return what it printed. If it fails, the error ends with that."""
        output = self.tree.scratch / "printed"
        try:
            run(self.worker, self.placed(command), self.cpus, self.timeout, output)
        except Refused as error:
            last = " ".join(_text(output).split())[-300:] if output.exists() else ""
            raise Refused(error.status, f"{error}: {last}" if last else str(error)) from None
        return _text(output)

    def ask(self, action: str, command: Sequence[str], **more: object) -> dict[str, Any]:
        """Run a command in one of the other ways of agent/workers/commands.py."""
        what = {"command": self.placed(command), "cpus": self.cpus, **more}
        return self.worker.ask(action, self.timeout, **what)

    def added_memory(self, busy: Sequence[str], idle: Sequence[str]) -> float:
        peaks = [self.ask("usage", command)["peak_bytes"] for command in (busy, idle)]
        return float(max(0, peaks[0] - peaks[1]))


def in_folder(folder: str, command: Sequence[str]) -> list[str]:
    return ["sh", "-c", 'cd "./$0" && exec "$@"', folder, *command]


def _text(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(MAX_OUTPUT_BYTES)
