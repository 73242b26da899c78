"""The worker that lets a program run one turn at a time. suites/catch2_clock.c is its other end."""

from __future__ import annotations

import os
import select
import struct
import subprocess

from .channel import Channel, Message
from .commands import finish, pin
from .keeper import adopt_orphans

_TURN = struct.Struct("qq")  # Nanoseconds of all its samples, and of the first.
_LOOK_SECONDS = 0.1  # The program's end closes no pipe that one of its children still holds.


class Turns:
    def start(
        self, command: list[str], cpus: list[int], turns: int, samples_in_turn: int
    ) -> Message:
        """Start a program, and answer as `resume` does."""
        pin(cpus)
        (its_input, self._go), (self._turns, its_output) = os.pipe(), os.pipe()
        plan = {"BENCHFLEET_TURNS": f"{its_input} {its_output} {turns} {samples_in_turn}"}
        its_ends = its_input, its_output
        self._process = subprocess.Popen(command, env={**os.environ, **plan}, pass_fds=its_ends)
        for descriptor in its_ends:
            os.close(descriptor)
        return self._wait()

    def resume(self) -> Message:
        """Return the next turn's `nanoseconds`, which a program that has ended does not have."""
        os.write(self._go, b".")
        return self._wait()

    def _wait(self) -> Message:
        while self._process.poll() is None:
            if select.select([self._turns], [], [], _LOOK_SECONDS)[0]:
                if turn := os.read(self._turns, _TURN.size):
                    return {"nanoseconds": _TURN.unpack(turn)}
                self._process.wait()
        os.close(self._go)
        os.close(self._turns)
        return finish(self._process.returncode)


def main(channel: Channel) -> None:
    adopt_orphans()
    channel.serve(Turns())
