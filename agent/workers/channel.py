"""JSON lines: one reply for each request."""

from __future__ import annotations

import gc
import json
import math
import os
import sys
from collections.abc import Callable
from importlib import import_module
from time import perf_counter
from typing import Any, NoReturn

from . import probes, scheduler
from .timing import PLAIN, Timing

Message = dict[str, Any]
Sampler = Callable[[int], float]  # Makes that many calls, and returns the seconds that they took.

_MAX_REASON = 2000  # Characters kept of an exception's message.
_PR_SET_PTRACER = 0x59616D61  # From linux/prctl.h.


class Refusal(Exception):
    """A request failed for a reason that needs no traceback."""

    def __init__(self, reason: str, status: str = "failed") -> None:
        super().__init__(reason)
        self.status = status


class Channel:
    """A Channel carries messages on private descriptors, so a case can print and read freely."""

    def __init__(self, replies: int) -> None:
        self._requests, self._replies = os.fdopen(os.dup(0)), os.fdopen(replies, "w", buffering=1)
        self.dry_run = False  # If set, a case gets a few calls, and nobody is asked how many.
        self.sent_bytes = 0
        self._pid, devnull = os.getpid(), os.open(os.devnull, os.O_RDWR)
        os.dup2(devnull, 0)
        # A forked copy must not hold the replies open, or a crash would look like a hang.
        os.register_at_fork(after_in_child=lambda: os.dup2(devnull, replies, inheritable=False))

    def _send(self, reply: Message) -> None:
        if os.getpid() != self._pid:  # A case forked, and the copy came back.
            os._exit(0)
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream and not stream.closed:
                stream.flush()
        self.sent_bytes += self._replies.write(json.dumps(reply) + "\n")

    def _receive(self) -> Message:
        if not (line := self._requests.readline()):
            os._exit(0)
        return dict(json.loads(line))

    def ask_parent(self, **question: object) -> Message:
        """Ask something in the middle of a request, and return the answer."""
        self._send({"status": "ok", **question})
        return self._receive()

    def serve(self, handlers: object) -> NoReturn:
        """Answer requests for ever, each by calling the method of `handlers` that it names."""
        self._handlers: Any = handlers
        while True:
            request = self._receive()
            try:
                handler = getattr(handlers, request["do"], None) or getattr(self, request["do"])
                del request["do"]
                reply = {"status": "ok", **(handler(**request) or {})}
            except BaseException as error:
                reply = failure(error)
            self._send(reply)

    def use_probe(self, **settings: Any) -> None:
        probes.choose(**settings)

    def cover(self, **request: Any) -> Message:
        """Give a case a few calls, and return what this process has used, in them or before."""
        self.dry_run, coverage = True, import_module(f"{__package__}.coverage")
        return dict(coverage.of_case(lambda: self._handlers.prepare(**request)))

    def covered(self) -> Message:
        return dict(import_module(f"{__package__}.coverage").used())

    def take_probed(self) -> Message:
        return {"probed": probes.current.take()}

    def collect_garbage(self, freeze: bool = False) -> None:
        """With `freeze`, later collections pass over all that is alive now, and so are quick."""
        gc.collect()
        if freeze:
            gc.freeze()

    def held_memory(self) -> Message:
        held = import_module(f"{__package__}.peak_memory").held_bytes()
        return {"bytes": held, "objects": getattr(sys, "getallocatedblocks", int)()}  # Not in PyPy.

    def can_track_heap(self, spare: str) -> Message:
        return {"can": import_module(f"{__package__}.heap").can_track(spare)}

    def allow_profiler(self, parent: int) -> Message:
        """Let that process's children attach to this one, which Ubuntu forbids by default."""
        if sys.platform == "linux":
            import_module("ctypes").CDLL(None).prctl(_PR_SET_PTRACER, parent, 0, 0, 0)
        return {"pid": self._pid}

    def time(
        self,
        sample: Sampler,
        *,
        singly: bool = False,
        least_calls: int = 1,
        timing: Timing = PLAIN,
        **more: object,
    ) -> None:
        """Answer `prepare`, then each `sample` and `call`. The handler's end answers `release`."""
        if self.dry_run:
            _sample(sample, 1 if singly else 0, count=3, seconds=0.001, budget=0.01)
            return
        facts = {"singly": singly, "by_wall_clock": timing.by_wall_clock, **more}
        self._send({"status": "ok", "probed": probes.current.take(), **facts})
        loops, warm = 1 if singly else 0, False  # `loops` is 0 until it is calibrated.
        while (request := self._receive())["do"] != "release":
            if (action := request.pop("do")) == "sample":
                if not warm:
                    timing.warm_up(lambda: sample(1))
                    warm = True
                loops, reply = _sample(
                    sample, loops, least_calls=least_calls, timing=timing, **request
                )
            elif action == "call":
                reply = _call(sample, request["calls"], timing, singly=singly or request["singly"])
            else:
                reply = getattr(self, action)(**request) or {}
            self._send({"status": "ok", **reply})


