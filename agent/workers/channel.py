"""JSON lines: one reply for each request."""

from __future__ import annotations

import json
import math
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

Message = dict[str, Any]
Sampler = Callable[[int], float]  # Makes so many calls, and returns the seconds that they took.


class Refusal(Exception):
    """A failure that needs no traceback."""

    def __init__(self, reason: str, status: str = "failed") -> None:
        super().__init__(reason)
        self.status = status


class Channel:
    """On descriptors of its own, out of reach of whatever a case prints or reads."""

    def __init__(self, replies: int) -> None:
        self._requests, self._replies = os.fdopen(os.dup(0)), os.fdopen(replies, "w", buffering=1)
        self._pid, nothing = os.getpid(), os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        # A forked copy must not hold the replies open, or a crash would look like a hang.
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, replies, inheritable=False))

    def _send(self, reply: Message) -> None:
        if os.getpid() != self._pid:  # A case forked, and the copy came back.
            os._exit(0)
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream and not stream.closed:
                stream.flush()
        print(json.dumps(reply), file=self._replies)

    def _receive(self) -> Message:
        if not (line := self._requests.readline()):
            os._exit(0)
        return dict(json.loads(line))

    def serve(self, handlers: object) -> NoReturn:
        """Each request calls the method that it names."""
        while True:
            request = self._receive()
            try:
                reply = {"status": "ok", **(getattr(handlers, request.pop("do"))(**request) or {})}
            except BaseException as error:
                reply = failure(error)
            self._send(reply)

    def time(self, sample: Sampler, *, singly: bool = False, **more: object) -> None:
        """Answer `prepare`, then each `sample`. The handler's own end answers `release`."""
        self._send({"status": "ok", **more})
        repeats = int(singly)
        while (request := self._receive())["do"] == "sample":
            times = []
            if not repeats:
                repeats, took = _calibrate(sample, request["seconds"])
                times = [took] if took > request["budget"] else []
            while len(times) < request["count"] and sum(times) < request["budget"]:
                times.append(sample(repeats))
            self._send({"status": "ok", "samples": [time / repeats for time in times]})


def failure(error: BaseException) -> Message:
    if getattr(error, "status", None) in ("skipped", "wrong", "failed"):
        return {"status": error.status, "reason": str(error)}  # type: ignore[attr-defined]
    import traceback

    traceback.print_exception(type(error), error, error.__traceback__)
    return {"status": "failed", "reason": f"{type(error).__name__}: {error}"[:2000]}


def _calibrate(sample: Sampler, seconds: float) -> tuple[int, float]:
    """The repeat count for a sample of so many seconds. Finding it warms up too."""
    repeats = 1
    while (took := sample(repeats)) < seconds * 0.8:
        repeats = math.ceil(repeats * seconds / max(took, seconds / 100))
        if repeats > 1 << 50:
            raise RuntimeError("the time does not grow with the repeat count")
    return repeats, took
