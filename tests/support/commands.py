"""Running the real command, and finding the processes that it starts."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

BENCHFLEET = str(Path(sys.executable).with_name("benchfleet"))


def benchfleet(*arguments, status=0, prefix=(), **options):
    command = [*prefix, BENCHFLEET, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == status, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "Traceback" not in done.stderr, done.stderr
    return done


def as_json(*arguments, **options):
    return json.loads(benchfleet(*arguments, "--format", "json", **options).stdout)


def wait_until(condition, seconds=120, every=0.1):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(every)
    return value


def descendants(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).children(recursive=True)
    return []


def command_line(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


def alive(processes):
    def lives(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    return [process for process in processes if lives(process)]
