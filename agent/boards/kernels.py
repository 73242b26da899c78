"""The built-in cases on a target. A worker here prepares them, and we pass on what it says."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchfleet.agent.boards.board import Board
from benchfleet.agent.boards.programs import Command, Conversation, Ended
from benchfleet.agent.boards.store import Content
from benchfleet.agent.measure.kernel_runner import KernelRunner
from benchfleet.agent.measure.kernel_workers import (
    THREAD_VARIABLES,
    WorkerSettings,
    compile_cache,
    start_worker,
)
from benchfleet.agent.measure.messages import CASE_TIMEOUT, Status
from benchfleet.agent.measure.placement import Placement
from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.workers.built_in import FOR_A_TARGET
from benchfleet.kernels.case import Case
from benchfleet.kernels.matmul.cases import LIBRARIES
from benchfleet.kernels.vector.target import Target, Unsupported


class BoardKernels(KernelRunner):
    memory_reserve = 32 << 20

    def __init__(self, node: NodeSettings, board: Board) -> None:
        super().__init__(node, board.machine)
        self._board = board
        self._program: Conversation | None = None

    def retire(self) -> str:
        self._end_program()
        return super().retire()

    def release(self, timeout: float = CASE_TIMEOUT) -> None:
        super().release(timeout)
        self._end_program()  # Its memory is the next case's.

    def _end_program(self) -> None:
        program, self._program = self._program, None
        if program:
            program.end()

    def _fit(self, case: Case) -> tuple[Target, Placement]:
        if case.op in LIBRARIES:
            raise Unsupported("it times a library of Python's, which a target does not have")
        target, placement = super()._fit(case)
        if target.has("amx") and not case.settings.isa:  # The host's worker cannot ask for its use.
            return Target.choose("x86_64", self._machine.cpu.features, "avx512"), placement
        if target.has("amx"):
            raise Unsupported("AMX is not used on a target")
        return target, placement

    def _free_bytes(self) -> int:
        return self._board.free_bytes()

    def _start(self, settings: WorkerSettings, target: Target, placement: Placement) -> Worker:
        variables = {
            name: text for name, text in target.environment().items() if "NUMBA" not in name
        }
        variables["NUMBA_CACHE_DIR"] = str(
            compile_cache(self._node, self._machine) / f"for-{target}"
        )
        return start_worker(
            self._node, variables | dict.fromkeys(THREAD_VARIABLES, "1") | {FOR_A_TARGET: "1"}
        )

    def _ask(self, action: str, timeout: float, **arguments: object) -> dict[str, Any]:
        reply = super()._ask(action, timeout, **arguments)
        while "for_the_target" in reply:
            try:
                answer = self._pass_on(timeout, **reply["for_the_target"])
            except Ended as ended:
                self.retire()
                if ended.is_late:
                    raise Refused(Status.TIMEOUT, f"no answer in {timeout:.0f} s") from None
                raise Refused(Status.FAILED, f"its program {ended.ending.cause()}") from None
            reply = super()._ask("answer", timeout, content=base64.b64encode(answer).decode())
        return reply

    def _pass_on(self, timeout: float, files: Sequence[str] = (), content: str = "") -> bytes:
        board = self._board
        if not files:
            assert self._program
            return self._program.talk(base64.b64decode(content), timeout)
        self._end_program()
        program = board.arch.static_program(
            board.cache, list(map(Path, files)), "-pthread", "-lm", "-s"
        )
        board.store.place(
            {(path := f"{board.work}/{program.name}"): Content.of(program, is_program=True)}
        )
        words = [*(board.emulator.command() if board.emulator else []), path]
        self._program = Conversation(board, Command(words, "/", board.cpus, {}), "length")
        return b""
