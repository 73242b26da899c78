"""The environment variables. Each is set, and its effect is looked for."""

import json
import os
import sys
import threading
import uuid
from contextlib import chdir, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest import mock

from releases import databases
from releases.promises import MayGrow

from support import projects
from support.in_process import benchfleet

DASHBOARD = "https://dashboard.invalid"  # It is only printed, and never contacted.


def observe():
    os.environ["BENCHFLEET_DASHBOARD"] = DASHBOARD
    return {**_database_variables(), **_build_variables(), **_alert_variables(), **_gate_links()}


def _database_variables():
    folder = Path.cwd()
    with mock.patch.dict(os.environ, BENCHFLEET_HOME=str(folder / "moved")):
        del os.environ["BENCHFLEET_DB"]
        benchfleet("runs")
        os.environ["BENCHFLEET_DB"] = f"sqlite:///{folder}/variable.db"
        benchfleet("runs", "--db", f"sqlite:///{folder}/option.db")
        option_wins = Path("option.db").exists() and not Path("variable.db").exists()
        benchfleet("runs")
    return {
        "BENCHFLEET_HOME holds benchfleet.db": Path("moved/benchfleet.db").exists(),
        "BENCHFLEET_DB names the database": Path("variable.db").exists(),
        "BENCHFLEET_DB gives way to --db": option_wins,
    }


def _build_variables():
    folder = Path.cwd()
    python, lock = folder / "chosen-python", folder / "chosen.lock"
    python.symlink_to(sys.executable)
    build = f"""
        # Builds are cached, and this line makes this build a new one: {uuid.uuid4()}
        cd '{folder}'
        printf %s "$PYTHON" > python-seen
        if test -d "$BENCHFLEET_CACHE"; then touch cache-seen; fi
        if test -e '{lock}'; then touch lock-seen; fi
    """
    repo = projects.Repo(folder / "project", projects.fixed(f"build = {json.dumps(build)}", a=1))
    variables = {"BENCHFLEET_PYTHON": str(python), "BENCHFLEET_HOST_LOCK": str(lock)}
    with chdir(repo.folder), mock.patch.dict(os.environ, variables):
        benchfleet("cases")
    return {
        "BENCHFLEET_PYTHON is a build's PYTHON": Path("python-seen").read_text() == str(python),
        "BENCHFLEET_CACHE is a folder during a build": Path("cache-seen").exists(),
        "BENCHFLEET_HOST_LOCK names the lock file": Path("lock-seen").exists(),
    }


def _alert_variables():
    history = databases.history_csv("parse", "old", databases.values_with_a_step())
    Path("history.csv").write_text(history)
    with _webhook() as (url, posts), mock.patch.dict(os.environ, BENCHFLEET_WEBHOOK=url):
        benchfleet("import", "history.csv")
    link = f"{DASHBOARD}/regressions?alert=1"
    return {
        "BENCHFLEET_WEBHOOK gets a post with these fields": [MayGrow(post) for post in posts],
        "BENCHFLEET_DASHBOARD is linked from that post": link in json.dumps(posts),
    }


def _gate_links():
    databases.use_first_release()
    summary = Path("summary.md").absolute()
    with mock.patch.dict(os.environ, GITHUB_STEP_SUMMARY=str(summary)):
        report = benchfleet("gate", "--run", 2, "--format", "markdown").stdout
    return {
        "BENCHFLEET_DASHBOARD is linked from a gate's report": f"{DASHBOARD}/runs?run=2" in report,
        "GITHUB_STEP_SUMMARY gets that report": report.strip() in summary.read_text(),
    }


@contextmanager
def _webhook():
    """Yield the address of a server on loopback, and the list of what is posted to it."""
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", posts
        finally:
            server.shutdown()
