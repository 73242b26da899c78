"""The API's own process."""

import psutil
import urllib3

from benchfleet.orchestrator.web import process


def test_it_is_started_again_loses_no_waiting_request_and_ends_with_its_block(
    database, database_url
):
    def running():
        children = psutil.Process().children()
        return [child for child in children if "web.server" in " ".join(child.cmdline())]

    with process.listen("127.0.0.1", 0) as listener:
        health = f"{process.address_of(listener, tls=False)}/health"

        def problem():
            with urllib3.PoolManager(retries=False, timeout=120) as pool:
                return pool.request("GET", health).json()["problem"]

        with process.serving(database_url, listener, None, None):
            assert problem() == "the coordinator is down"
            (first,) = running()
            assert database_url not in " ".join(first.cmdline())
            first.kill()
            assert problem() == "the coordinator is down"
            assert running() not in ([], [first])
        assert not running()
