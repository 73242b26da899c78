"""The worker that runs other programs: builds, and benchmarks that are whole processes."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time

from .channel import Channel, Message, Refusal
from .keeper import adopt_orphans, children, end_children


class Commands:
    def run(self, command: list[str], cpus: list[int], stdout: str | None, padding: int) -> Message:
        """`padding` moves the program's stack, which would otherwise favour one side for good."""
        if sys.platform == "linux":
            os.sched_setaffinity(0, cpus)
        os.environ["BENCHFLEET_PADDING"] = "x" * padding
        sink = os.open(stdout, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) if stdout else os.dup(1)
        try:
            start = time.perf_counter()
            code = subprocess.call(command, stdout=sink)
            seconds = time.perf_counter() - start
        except OSError as error:
            raise Refusal(f"cannot run {command[0]}: {error.strerror}") from None
        finally:
            os.close(sink)
            left_behind = bool(children())
            end_children()
        if code:
            raise Refusal(
                f"it exited with status {code}"
                if code > 0
                else f"it died: {signal.strsignal(-code)}"
            )
        return {"seconds": seconds, "left_behind": left_behind}


def main(channel: Channel) -> None:
    adopt_orphans()
    channel.serve(Commands())
