"""The files of one installed agent. Machines that share a home folder share its releases."""

import json
import os
import shutil
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from benchfleet.agent.cluster.settings import AgentSettings

MAIN = "benchfleet.agent.service.main"
_RELEASE = Path(sys.prefix)  # It is ROOT/releases/ID.


@dataclass(frozen=True)
class State:
    """What a running agent last said of itself."""

    pid: int
    joined: bool = False
    error: str | None = None


class Installation:
    def __init__(self, name: str) -> None:
        self.name, self.root = name, _RELEASE.parents[1]
        self.folder = self.root / "nodes" / name
        self.log, self.token_file = self.folder / "log", self.folder / "token"
        self.command = [sys.executable, "-P", "-m", MAIN, "run", name]

    def _files(self, settings: AgentSettings, token: str) -> dict[Path, str]:
        return {
            self.token_file: token,
            self.folder / "settings.json": json.dumps(asdict(settings)),
            self.folder / "release": _RELEASE.name,
        }

    def has(self, settings: AgentSettings, token: str) -> bool:
        files = self._files(settings, token)
        return all(path.exists() and path.read_text() == text for path, text in files.items())

    def write(self, settings: AgentSettings, token: str) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        (self.folder / "state.json").unlink(missing_ok=True)
        for path, text in self._files(settings, token).items():
            path.touch(0o600)
            path.write_text(text)

    def settings(self) -> AgentSettings:
        return AgentSettings(**json.loads((self.folder / "settings.json").read_text()))

    def report(self, *, joined: bool = False, error: str | None = None) -> None:
        state = State(os.getpid(), joined, error)
        (new := self.folder / "state.new").write_text(json.dumps(asdict(state)))
        new.replace(self.folder / "state.json")

    def state(self) -> State | None:
        with suppress(FileNotFoundError):
            return State(**json.loads((self.folder / "state.json").read_text()))
        return None

    def process(self) -> psutil.Process | None:
        """Return the agent's process, if it runs."""
        with suppress(psutil.Error):
            if (state := self.state()) and (found := psutil.Process(state.pid)).is_running():
                # Its id may have passed to another process since.
                return found if found.cmdline()[-3:] == self.command[-3:] else None
        return None

    def delete_unused(self, *releases: str) -> None:
        """Delete those releases if no agent uses them, and everything once no agent is left."""
        used = {file.read_text() for file in self.root.glob("nodes/*/release")}
        for folder in [self.root / "releases" / name for name in {*releases} - used]:
            shutil.rmtree(folder, ignore_errors=True)
        if not used:
            shutil.rmtree(self.root, ignore_errors=True)

    def release(self) -> list[str]:
        """Return the name of the release that the agent uses, unless it is not installed."""
        return [file.read_text() for file in self.folder.glob("release")]
