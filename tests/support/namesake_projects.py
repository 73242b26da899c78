"""Two made-up projects that share names of cases, and of two tags, on unevenly used machines."""

from datetime import timedelta
from hashlib import sha1

from benchfleet.agent.formats.entry import Entry, Origin
from benchfleet.orchestrator.store.database import Database
from support.histories import START, store

DAYS = 210
COMMITS = [sha1(b"commit %d" % day).hexdigest() for day in range(DAYS)]
SIDE_BRANCH = sha1(b"side branch").hexdigest()
SLOWED = "write/a rather long name for a case/with=many/settings=that/follow=it"
FORMULA = "=1+1"
SUBJECT = "Buffer <b>writes</b> :smile:"


def fill(url):
    """On `zeta`, the last commit of `codec` slows a case by half. At v2, `viewer` halves in speed.

    Runs 1 to 3 have the old commits, the last but one and the last. Runs 4 and 5 have both
    projects at v1 and at v2, which are older. Run 6 has a side branch.
    """
    with Database(url) as database:
        store(database, *map(_commit, range(DAYS - 2)))
        store(database, _commit(DAYS - 2))
        store(database, _commit(DAYS - 1))
        history = [_release("viewer", f"v0.{day}", day - 30, 1) for day in range(12)]
        store(database, _release("codec", "v1", -9, 1), *history, _release("viewer", "v1", -9, 1))
        store(database, _release("codec", "v2", -8, 1), _release("viewer", "v2", -8, 2))
        store(database, _release("codec", SIDE_BRANCH, DAYS, 1, branch="try-simd"))


def _commit(day):
    is_last, when = day == DAYS - 1, START + timedelta(day)
    subject = SUBJECT if is_last else f"Change number {day}"
    cases = {"alpha": ["read/small"], "zeta": ["read/small", SLOWED]}
    if day > DAYS - 15:
        cases["zeta"] += [FORMULA, *(f"read/{size}" for size in range(40))]
    if is_last:
        cases["added"] = ["read/small"]
    for node, names in cases.items():
        origin = Origin("codec", node, when, COMMITS[day], committed=when, subject=subject)
        for name in names:
            slowdown = 1.5 if is_last and name == SLOWED else 1
            yield Entry(name, origin, slowdown * (1 + day % 3 / 1000))


def _release(project, revision, day, seconds, branch=None):
    when = START + timedelta(day)
    origin = Origin(project, "alpha", when, revision, branch, committed=when)
    return [Entry("read/small", origin, seconds * (1 + day % 3 / 1000))]
