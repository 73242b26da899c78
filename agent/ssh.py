"""A machine that the user's own `ssh` reaches, with their keys, jump hosts and known hosts."""

import re
import shlex
import subprocess
from dataclasses import dataclass
from typing import IO, Self

from benchfleet.agent.errors import BadInput, BenchfleetError

SCHEME = "ssh://"
FAILED = 255  # The exit status of ssh itself.
START = "benchfleet-output"  # A line that is printed after whatever a login prints.
_URL = re.compile(
    r"(?i:ssh)://(?:(?P<user>\w[\w.@-]*)@)?"
    r"(?:(?P<host>\w[\w.-]*)|\[(?P<ipv6>[0-9A-Fa-f:.]+)\])(?::(?P<port>[0-9]{1,5}))?/?",
    re.ASCII,
)
_OPTIONS = (
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ConnectTimeout=8",
    "ForwardAgent=no",  # Or a project's benchmarks could use the user's keys.
    "ForwardX11=no",
    "RemoteCommand=none",
    "ServerAliveCountMax=4",
    "ServerAliveInterval=5",
)


class Unreachable(BenchfleetError):
    """ssh could not connect, or its connection was cut."""


@dataclass(frozen=True)
class SshHost:
    host: str
    user: str | None = None
    port: int | None = None

    @classmethod
    def parse(cls, url: str) -> Self:
        if not (match := _URL.fullmatch(url)) or not 0 < int(match["port"] or 22) <= 65535:
            shown = re.sub(r":[^/@]*@", ":…@", url)  # It may hold a password.
            raise BadInput(f'"{shown}" is not ssh://[USER@]HOST[:PORT]')
        port = int(match["port"]) if match["port"] else None
        return cls(match["host"] or match["ipv6"], match["user"], port)

    def __str__(self) -> str:
        user, port = f"{self.user}@" * bool(self.user), f":{self.port}" * bool(self.port)
        return f"{SCHEME}{user}{f'[{self.host}]' if ':' in self.host else self.host}{port}"

    @property
    def name(self) -> str:
        """A name for the machine, as a node may have it."""
        return re.sub(r"[^\w.-]+", "-", f"{self.host}-{self.port or ''}").strip("-._")

    def command(self, script: str) -> list[str]:
        """Return the command that runs a script there. Keep it on one line, for csh's sake."""
        words = ["ssh", "-T", *(f"-o{option}" for option in _OPTIONS)]
        words += [f"-l{self.user}"] * bool(self.user) + [f"-p{self.port}"] * bool(self.port)
        return [
            *words,
            "--",
            self.host,
            f"exec sh -c {shlex.quote(f'echo; echo {START}; {script}')}",
        ]

    def run(self, script: str, given: bytes | IO[bytes] = b"", seconds: float = 60) -> str:
        """Run a script there, with some input, and return its output."""
        text, file = (given, None) if isinstance(given, bytes) else (None, given)
        try:
            done = subprocess.run(
                self.command(script), input=text, stdin=file, capture_output=True, timeout=seconds
            )
        except FileNotFoundError:
            raise BenchfleetError("ssh is not installed on this machine") from None
        except subprocess.TimeoutExpired:
            raise Unreachable(f"no answer within {seconds:.0f} s") from None
        if done.returncode:
            raise _failure(done.returncode, done.stderr.decode(errors="replace"))
        return done.stdout.decode(errors="replace").partition(f"\n{START}\n")[2]


def _failure(status: int, errors: str) -> BenchfleetError:
    said = " ".join(errors.strip().splitlines()[-3:]) or f"exit status {status}"
    if status == FAILED:
        return Unreachable(f"ssh failed, and must work without a prompt: {said}")
    return BenchfleetError(said)
