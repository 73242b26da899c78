"""Runs on a node: `install NAME`, `run NAME` or `remove NAME`.

`install` reads the token and the agent's settings as JSON, and answers in JSON. A later server
calls `remove` of whichever release is installed, so that takes nothing but the name.
"""

import json
import logging
import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from logging.handlers import RotatingFileHandler

from benchfleet.agent.cluster.settings import AgentSettings
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.service import managers
from benchfleet.agent.service.installation import Installation

_JOIN_SECONDS = 180  # A slow machine has to compile all that it imports first.
_LOG_BYTES = 1 << 20


def install(agent: Installation) -> None:
    given, old = json.load(sys.stdin), agent.release()
    settings = AgentSettings(**given["settings"] | {"token_file": str(agent.token_file)})
    state = agent.state()
    is_kept = bool(
        agent.has(settings, given["token"]) and state and state.joined and agent.process()
    )
    caveat = None
    if is_kept and not managers.is_managed(agent):  # Its obstacle may have been lifted.
        is_kept = bool(caveat := managers.obstacle_to_systemd())
    if not is_kept:
        managers.stop(agent)
        agent.write(settings, given["token"])
        agent.delete_unused(*old)
        caveat = managers.start(agent)
        _wait_until_joined(agent)
    print(json.dumps({"restarted": not is_kept, "caveat": caveat}))


def _wait_until_joined(agent: Installation) -> None:
    deadline = time.monotonic() + _JOIN_SECONDS
    while not ((state := agent.state()) and state.joined):
        if state and state.error:
            raise BenchfleetError(f"its agent cannot join: {state.error}")
        if time.monotonic() > deadline or (
            state and not agent.process() and state == agent.state()
        ):
            raise BenchfleetError(f"its agent has not joined: see {agent.log} there")
        time.sleep(0.2)


def run(agent: Installation) -> None:
    agent.report()
    os.chdir(agent.folder)
    os.environ["BENCHFLEET_HOME"] = str(agent.folder / "data")  # So that removing leaves nothing.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    handler = RotatingFileHandler(agent.log, maxBytes=_LOG_BYTES, backupCount=1)
    logging.basicConfig(handlers=[handler], format="%(asctime)s %(message)s", level=logging.INFO)
    try:
        from benchfleet.agent.cluster.supervisor import supervise

        with suppress(KeyboardInterrupt):
            supervise(agent.settings(), lambda error: agent.report(joined=not error, error=error))
    except Exception as error:
        logging.error("%s", error, exc_info=not isinstance(error, BenchfleetError))
        agent.report(error=str(error))
        sys.exit(getattr(error, "exit_status", BenchfleetError.exit_status))


def remove(agent: Installation) -> None:
    managers.stop(agent)
    old = agent.release()
    shutil.rmtree(agent.folder, ignore_errors=True)
    agent.delete_unused(*old)


if __name__ == "__main__":
    try:
        {"install": install, "run": run, "remove": remove}[sys.argv[1]](Installation(sys.argv[2]))
    except BenchfleetError as failure:
        sys.exit(str(failure))
