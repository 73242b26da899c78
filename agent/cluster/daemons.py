"""Starts and stops Ray's daemons on this machine."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from benchfleet.agent.cluster.access import NAME_LABEL, Access
from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.agent.node import NodeSettings


@dataclass(frozen=True)
class Launch:
    """What the launcher process is told."""

    folder: str
    host: str  # This machine's address.
    port: int = 0  # The head's; 0 picks a free one.
    join: str | None = None  # The head's address, if this is not the head.
    labels: dict[str, str] = field(default_factory=dict)


def private_folder() -> Path:
    """Under /tmp whatever TMPDIR says: Ray's socket paths leave 39 bytes for it."""
    return Path(tempfile.mkdtemp(prefix="bf-", dir="/tmp"))


class Daemons:
    """Ray's daemons, under a launcher process that ends them when this process goes.

    Starting returns at once, so that the caller can load while Ray does.
    """

    def __init__(self, launch: Launch, access: Access, node: NodeSettings | None) -> None:
        """Without `node`, this machine takes no measurements."""
        self.folder, self.host = Path(launch.folder), launch.host
        # A Ray head probes cloud metadata addresses unless its HOME has this file.
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        inherited = {name: it for name, it in os.environ.items() if not _withheld(name)}
        environment = inherited | access.environment() | {"HOME": launch.folder}
        environment["RAY_py_gcs_connect_timeout_s"] = "10"
        order = asdict(launch)
        if node:
            environment |= node.environment()
            order["labels"][NAME_LABEL] = node.name
        with (self.folder / "launcher.log").open("w") as log:
            self._launcher = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "benchfleet.agent.cluster.launcher",
                    json.dumps(order),
                ],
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
        reply = self._reply
        if "error" in reply:
            raise (BadInput if reply.get("final") else BenchfleetError)(reply["error"])
        return str(reply["address"])

    @property
    def running(self) -> bool:
        return self._launcher.poll() is None

    def wait(self) -> None:
        """Until a daemon dies."""
        self._launcher.wait()

    def stop(self) -> None:
        with suppress(subprocess.TimeoutExpired, ValueError):
            self._launcher.communicate(timeout=10)  # Closing its input tells it to stop.
        if self._launcher.returncode != 0:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._launcher.pid, signal.SIGKILL)
            self._launcher.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


def _withheld(name: str) -> bool:
    """Another cluster's settings, and the database's password."""
    return name.startswith(("RAY_", "PGPASS")) or name == "BENCHFLEET_DB"
