"""Notices a program that runs `cpuid` over and over, where each answer costs it microseconds."""

import os
import time

_REPEATS = 25  # Of one question from one place. No start-up asks so often,
_LISTS = (2, 4, 0xB, 0xD, 0x18, 0x1F, 0x8000001D)  # but for the leaves that list things.


class Repeats:
    """`log` gets a line for each stretch of repeats, with the share of it that the answers took."""

    def __init__(self, log: str) -> None:
        self._log = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._answers, self._last = 0, 0.0
        self._cost = 1.0  # The least time between two answers. A start-up asks many in a row.
        # For each question: its repeats, and the time and the answers when they began.
        self._stretches: dict[tuple[int, ...], tuple[int, float, int]] = {}

    def note(self, asker: tuple[int, ...], leaf: int) -> None:
        now, self._answers = time.monotonic(), self._answers + 1
        self._cost, self._last = min(self._cost, now - self._last), now
        question = *asker, leaf
        count, began, answers = self._stretches.pop(question, (0, now, self._answers))
        if count < _REPEATS:
            self._stretches[question] = count + 1, began, answers
        elif leaf not in _LISTS:
            share = (self._answers - answers) * self._cost / (now - began)
            os.write(self._log, f"{share}\n".encode())
