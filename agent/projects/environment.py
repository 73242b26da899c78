"""The environment that a project's builds and benchmarks inherit."""

import os
import re
import sys
from pathlib import Path

_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|PRIVATE|COOKIE|WEBHOOK|APIKEY|ASKPASS|^PG"
    r"|(^|_)(KEY|KEYS|PASS|PWD|PAT|AUTH|JWT|DSN|SESSION)($|_)",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(r"://[^/\s]+@|password=|PRIVATE KEY", re.IGNORECASE)
# Ours and Ray's; and those by which a program reaches the user's repository or the CI job.
_WITHHELD = ("BENCHFLEET_", "RAY_", "GIT_", "GITHUB_", "ACTIONS_", "INPUT_", "OLDPWD", "PYTEST_")
_MAX_LENGTH = 1 << 14  # Characters. A variable of this length or more is not passed on.


def without_secrets() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if not (name.startswith(_WITHHELD) or _SECRET_NAME.search(name))
        if not _SECRET_VALUE.search(value) and len(value) < _MAX_LENGTH
    }


def project_python() -> str:
    """Return the interpreter for a suite that names none."""
    active = os.environ.get("VIRTUAL_ENV")
    usual = str(Path(active, "bin/python")) if active else sys.executable
    return os.environ.get("BENCHFLEET_PYTHON") or usual
