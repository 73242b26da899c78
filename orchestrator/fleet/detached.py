"""A run on this machine, carried out by a command of its own that may outlive its caller."""

import os
import subprocess
import sys
import tempfile
import threading
import time

from benchfleet.agent.errors import BenchfleetError
from benchfleet.orchestrator.records import Request
from benchfleet.orchestrator.store import runs
from benchfleet.orchestrator.store.database import Database


def start_here(database: Database, request: Request) -> int:
    """For the built-in suites. Returns the run, once it is queued."""

    def newest() -> int:
        with database.reading() as transaction:
            return max((run.id for run in runs.list_runs(transaction, 1)), default=0)

    command = [sys.executable, "-P", "-m", "benchfleet.orchestrator.cli", "run", "--built-in"]
    command += ["--local", "--profile", request.profile, "--", *request.patterns]
    variables = os.environ | {"BENCHFLEET_DB": database.url.render_as_string(hide_password=False)}
    before, quiet = newest(), subprocess.DEVNULL
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            command, stdin=quiet, stdout=quiet, stderr=errors, env=variables, start_new_session=True
        )
        threading.Thread(target=process.wait, daemon=True).start()
        while process.returncode is None and newest() == before:
            time.sleep(0.1)
        if (run := newest()) == before:
            errors.seek(0)
            raise BenchfleetError(errors.read().strip().removeprefix("benchfleet: "))
    return run
