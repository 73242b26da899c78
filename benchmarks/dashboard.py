"""Each page's time, and the server's memory, on made-up fleets in PostgreSQL.

    python benchmarks/dashboard.py [MILLIONS...]

A time runs from the click on a page's tab, in Chromium, to the end of its script.
"""

import sys
import time
from pathlib import Path
from statistics import median

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from benchfleet.dashboard.frame import PAGES
from benchfleet.orchestrator.store.database import Database
from support import browser, fleets
from support.postgres import Postgres

_VISITS = 5


def measure(server, millions):
    """Ten times the results are about three times the cases, run three times as often."""
    cases, a_day = round(55 * millions / round(millions**0.5)), round(millions**0.5)
    with Database(url := server.new_database()) as database:
        fleets.make_fleet(database, cases=cases, a_day=a_day)
    ((count,),) = server.execute("SELECT count(*) FROM results", database.url.database)
    times, memory = {name: [] for name in PAGES}, 0
    with browser.dashboard(url) as (address, process), browser.chromium() as chromium:
        tab = chromium.new_page(viewport=browser.LAPTOP)
        tab.goto(f"{address}/runs")
        browser.drawn(tab)
        for name in PAGES * _VISITS:
            started = time.monotonic()
            tab.get_by_role("link", name=name.title(), exact=True).first.dispatch_event("click")
            tab.locator("h1", has_text=_heading(name)).wait_for()
            assert not browser.drawn(tab).get_by_test_id("stException").count()
            times[name].append(time.monotonic() - started)
            memory = max(memory, psutil.Process(process.pid).memory_info().rss)
            tab.wait_for_timeout(700)  # For the browser to finish its charts.
    cells = (f"{median(visits):.2f} ({visits[0]:.1f})" for visits in times.values())
    print(f"| {count:,} | {cases} |", " | ".join(cells), f"| {memory >> 20} MiB |", flush=True)


def _heading(page):
    return fleets.AWKWARD[1] if page == "machine" else page.title()  # The first name in order.


if __name__ == "__main__":
    postgres = Postgres()
    try:
        print("| results | cases |", " | ".join(PAGES), "| memory |")
        for size in sys.argv[1:] or (1, 10):
            measure(postgres, int(size))
    finally:
        postgres.close()
