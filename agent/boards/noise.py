"""Watches what else a target does while it is measured."""

import os

from benchfleet.agent.boards.board import Board
from benchfleet.agent.measure.noise import NoiseWatch

_TICKS = 100  # In a second of /proc, on every architecture that a target may have.


class BoardNoiseWatch(NoiseWatch):
    def __init__(self, board: Board) -> None:
        self._board = board
        super().__init__(board.cpus)

    def _read(self) -> tuple[float, float, float]:
        files = self._board.read("/proc/stat", "/proc/self/stat")
        names = {f"cpu{cpu}" for cpu in self._cpus}
        rows = [row for row in map(str.split, files["/proc/stat"].splitlines()) if row[0] in names]
        busy, stolen = (
            sum(int(ticks) for row in rows for ticks in row[part])
            for part in (slice(1, 4), slice(8, 9))
        )
        ours = sum(map(int, files["/proc/self/stat"].rpartition(")")[2].split()[11:15]))
        on_the_host = sum(os.times()[:4]) if self._board.is_this_host else 0
        return busy / _TICKS, stolen / _TICKS, ours / _TICKS + on_the_host
