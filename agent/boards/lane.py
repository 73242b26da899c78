"""A target's one lane, in which the target takes the turns, and is left to cool."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from benchfleet.agent.boards.board import Board
from benchfleet.agent.boards.link import Request, without_timeout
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
    # The requests of each case whose turns are all alike, by which even its first can be repeated.
    _usual_turns: dict[object, list[Request]] = field(default_factory=dict)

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
        """Have the target repeat the last turn's requests, and then give out its replies.

        Only the target's own time counts, so a slow link costs no turns.
        """
        link, order = self.board.link, list(sides)
        end, attempts = link.seconds + seconds, 0
        keys = {side.number: (side.number, side.case.name, turns) for side in sides}
        last = {number: self._usual_turns.get(key, []) for number, key in keys.items()}
        first: dict[int, list[Request]] = {}
        for turn in range(turns):
            if not link.is_ahead:
                if turn and link.seconds > end:
                    break
                if all(last.values()) and (attempts := attempts + 1) <= _MOST_ATTEMPTS:
                    requests = [last[side.number] for side in order]
                    link.take_turns(requests, turns - turn, end - link.seconds)
            for side in order:
                with link.recording() as last[side.number]:
                    yield side
            first = first or dict(last)
            order.reverse()
        for number, key in keys.items():
            are_alike = [*map(without_timeout, first[number])] == [
                *map(without_timeout, last[number])
            ]
            needs_no_process = all(request[0] == "run" for request in last[number])
            self._usual_turns[key] = last[number] if are_alike and needs_no_process else []
