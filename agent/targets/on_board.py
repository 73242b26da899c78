"""A target that is reached over ssh, or an emulator, for one revision's tree."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchfleet.agent.boards.board import Board
from benchfleet.agent.boards.mirror import Mirror
from benchfleet.agent.boards.workers import PythonWorker, Shell
from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.placement import cores_in_order
from benchfleet.agent.measure.process import Refused, Worker


@dataclass(frozen=True)
class OnBoard:
    board: Board
    tree: Tree
    mirror: Mirror
    scratch: Path | None = None  # Of the runner that uses it.

    def lanes(self) -> list[int]:
        return [cores_in_order(self.board.machine, "performance")[0].cpus[0]]

    def start(
        self,
        python: str,
        program: Sequence[str],
        variables: Mapping[str, str],
        cpus: Sequence[int],
        folder: Path | None = None,
    ) -> Worker:
        assert self.scratch and folder
        if program[0] in ("commands", "served"):
            self.mirror.place(self.scratch)
            return Shell(self.board, self.mirror, variables, folder, self.scratch)
        if self.board.emulator or (python == self.tree.python and not self.board.python):
            raise Refused(Status.SKIPPED, "the target has no Python")
        self.mirror.place(self.scratch)
        if python == self.tree.python:  # This host's, which the target cannot run.
            python, variables = "python3", {**variables, "PYTHONPATH": self._python_path(variables)}
        worker = PythonWorker(self.board, self.mirror, variables, folder)
        worker.start(python, program, cpus)
        return worker

    def _python_path(self, variables: Mapping[str, str]) -> str:
        """Return the tree's own folders, with what `install` has put there."""
        tree = self.tree
        folders = variables.get("PYTHONPATH", "").split(os.pathsep)
        for site in tree.products.glob("venv/lib/*/site-packages"):
            lines = (line for file in site.glob("*.pth") for line in file.read_text().splitlines())
            folders += [*lines, str(site)]
        return os.pathsep.join(folder for folder in folders if folder.startswith(str(tree.folder)))
