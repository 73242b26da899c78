"""The one connection to a target's runner. runner.h describes what is said on it."""

import math
import os
import struct
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.measure import watchdog
from benchfleet.agent.ssh import Unreachable

Request = tuple[str | bytes | float, ...]
_COUNT = struct.Struct("<I")
_HEARTBEAT_SECONDS = 5
_LIMITED = {"run": 1, "talk": 2}  # The place of the timeout, which no two requests share.


class Reply(NamedTuple):
    fields: list[bytes]
    status: str
    seconds: float


class Link:
    """Its methods raise `Unreachable` once it is cut. A silent one is cut by ssh."""

    def __init__(self, command: Sequence[str], environment: dict[str, str] | None = None) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        try:
            self._process = subprocess.Popen(
                command, env=environment, start_new_session=True, **pipes
            )  # type: ignore[call-overload]
        except FileNotFoundError:
            raise BenchfleetError(f"{command[0]} is not installed on this machine") from None
        self.pid: int = self._process.pid
        self._writing, self._closed = threading.Lock(), threading.Event()
        self.celsius: float | None = None  # Of the hottest sensor, at the last reply.
        self.seconds = 0.0  # That the target has spent on the requests that were answered.
        self._recorded: list[Request] | None = None
        self._ahead: deque[tuple[Request, Reply]] = deque()
        self._unread = 0  # Replies to what was only sent.

    @property
    def is_open(self) -> bool:
        return not self._closed.is_set() and self._process.poll() is None

    def close(self) -> None:
        """Hang up, at which the runner ends all that it has started."""
        self._closed.set()
        with self._writing, suppress(OSError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self._process.kill()
        self._process.wait()

    def read_line(self) -> str:
        """For what is said before the runner has started."""
        if not (line := self._process.stdout.readline()):
            raise self._cut()
        return str(line.decode(errors="replace").rstrip("\n"))

    def write(self, content: bytes) -> None:
        try:
            with self._writing:
                self._process.stdin.write(content)
                self._process.stdin.flush()
        except (OSError, ValueError):
            raise self._cut() from None

    def keep_alive(self) -> None:
        def beat() -> None:
            with suppress(BenchfleetError):
                while not self._closed.wait(_HEARTBEAT_SECONDS):
                    self.write(_message(()))

        threading.Thread(target=beat, daemon=True).start()

    def ask(self, *request: str | bytes | float) -> Reply:
        if self._recorded is not None:
            self._recorded.append(request)
        if self._ahead and without_timeout(self._ahead[0][0]) == without_timeout(request):
            reply = self._ahead.popleft()[1]
        else:
            (reply,) = self.ask_all([request])
        self.seconds += reply.seconds
        return reply

    def ask_all(self, requests: Sequence[Request]) -> list[Reply]:
        """Send requests without waiting in between. All but the last must have short replies."""
        self.send(requests)
        return self._unread_replies()[-len(requests) :]

    def send(self, requests: Sequence[Request]) -> None:
        """Save a round trip on requests with short replies. The next question raises any error."""
        self._ahead.clear()
        with watchdog.step():
            for request in requests:
                self.write(_message(request))
        self._unread += len(requests)

    def _unread_replies(self) -> list[Reply]:
        count, self._unread = self._unread, 0
        with watchdog.step():  # The runner keeps to each request's timeout.
            replies = [self._reply(self._read_message()) for _ in range(count)]
        if failed := next((reply for reply in replies if reply.status == "error"), None):
            raise BenchfleetError(f"on the target, {failed.fields[-1].decode(errors='replace')}")
        return replies

    @contextmanager
    def recording(self) -> Iterator[list[Request]]:
        self._recorded = []
        try:
            yield self._recorded
        finally:
            self._recorded = None

    @property
    def is_ahead(self) -> bool:
        return bool(self._ahead)

    def take_turns(self, sides: Sequence[Sequence[Request]], turns: int, seconds: float) -> None:
        """Have the target repeat each side's requests in turns. `ask` then gives out the replies.

        If something else is asked for, the remaining ones are dropped.
        """
        plan: Request = "turns", min(seconds, 1e9), turns, *map(len, sides)
        order = (side for turn in range(turns) for side in (sides[::-1] if turn % 2 else sides))
        asked = (request for side in order for request in side)
        self._unread_replies()
        with watchdog.step():
            self.write(
                b"".join(map(_message, [plan, *(request for side in sides for request in side)]))
            )
            replies = map(self._reply, iter(self._read_message, []))
            self._ahead = deque(zip(asked, list(replies), strict=False))

    def _reply(self, message: list[bytes]) -> Reply:
        *fields, status, seconds, thousandths = message
        self.celsius = float(thousandths) / 1000 or None
        return Reply(fields, status.decode(), float(seconds))

    def _read_message(self) -> list[bytes]:
        return [self._read(self._read_count()) for _ in range(self._read_count())]

    def _read_count(self) -> int:
        return int(_COUNT.unpack(self._read(_COUNT.size))[0])

    def _read(self, size: int) -> bytes:
        if len(content := self._process.stdout.read(size)) < size:
            raise self._cut()
        return bytes(content)

    def _cut(self) -> BenchfleetError:
        self.close()
        said = os.pread(self._errors.fileno(), 1 << 16, 0).decode(errors="replace")
        cause = " ".join(said.strip().splitlines()[-3:]) or "it gave no reason"
        return Unreachable(f"the connection to the target failed: {cause}")


def _message(fields: Request) -> bytes:
    spelled = (field if isinstance(field, bytes) else os.fsencode(str(field)) for field in fields)
    return _COUNT.pack(len(fields)) + b"".join(_COUNT.pack(len(field)) + field for field in spelled)


def without_timeout(request: Request) -> Request:
    place = _LIMITED.get(str(request[0]), math.inf)
    return tuple(field for at, field in enumerate(request) if at != place)
