"""Programs on a target: one that is run to its end, and one that stays and is talked to."""

import signal
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from benchfleet.agent.boards.board import Board
from benchfleet.agent.boards.link import Request

_SCHED_OTHER, _SCHED_BATCH = 0, 3


class Command(NamedTuple):
    """All its paths are the target's."""

    words: Sequence[str]
    folder: str
    cpus: Sequence[int]
    variables: Mapping[str, str]
    stdout: str = ""

    def fields(self) -> Request:
        variables = (f"{name}={value}" for name, value in self.variables.items())
        return self.folder, ",".join(map(str, self.cpus)), self.stdout, *variables, "", *self.words


class Ending(NamedTuple):
    code: int  # Or minus the signal.
    printed: str  # The end of that.
    user: float
    system: float
    peak_bytes: int
    left_behind: bool

    @classmethod
    def read(cls, fields: Sequence[bytes]) -> Self:
        code, printed, user, system, peak, left_behind = fields[: len(cls._fields)]
        text = printed.decode(errors="replace").replace("\0", "")
        return cls(
            int(code), text, float(user), float(system), int(peak) << 10, left_behind != b"0"
        )

    def cause(self) -> str:
        how = (
            f"exited with status {self.code}"
            if self.code >= 0
            else f"died: {signal.strsignal(-self.code)}"
        )
        # The shell and the loader give these when they cannot start a program, and say why.
        said = self.printed.strip().splitlines()[-1:] if self.code in (126, 127) else []
        return ": ".join([how, *said])


class Ended(Exception):
    def __init__(self, answered: bytes, ending: Ending, *, is_late: bool) -> None:
        self.answered, self.ending, self.is_late = answered, ending, is_late


class Conversation:
    def __init__(self, board: Board, command: Command, kind: str, *, preempts: bool = True) -> None:
        """`kind` is as in processes.c. The program is started with the first thing said to it."""
        self._board, self._command, self._kind = board, command, kind
        self._policy = _SCHED_OTHER if preempts else _SCHED_BATCH
        self._slot: int | None = board.take_slot()
        self._is_started = False

    def talk(self, said: bytes, timeout: float, *rule: str) -> bytes:
        """Return the program's answers, or raise `Ended`. By a rule, the target answers too."""
        assert self._slot is not None
        link = self._board.link
        request: Request = "talk", self._slot, timeout, self._kind, said, *rule
        if self._is_started:
            reply = link.ask(*request)
        else:
            pipes = f"{self._board.work}/pipes-{self._slot:03}"
            variables = {**self._command.variables, "BENCHFLEET_SERVE": pipes}
            command = self._command._replace(variables=variables).fields()
            self._is_started = True
            _, reply = link.ask_all([("start", self._slot, pipes, self._policy, *command), request])
        if reply.status == "ok":
            return reply.fields[0]
        self._is_started = False
        self.end()
        raise Ended(
            reply.fields[0], Ending.read(reply.fields[1:]), is_late=reply.status == "timeout"
        )

    def end(self) -> str:
        """End the program, and return the last of what it printed."""
        slot, self._slot, link = self._slot, None, self._board.link
        if slot is None:
            return ""
        self._board.free_slot(slot)
        fields = link.ask("end", slot).fields if self._is_started and link.is_open else ()
        return Ending.read(fields).printed if fields else ""
