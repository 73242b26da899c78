"""A target's one lane, in which the target takes the turns, and is left to cool."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from benchfleet.agent.boards.board import Board
from benchfleet.agent.boards.link import Request
from benchfleet.agent.engine.experiment import Lane
from benchfleet.agent.engine.messages import Batch, CaseTiming
from benchfleet.agent.engine.turns import TURN_ORDER, Side
from benchfleet.agent.measure.messages import Measurement

CELSIUS = "celsius"  # A counter of each result.
_MOST_ATTEMPTS = 3  # A first turn may differ from the later ones, whose replies are then dropped.
_EMULATED = "emulated, so its time says nothing of real hardware"


@dataclass(frozen=True)
class BoardLane(Lane):
    board: Board

    def enter(self) -> None:
        """Its CPU is the target's."""

    def run(self, batch: Batch) -> list[CaseTiming]:
        self.board.wait_until_cool()
        TURN_ORDER.set(self._turn_order)  # For this lane's own thread.
        timings = super().run(batch)
        for timing in timings:
            for replicate in timing.replicates:
                replicate[:] = (self._noted(side, timing) for side in replicate)
        return timings

    def _noted(self, side: Measurement, timing: CaseTiming) -> Measurement:
        board = self.board
        if board.emulator and not timing.request.metric.source:
            return replace(side, reason="; ".join(filter(None, (side.reason, _EMULATED))))
        if not board.celsius:
            return side
        hot = f"the board was at {board.celsius:.0f} °C, and may have slowed itself"
        counters = {**side.counters, CELSIUS: board.celsius}
        return replace(
            side, counters=counters, disturbance=hot if board.may_be_slowed else side.disturbance
        )

    def _turn_order(self, sides: Sequence[Side], turns: int, seconds: float) -> Iterator[Side]:
        """Take one turn from here, and have the target repeat it for the rest of the time.

        Only the target's own time counts, so a slow link costs no turns.
        """
        link, order = self.board.link, list(sides)
        end, attempts = link.seconds + seconds, 0
        for turn in range(turns):
            asked: list[list[Request]] = []
            for side in order:
                with link.recording() as requests:
                    yield side
                asked.insert(0, requests)
            order.reverse()
            if not link.is_ahead:
                if link.seconds > end or turn + 1 == turns:
                    return
                if all(asked) and (attempts := attempts + 1) <= _MOST_ATTEMPTS:
                    link.take_turns(asked, turns - turn - 1, end - link.seconds)