def _sample(
    sample: Sampler,
    loops: int,
    count: int,
    seconds: float,
    budget: float,
    least_calls: int = 1,
    timing: Timing = PLAIN,
    with_clock: bool = False,
) -> tuple[int, Message]:
    """Return the calls in a sample, which the first request finds out, and the samples.

    `with_clock` adds the core's clock before and after each. Wide vectors may lower it briefly.
    """
    times = []
    hertz = import_module(f"{__package__}.clock").hertz if with_clock else lambda: None
    if not (loops or timing.by_wall_clock):  # Another clock may be coarse, or may hardly move.
        seconds = max(seconds, timing.least_sample_seconds())
        loops, _ = _calibrate(lambda calls: _wall_seconds(sample, calls), seconds, least_calls)
    elif not loops:
        loops, elapsed = _calibrate(sample, seconds, least_calls)
        times = [elapsed] if elapsed > budget else []
    had, start = len(times), perf_counter()
    total, clocks = sum(times), [hertz()] * (1 + had)
    # Set-up before each call may take far longer than the call.
    while len(times) < count and total < budget and perf_counter() - start < 10 * budget:
        times.append(sample(loops))
        clocks.append(hertz())
        total += times[-1]
    untimed = max(0, perf_counter() - start - sum(times[had:])) / max(1, len(times) - had) / loops
    samples = [time / loops for time in times]
    reply = {"samples": samples, "calls": loops, "set_up_seconds": untimed}
    return loops, {**reply, "clocks": clocks} if with_clock else reply


def _wall_seconds(sample: Sampler, loops: int) -> float:
    start = perf_counter()
    sample(loops)
    return perf_counter() - start


def _call(sample: Sampler, calls: int, timing: Timing, *, singly: bool) -> Message:
    """Make exactly so many calls. Made in one go, they lose the time that other programs took."""
    if singly:
        return {"seconds": [sample(1) for _ in range(calls)], "probed": probes.current.take()}
    if timing.by_wall_clock:
        seconds = scheduler.Waits(scheduler.is_alone).left_out_of(sample, calls)
    else:
        seconds = sample(calls)
    return {"seconds": [seconds], "probed": probes.current.take()}


def failure(error: BaseException) -> Message:
    if getattr(error, "status", None) in ("skipped", "wrong", "failed"):
        return {"status": error.status, "reason": str(error)}  # type: ignore[attr-defined]
    import traceback

    traceback.print_exception(type(error), error, error.__traceback__)
    return {"status": "failed", "reason": f"{type(error).__name__}: {error}"[:_MAX_REASON]}


def _calibrate(sample: Sampler, seconds: float, loops: int) -> tuple[int, float]:
    """Return the loops that fill a sample of about `seconds`, and their time. It warms up too."""
    while (elapsed := sample(loops)) < seconds * 0.8:  # Up to 20% short will do.
        loops = math.ceil(loops * seconds / max(elapsed, seconds / 100))  # Up to 100-fold.
        if loops > 1 << 50:  # At a nanosecond a call, that would take 13 days.
            raise RuntimeError("the time does not grow with the repeat count")
    return loops, elapsed
