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

_VISITS, _CASES = 5, 55


def measure(server, millions):
    """More results are the same cases, run more often."""
    with Database(url := server.new_database()) as database:
        fleets.make_fleet(database, cases=_CASES, a_day=millions)
    ((count,),) = server.execute("SELECT count(*) FROM results", database.url.database)
    print(f"| {count:,} | {_CASES} |", time_pages(url), flush=True)


def time_pages(url):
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
    return f"{' | '.join(cells)} | {memory >> 20} MiB |"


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
