"""Other programs that disturb a measurement."""

import multiprocessing
import os
import random
import time
from contextlib import contextmanager

import numpy as np


def _bursts(cpu):
    """Keep a CPU busy about half the time, in spells of up to 2 s, with arithmetic or memory."""
    os.sched_setaffinity(0, {cpu})
    chance, parent = random.Random(), os.getppid()
    small, large = np.ones(4096), np.ones(8 << 20)
    while os.getppid() == parent:
        until, data = time.monotonic() + chance.uniform(0.02, 2), chance.choice([small, large])
        while time.monotonic() < until:
            np.sqrt(data, out=data)
        time.sleep(chance.uniform(0.02, 2))


@contextmanager
def neighbours(busy):
    """If `busy`, run a neighbour on every CPU, the measured ones too."""
    cpus = os.sched_getaffinity(0) if busy else ()
    started = [multiprocessing.Process(target=_bursts, args=(cpu,)) for cpu in cpus]
    for process in started:
        process.start()
    try:
        yield
    finally:
        for process in started:
            process.kill()
