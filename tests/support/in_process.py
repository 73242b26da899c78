"""The real commands in this process, which is far quicker. Their tasks run in it too."""

import contextlib
import io
import json
import os
import sys
from types import SimpleNamespace
from unittest import mock

from benchfleet.orchestrator.cli.main import main
from benchfleet.orchestrator.fleet import embedded, standby
from support.simulation import SimulatedCluster


class RealNode:
    """For a `SimulatedCluster`: the tasks are real, and only Ray is left out."""

    held = False

    def __init__(self, settings):
        self.settings = settings

    def answer(self, task, *arguments):
        with mock.patch.dict(os.environ, self.settings.environment()):
            return task(*arguments)


def benchfleet(*arguments, status=0):
    def cluster(node):
        return contextlib.nullcontext(SimulatedCluster(**{node.name: RealNode(node)}))

    out, errors = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(embedded, "local_cluster", cluster),
        mock.patch.object(standby, "standing_by", contextlib.nullcontext),
        mock.patch.object(sys, "argv", ["benchfleet", *map(str, arguments)]),
        mock.patch("signal.signal"),
        mock.patch("logging.Logger.addHandler"),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(errors),
    ):
        try:
            main()
        except SystemExit as error:
            code = error.code
    done = SimpleNamespace(stdout=out.getvalue(), stderr=errors.getvalue())
    assert code == status, f"exit {code}\n{done.stdout}\n{done.stderr}"
    assert "benchfleet/orchestrator" not in done.stderr and 'main.py", line' not in done.stderr
    return done


def as_json(*arguments, status=0):
    return json.loads(benchfleet(*arguments, "--format", "json", status=status).stdout)
