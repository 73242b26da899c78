"""A run on this machine, in a process of its own that outlives whoever started it.

That process runs this module. It reads the request, and prints the run's id once that is stored.
"""

import json
import os
import signal
import sys
import tempfile
import threading
from pathlib import Path
from subprocess import PIPE, Popen

from benchfleet.agent.errors import BenchfleetError
from benchfleet.orchestrator import jobs
from benchfleet.orchestrator.fleet.request import Request
from benchfleet.orchestrator.model.options import Place
from benchfleet.orchestrator.model.runs import Run
from benchfleet.orchestrator.services import Lab, local_run


def start(request: Request, database_url: str) -> int:
    """Start the process, and return the id of its run."""
    with tempfile.TemporaryFile("w+") as errors:
        process = Popen(
            [sys.executable, "-P", "-m", __name__],
            env=os.environ | {"BENCHFLEET_DB": database_url},
            stdin=PIPE,
            stdout=PIPE,
            stderr=errors,
            text=True,
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        with process.stdin:
            json.dump(request.submission().request, process.stdin)
        with process.stdout:
            run = process.stdout.readline()
        if not run:
            process.wait()
            errors.seek(0)
            raise BenchfleetError(errors.read().strip())
    threading.Thread(target=process.wait, daemon=True).start()
    return int(run)


def _announce(run: Run) -> None:
    """Print the run's id. Nobody reads any further, so later output is thrown away."""
    print(run.id, flush=True)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


def _main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # It cancels the run, as Ctrl-C does.
    try:
        with Lab() as lab:
            local_run.run(lab, jobs.load(json.load(sys.stdin)), Place(local=True), _announce)
    except BenchfleetError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _main()
