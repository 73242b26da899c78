"""The worker that runs other programs: builds, and benchmarks that are whole processes."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from typing import Any

from . import hardware, scheduler
from .channel import Channel, Message, Refusal
from .keeper import adopt_orphans, children, end_children
from .sharing import SharingWatch

_LOOK_SECONDS = 0.0005
# Linux counts a process's peak memory from that of its parent, which here is a whole Python.
# So a small shell forks the command, and exits. The command starts once it is our child.
_FROM_A_SHELL = 'exec 3<&0 4>&1; { read -r _ <&3; exec "$@" >&2 3<&- 4>&-; } >&2 & echo $! >&4'


class Commands:
    def run(self, command: list[str], cpus: list[int], stdout: str | None, padding: int) -> Message:
        """Time a command. `padding` moves its stack, which would otherwise favour one side."""
        pin(cpus)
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
        return {"seconds": seconds, **finish(code)}

    def observe(self, command: list[str], cpus: list[int], stdout: str, **how: Any) -> Message:
        """Run a command under a `SharingWatch`, which disturbs it. `how` is for that watch."""
        pin(cpus)
        streams = stdout, f"{stdout}.errors"  # In a pipe, their bytes could not be counted.
        how["ours"] = [*streams, *how.get("ours", ())]
        start, process = time.monotonic(), _spawn(command, streams)
        watch = SharingWatch(process, **how)
        watch.count_from(start)  # It may have ended already.
        while sys.platform == "linux" and not os.waitid(
            os.P_PID, process, os.WEXITED | os.WNOWAIT | os.WNOHANG
        ):
            watch.look()
            time.sleep(_LOOK_SECONDS)
        can_share = watch.can_share()
        with open(streams[1], "rb") as errors:  # noqa: PTH123
            sys.stderr.buffer.writelines(errors)
        ending = finish(os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]))
        return {"can_share": can_share and not ending["left_behind"]}

    def watch(self, command: list[str], cpus: list[int], words: list[str]) -> Message:
        """Run a command, and return when it printed each word, on the monotonic clock."""
        pin(cpus)
        times: list[list[float]] = [[] for _ in words]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout
            while printed := os.read(process.stdout.fileno(), 1 << 16):
                now = time.monotonic()
                for index, word in enumerate(words):
                    times[index] += [now] * printed.count(word.encode())
        return {"times": times, **finish(process.returncode)}

    def time_apart(self, command: list[str], cpus: list[int]) -> Message:
        """Run a command, and return its wall time with the parts that the system knows of."""
        pin(cpus)
        start, process = time.perf_counter(), _spawn(command)
        if sys.platform == "linux":  # It stays a zombie, whose waiting can still be read.
            os.waitid(os.P_PID, process, os.WEXITED | os.WNOWAIT)
        waited = scheduler.waited(process)
        _, status, usage = os.wait4(process, 0)
        parts = {"user": usage.ru_utime, "system": usage.ru_stime, "waited": waited}
        seconds = time.perf_counter() - start
        return {"seconds": seconds, **parts, **finish(os.waitstatus_to_exitcode(status))}

    def count(self, command: list[str], cpus: list[int], event: list[int]) -> Message:
        """Run a command under a hardware counter, whose descriptor it can find and read."""
        pin(cpus)
        counter = hardware.open_counter(event, from_exec=True)
        try:
            variables = {**os.environ, "BENCHFLEET_COUNTER": str(counter)}
            ending = finish(subprocess.call(command, env=variables, pass_fds=[counter]))
            return {"count": hardware.read_counter(counter), **ending}
        finally:
            os.close(counter)

    def usage(self, command: list[str], cpus: list[int]) -> Message:
        """Run a command, and return its peak memory and the system's count of its resources."""
        from . import peak_memory  # It is slow to load, and most runs do not need it.

        pin(cpus)
        peak_memory.without_huge_pages()
        if sys.platform == "linux":
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            with subprocess.Popen(["sh", "-c", _FROM_A_SHELL, "sh", *command], **pipes) as shell:  # type: ignore[call-overload]
                process = int(shell.stdout.readline())
                shell.wait()
        else:
            process = _spawn(command)
        watch = peak_memory.FamilyWatch(process)
        _, status, usage = os.wait4(process, 0)
        counted = {name: getattr(usage, name) for name in dir(usage) if name.startswith("ru_")}
        largest = usage.ru_maxrss * (1024 if sys.platform == "linux" else 1)  # macOS gives bytes.
        peak = max(largest, watch.stop())
        return {"peak_bytes": peak, "usage": counted, **finish(os.waitstatus_to_exitcode(status))}


def _spawn(command: list[str], streams: tuple[str, ...] = ()) -> int:
    """Start a command. `streams` are the files for its output, and then for its errors."""
    anew = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    files = [(os.POSIX_SPAWN_OPEN, at, file, anew, 0o666) for at, file in enumerate(streams, 1)]
    try:
        return os.posix_spawnp(
            command[0], command, os.environ, file_actions=files, setsigdef=[signal.SIGPIPE]
        )
    except OSError as error:
        raise Refusal(f"cannot run {command[0]}: {error.strerror}") from None


def pin(cpus: list[int]) -> None:
    if sys.platform == "linux":
        os.sched_setaffinity(0, cpus)


def finish(code: int) -> Message:
    """End whatever a command left running, and refuse one that failed."""
    left_behind = bool(children())
    end_children()
    if code > 0:
        raise Refusal(f"it exited with status {code}")
    if code:
        raise Refusal(f"it died: {signal.strsignal(-code)}")
    return {"left_behind": left_behind}


def main(channel: Channel) -> None:
    adopt_orphans()
    channel.serve(Commands())
