"""What an agent is started with, whether by hand, as a service or by Slurm."""

import re
import shutil
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchfleet.agent.cluster.access import Access
from benchfleet.agent.cluster.addresses import split
from benchfleet.agent.errors import BadInput
from benchfleet.agent.node import NodeSettings

NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?")  # What Ray takes as a label.


@dataclass(frozen=True)
class AgentSettings:
    head: str
    token_file: str
    name: str
    labels: dict[str, str] = field(default_factory=dict)
    allow_projects: bool = False
    tls: str | None = None  # The folder of a lab's own certificates.
    python: str | None = None  # The workers' interpreter, if not this one.
    target: str | None = None
    leave_after: float | None = None  # Seconds without work.

    def check(self) -> None:
        split(self.head)
        check_name(self.name)
        if self.target and self.python:
            raise BadInput("--python is for this machine's own workers, so not for a --target")

    def access(self) -> Access:
        return Access(Path(self.token_file), Path(self.tls) if self.tls else None)

    def node(self) -> NodeSettings:
        if not (python := shutil.which(self.python or sys.executable)):
            raise BadInput(f"--python: {self.python} is not a program")
        node = NodeSettings(self.name, self.labels, python=str(Path(python).absolute()))
        return replace(node, allow_projects=self.allow_projects, target=self.target)


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise BadInput(
            f'"{name}" cannot name a node: use up to 63 letters and digits, with . _ - inside'
        )
