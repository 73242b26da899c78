"""The environment that a project's builds and benchmarks inherit."""

import json
import logging
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from benchfleet.agent.builds import credentials

_log = logging.getLogger(__name__)

KEEP = "BENCHFLEET_KEEP_ENV"  # The user's list of the variables to pass on as they are.
_WITHHELD = "BENCHFLEET_WITHHELD"  # Our list of those that were not.

# These describe the calling process or our own cluster, so leaving them out changes nothing.
_NOT_FOR_A_PROJECT = re.compile(
    r"BENCHFLEET_\w*|(OLD)?PWD|RAY_(ADDRESS|AUTH_\w+|USE_TLS|TLS_\w+)"
    r"|PYTEST_(CURRENT_TEST|VERSION|XDIST_\w+)"
    # A git hook sets these, and they would lead a build to the user's repository.
    r"|GIT_(DIR|COMMON_DIR|WORK_TREE|IMPLICIT_WORK_TREE|INDEX_FILE|PREFIX|NAMESPACE|CONFIG"
    r"|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|GRAFT_FILE|SHALLOW_FILE|QUARANTINE_PATH)"
)
_OF_A_CI_JOB = ("GITHUB_", "ACTIONS_")  # With these, a program can write to the job's later steps.
_OF_PYTEST = ("PYTEST_ADDOPTS", "PYTEST_PLUGINS")  # They often turn on coverage, or workers.
# Settings whose names only sound secret.
_SETTINGS = re.compile(r"GIT_CONFIG_KEY_\d+|(XDG|TERM|ITERM|DBUS|DESKTOP|GNOME)_\w*SESSION\w*")
# The variables travel to a node's tasks inside one of their own, of which Linux allows 128 KiB.
_MAX_TOTAL_LENGTH = 96 << 10


def without_secrets() -> dict[str, str]:
    """Return this process's variables, less its secrets, and with a note of what was withheld.

    An address keeps its host. Without the variable, a tool would ask its public index instead.
    """
    keep = os.environ.get(KEEP, "").replace(",", " ").split()
    passed, withheld = {}, set()
    for name, value in os.environ.items():
        if name in keep:
            passed[name] = value
        elif _NOT_FOR_A_PROJECT.fullmatch(name):
            continue
        elif name.startswith(_OF_A_CI_JOB):
            withheld.add(f"{name.partition('_')[0]}_*")
        elif _must_be_withheld(name, value):
            withheld.add(name)
        else:
            passed[name] = credentials.without_credentials(value)
            if passed[name] != value:
                withheld.add(f"the credentials in {name}")
    while len(json.dumps(passed)) > _MAX_TOTAL_LENGTH:
        longest = max(passed, key=lambda name: len(passed[name]))
        del passed[longest]
        withheld.add(f"{longest} (the environment is over {_MAX_TOTAL_LENGTH >> 10} KiB)")
    return passed | ({_WITHHELD: ", ".join(sorted(withheld))} if withheld else {})


def _must_be_withheld(name: str, value: str) -> bool:
    is_input_of_an_action = name.startswith("INPUT_") and "GITHUB_ACTIONS" in os.environ
    if name in _OF_PYTEST or is_input_of_an_action:
        return True
    if credentials.PRIVATE_KEY.search(value) or credentials.ISSUED_TOKEN.fullmatch(value):
        return True
    return credentials.is_secret(name, value) and not _SETTINGS.fullmatch(name)


def what_is_withheld(variables: Mapping[str, str]) -> str | None:
    """Return a sentence that names what `without_secrets` left out of these variables."""
    if not (names := variables.get(_WITHHELD)):
        return None
    return f"Withheld from builds and benchmarks: {names}. To pass one on, name it in {KEEP}."


def warn_of_withheld(variables: Mapping[str, str]) -> None:
    if sentence := what_is_withheld(variables):
        _log.warning("%s", sentence)


def project_python() -> str:
    """Return the interpreter for a suite that names none."""
    active = os.environ.get("VIRTUAL_ENV")
    usual = str(Path(active, "bin/python")) if active else sys.executable
    return os.environ.get("BENCHFLEET_PYTHON") or usual
