"""The databases on which the public surfaces are observed."""

import os
import shutil
from pathlib import Path

from benchfleet.orchestrator.store.database import Database
from support import fleets

FIRST_RELEASE = Path(__file__).with_name("0.1.0.db")


def use_first_release():
    """Make a copy of the database that 0.1.0 wrote the current database."""
    copy = shutil.copy(FIRST_RELEASE, Path.cwd())
    os.environ["BENCHFLEET_DB"] = f"sqlite:///{copy}"


def use_fleet(nodes, days, cases):
    """Make a made-up fleet the current database. It accepts runs, and never starts them."""
    os.environ["BENCHFLEET_DB"] = f"sqlite:///{Path.cwd()}/fleet.db"
    with Database() as database:
        fleets.make_fleet(database, count=nodes, days=days, cases=cases)


def history_csv(case, node, values):
    """Return a CSV file with a result for each day of January, at revisions r01, r02 and so on."""
    lines = ["case,value,unit,node,revision,time"]
    for day, value in enumerate(values, 1):
        lines.append(f"{case},{value},ms,{node},r{day:02},2026-01-{day:02}T12:00:00Z")
    return "\n".join(lines) + "\n"


def values_with_a_step():
    """Return twenty values near 100, and then ten near 150."""
    noise = (0, 0.5, -0.5, 0.25, -0.25)
    return [100 + offset for offset in noise * 4] + [150 + offset for offset in noise * 2]
