"""Which tools a node has, and what to install for those that it lacks."""

import shutil
import sysconfig
from importlib.util import find_spec
from pathlib import Path

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.node import NodeSettings

NO_MEMRAY = "the suite's interpreter has no memray: install it there (pip install memray)"
_PACKAGES = {
    "valgrind": "apt install valgrind",
    "perf": "apt install linux-perf",
    "cc": "apt install gcc",
}


def find(node: NodeSettings, name: str) -> str | None:
    """Return a program from the node's PATH, or else from benchfleet's own environment."""
    on_path = shutil.which(name, path=node.variables.get("PATH"))
    return on_path or shutil.which(name, path=sysconfig.get_path("scripts"))


def missing(name: str) -> str:
    return f"this machine has no {name} ({_PACKAGES[name]})"


def require(node: NodeSettings, name: str) -> str:
    if not (path := find(node, name)):
        raise Refused(Status.SKIPPED, missing(name))
    return path


def spare_memray() -> str:
    """Return the folder of benchfleet's own memray, which an interpreter of its version can use."""
    spec = find_spec("memray")
    return str(Path(spec.origin).parents[1]) if spec and spec.origin else ""


def empty_folder(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder
