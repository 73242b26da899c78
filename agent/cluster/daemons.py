"""Starts and stops Ray's daemons on this machine."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from benchfleet.agent.cluster.access import NAME_LABEL, Access, inherited_environment
from benchfleet.agent.cluster.encryption import secured
from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.agent.node import NodeSettings

# A Ray head probes cloud metadata addresses unless its HOME has this file.
BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"
DEADLINES = "deadlines"  # The folder in which each running task has a file.
_LAUNCHER = "benchfleet.agent.cluster.launcher"


class RayDidNotStart(BenchfleetError):
    """It gives up after 30 s, which a slow machine needs to compile all that Ray imports."""


@dataclass(frozen=True)
class Launch:
    """A Launch holds the settings that are passed to the launcher process."""

    host: str  # This machine's address.
    port: int = 0  # The head's; 0 picks a free one.
    join: str | None = None  # The head's address, if this is not the head.
    labels: dict[str, str] = field(default_factory=dict)
    folder: str = ""  # Ray's, which `Daemons` makes.


def private_folder() -> Path:
    """Create a folder for Ray, in /tmp whatever TMPDIR says: socket paths leave it 39 bytes."""
    return Path(tempfile.mkdtemp(prefix="bf-", dir="/tmp"))


class Daemons:
    """Ray's daemons run under a launcher process, which ends them when this process exits.

    Starting returns at once, so that the caller can load while Ray does.
    """

    def __init__(self, launch: Launch, access: Access, node: NodeSettings | None) -> None:
        """Start the daemons. Without `node`, this machine takes no measurements."""
        self.folder, self.host = private_folder(), launch.host
        try:
            self.access = secured(access, launch.host, self.folder, launch.join)
            self._start(replace(launch, folder=str(self.folder)), node)
        except BaseException:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise

    def _start(self, launch: Launch, node: NodeSettings | None) -> None:
        (self.folder / BOOTSTRAP_FILE).write_text("{}")
        environment = inherited_environment() | self.access.environment() | {"HOME": launch.folder}
        environment["RAY_py_gcs_connect_timeout_s"] = "10"
        settings = asdict(launch)
        if node:
            environment |= node.environment()
            settings["labels"][NAME_LABEL] = node.name
        with (self.folder / "launcher.log").open("w") as log:
            self._launcher = subprocess.Popen(
                [sys.executable, "-P", "-m", _LAUNCHER, json.dumps(settings)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                cwd=self.folder,
                text=True,
                start_new_session=True,  # Ctrl-C is for this process, which then stops them.
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @cached_property
    def _reply(self) -> dict[str, str]:
        assert self._launcher.stdout
        line = self._launcher.stdout.readline()
        return json.loads(line) if line else {"error": "Ray's launcher died"}

    def address(self) -> str:
        """Wait until the daemons are up, and return the head's address."""
        if "error" in self._reply:
            kind = RayDidNotStart if self._reply.get("may_pass") else BenchfleetError
            raise (BadInput if self._reply.get("final") else kind)(self._reply["error"])
        return self._reply["address"]

    @property
    def running(self) -> bool:
        return self._launcher.poll() is None

    def wait_until_idle(self, seconds: float | None) -> bool:
        """Return True once no task has run for so long, or False if a daemon dies first."""
        if seconds is None:
            self._launcher.wait()
        deadlines, changed, active_at = self.folder / DEADLINES, 0, time.monotonic()
        while seconds is not None and self.running:
            with suppress(FileNotFoundError):
                before, changed = changed, deadlines.stat().st_mtime_ns
                if changed != before or any(deadlines.iterdir()):
                    active_at = time.monotonic()
            if time.monotonic() > active_at + seconds:
                return True
            time.sleep(0.5)
        return False

    def stop(self) -> None:
        with suppress(subprocess.TimeoutExpired, ValueError):
            self._launcher.communicate(timeout=10)  # Closing its input tells it to stop.
        if self._launcher.returncode != 0:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._launcher.pid, signal.SIGKILL)
            self._launcher.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
