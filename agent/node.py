"""How this node was started. Tasks on it read that from the environment."""

import json
import os
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benchfleet.agent.boards import addresses
from benchfleet.agent.builds.environment import project_python, without_secrets
from benchfleet.agent.folders import cache_folder
from benchfleet.agent.machine.probe import allowed_cpus, host_name

_VARIABLE = "BENCHFLEET_NODE"


@dataclass(frozen=True)
class NodeSettings:
    """A node's settings default to the caller's, before Ray changes its HOME and affinity."""

    name: str = field(default_factory=host_name)
    labels: dict[str, str] = field(default_factory=dict)
    cpus: list[int] = field(default_factory=allowed_cpus)
    python: str = sys.executable  # The workers' interpreter.
    source: str = str(Path(__file__).parents[1])  # The folder that holds the workers' kernels/.
    cache: str = field(default_factory=lambda: str(cache_folder()))
    home: str = field(default_factory=lambda: str(Path.home()))
    allow_projects: bool = True
    target: str | None = None  # The board or emulator that is measured in this machine's place.
    project_python: str = field(default_factory=project_python)
    variables: dict[str, str] = field(default_factory=without_secrets)  # For projects.

    @staticmethod
    def usual_name(target: str | None) -> str:
        return addresses.parse(target).name if target else host_name()

    def environment(self) -> dict[str, str]:
        return {_VARIABLE: json.dumps(asdict(self))}

    @classmethod
    def inherited(cls) -> "NodeSettings":
        return cls(**json.loads(os.environ[_VARIABLE]))
