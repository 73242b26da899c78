"""A made-up project whose cases have gone wrong in ways that are easy to miss."""

from dataclasses import replace
from datetime import timedelta
from hashlib import sha1

from benchfleet.agent.formats.entry import Entry, Origin
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import UNKNOWN, Metric, metric_named
from support.histories import PLAIN, START, WIDE, noisy, store
from support.simulation import lab_of

DAYS = 140
COMMITS = [sha1(b"commit %d" % day).hexdigest() for day in range(DAYS)]
OLD_STEP, ROSE_AT, BROKE_AT = 12, DAYS - 10, DAYS - 8
SECRET = "assertion failed in /home/ann/secret.c"


def fill(database):
    """`ci` is a hosted runner with two cpus. `bench` is healthy. `laptop` ran only a draft."""
    lab_of(database).detection.in_series(store(database, _entries()).series)


def _entries():
    throughput, count = Metric("throughput", "MB/s", "higher"), Metric("value", "1", "lower")
    score, memory = Metric("value", "points", UNKNOWN), metric_named("memory", "B", "lower")
    for day, (commit, noise) in enumerate(zip(COMMITS, noisy(DAYS, sigma=0.003), strict=True)):
        committed = START + timedelta(day)
        # The history was filled in at one go, so its times say little.
        measured = START + timedelta(DAYS, minutes=day)
        origin = Origin("parser", "ci", measured, commit, committed=committed, cpu=PLAIN)
        is_late, is_broken = day >= ROSE_AT, day >= BROKE_AT
        cpu = PLAIN if day % 2 else WIDE
        slowed = 1.4 if cpu == WIDE and day >= DAYS - 20 else 1
        yield Entry("tokenize", replace(origin, cpu=cpu), noise * slowed * 1e-3)
        yield Entry("stream", origin, 0 if is_late else 100 * noise, throughput)
        yield Entry("retries", origin, 7 if is_late else 0, count)
        yield Entry("quality", origin, noise * (90 if is_late else 60), score)
        yield Entry("load", origin, noise * (1.5 if day >= OLD_STEP else 1), samples=[1.5, 1.6])
        yield Entry("load", origin, 188e3 if is_late else 98e3, memory)
        if is_broken:
            yield Entry("unicode", origin, status=Status.FAILED, reason=SECRET)
        else:
            yield Entry("unicode", origin, noise)
            yield Entry("unicode", origin, 5e6, memory)
        for number in range(12):
            yield Entry(f"steady-{number}", replace(origin, node="bench"), noise)
    side = replace(origin, revision="draft", branch="draft", committed=None)
    yield Entry("a-draft-case", side, 1)
    yield Entry("load", replace(side, node="laptop"), 9)
    yield Entry("load", replace(side, project="a-draft-project"), 9)
