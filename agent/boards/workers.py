"""Workers whose programs run on a target. They answer as those of agent/workers do."""

import json
import math
import os
import time
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from benchfleet.agent.boards import counting
from benchfleet.agent.boards.board import Board
from benchfleet.agent.boards.mirror import EMULATING, Mirror
from benchfleet.agent.boards.programs import Command, Conversation, Ended, Ending
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused, Worker, checked
from benchfleet.agent.workers.keeper import LAYOUT, REPLIES
from benchfleet.agent.workers.served import leads_to

Message = dict[str, Any]
_TAIL = 300  # Characters of what a served program printed.


class OnTarget(Worker):
    repeats_turns = True

    def __init__(
        self, board: Board, mirror: Mirror, variables: Mapping[str, str], folder: Path
    ) -> None:
        self._board, self._mirror = board, mirror
        self._variables, self._folder = mirror.variables(variables), mirror.there(str(folder))
        self._program: Conversation | None = None
        self.deadline, self.closed, self.log, self.is_traced = math.inf, False, "", False

    def family(self) -> list[psutil.Process]:
        return []

    def close(self) -> None:
        program, self._program, self.closed = self._program, None, True
        self.log += self._mirror.here(program.end()) if program else ""

    def _command(self, words: Sequence[str], cpus: Sequence[int]) -> Command:
        return Command(list(map(self._mirror.there, words)), self._folder, cpus, self._variables)

    def _left_of(self, timeout: float) -> float:
        return min(timeout, max(0, self.deadline - time.monotonic()))

    def _late(self, timeout: float) -> Refused:
        self.close()
        return Refused(Status.TIMEOUT, f"no answer in {timeout:.0f} s")


class Shell(OnTarget):
    """It stands for the workers `commands` and `served`.

    It cannot watch a program, so every case has the target to itself.
    """

    def __init__(
        self,
        board: Board,
        mirror: Mirror,
        variables: Mapping[str, str],
        folder: Path,
        scratch: Path,
    ) -> None:
        super().__init__(board, mirror, variables, folder)
        self._scratch = scratch  # What a command writes there comes back.
        self._events: deque[Message] = deque()  # Of a served program, that are yet to be told.
        self._mark = mirror.there(str(scratch / "emulating"))
        self._variables |= {EMULATING: self._mark} if board.emulator else {}

    def ask(self, do: str, timeout: float, **arguments: Any) -> Message:
        timeout = self._left_of(timeout)
        if do in ("run", "observe", "time_apart", "usage", "count"):
            return self._run(timeout, counts=do == "count", **arguments)
        if do == "sharing":
            return {"can_share": False, "may_collide": False}
        if do == "start":
            cpus = arguments["cpus"]
            command = self._command(arguments["command"], cpus)
            self._program = Conversation(self._board, command, "pause", preempts=len(cpus) > 1)
            return self._event(b"", timeout)
        if do == "tell":
            return self._tell(timeout, **arguments)
        raise Refused(Status.SKIPPED, "that is not measured on a target")

    def _run(
        self,
        timeout: float,
        command: Sequence[str],
        cpus: Sequence[int],
        *,
        counts: bool,
        **more: Any,
    ) -> Message:
        scratch, there = self._mirror.there(str(self._scratch)), self._command(command, cpus)
        there = there._replace(stdout=self._mirror.there(more.get("stdout") or ""))
        there = counting.counted(there, scratch) if counts else there
        self._mirror.place(*(path for path in self._scratch.iterdir() if path.is_dir()))
        reply = self._board.link.ask("run", timeout, scratch, *there.fields())
        seconds, waited, *rest = reply.fields
        ending, files = Ending.read(rest), rest[len(Ending._fields) :]
        self.log = (self.log + self._mirror.here(ending.printed))[-4096:]
        written = {
            os.path.relpath(os.fsdecode(path), scratch): content
            for path, content in zip(files[::2], files[1::2], strict=True)
        }
        for name in (name for name in written if ".." not in Path(name).parts):
            (self._scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (self._scratch / name).write_bytes(written[name])
        if reply.status == "timeout":
            raise self._late(timeout)
        if ending.code:
            raise Refused(Status.FAILED, f"it {ending.cause()}")
        usage = {
            "ru_utime": ending.user,
            "ru_stime": ending.system,
            "ru_maxrss": ending.peak_bytes >> 10,
        }
        return {
            **ending._asdict(),
            **(counting.read(written) if counts else {}),
            "seconds": float(seconds),
            "waited": float(waited) / 1e9,
            "usage": usage,
            "can_share": False,
            "ran_on_host": bool(self._board.emulator) and Path(self._mark).name not in written,
        }

    def _tell(
        self,
        timeout: float,
        line: str,
        towards: list[str] | None = None,
        through: list[str] | None = None,
    ) -> Message:
        """With `through`, the target makes the rest of a listing's requests at once."""
        rule = () if towards is None else ("towards", *towards)
        while True:
            event = self._event(
                f"{line}\n".encode(), timeout, *(("through", *through) if through else rule)
            )
            if event["event"] != "at" or towards is None or leads_to(event["name"], towards):
                return event
            line = "pass"

    def _event(self, said: bytes, timeout: float, *rule: str) -> Message:
        assert self._program
        if not self._events:
            try:
                self._events.extend(_events_in(self._program.talk(said, timeout, *rule)))
            except Ended as ended:
                self.log = self._mirror.here(ended.ending.printed)
                last = {"event": "ended", "name": "", "code": ended.ending.code}
                last |= {"printed": self.log[-_TAIL:], "is_late": ended.is_late}
                self._events.extend([*_events_in(ended.answered), last])
        if (event := self._events.popleft()).get("is_late"):
            raise self._late(timeout)
        return event


def _events_in(answered: bytes) -> list[Message]:
    return list(map(json.loads, filter(None, answered.split(b"\n")[:-1])))


class PythonWorker(OnTarget):
    """One of agent/workers, in the target's own Python. The runner is its keeper."""

    def start(self, python: str, program: Sequence[str], cpus: Sequence[int]) -> None:
        kind, *arguments = program
        self._mirror.place_workers()
        self._variables = {name: value for name, value in self._variables.items() if name != LAYOUT}
        self._variables[REPLIES] = "3"
        words = [
            python,
            f"{self._mirror.workers}/start.py",
            kind,
            ",".join(map(str, cpus)),
            *arguments,
        ]
        self._program = Conversation(self._board, self._command(words, cpus), "line")

    def ask(self, do: str, timeout: float, **arguments: object) -> Message:
        assert self._program
        timeout = self._left_of(timeout)
        if folder := arguments.get("folder"):
            self._mirror.place(Path(str(folder)))
        request = self._mirror.there(json.dumps({"do": do, **arguments}, ensure_ascii=False))
        try:
            line = self._program.talk(os.fsencode(request) + b"\n", timeout)
        except Ended as ended:
            self.close()
            self.log = self._mirror.here(ended.ending.printed)
            if ended.is_late:
                raise self._late(timeout) from None
            raise Refused(Status.FAILED, f"the worker {ended.ending.cause()}") from None
        return checked(json.loads(self._mirror.here(line.decode())))
