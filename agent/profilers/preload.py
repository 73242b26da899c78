"""Builds a small C library of benchfleet's, and loads it into a project's program."""

import hashlib
import subprocess
import threading
from pathlib import Path

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.profilers import tools

# LD_PRELOAD has no way to quote a space, so the library is found by LD_LIBRARY_PATH.
# A program with AddressSanitizer would refuse to start with another library ahead of that one.
_SCRIPT = """export LD_LIBRARY_PATH="$1${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export LD_PRELOAD="$2 $LD_PRELOAD" ASAN_OPTIONS="verify_asan_link_order=0:$ASAN_OPTIONS" "$3"
shift 3; exec "$@" """
_building = threading.Lock()  # Lanes may need a library at the same time.


def prefix(node: NodeSettings, source: Path, setting: str) -> list[str]:
    """Return the start of a command. `setting` is the library's NAME=VALUE. Hold the host lock."""
    with _building:
        library = _built(node, source)
    return loading(library, setting)


def loading(library: Path, setting: str) -> list[str]:
    """As `prefix`, for a library that is built."""
    return ["sh", "-c", _SCRIPT, "sh", str(library.parent), library.name, setting]


def _built(node: NodeSettings, source: Path) -> Path:
    version = hashlib.sha256(source.read_bytes()).hexdigest()[:16]
    if not (library := Path(node.cache, f"{source.stem}-{version}.so")).exists():
        partial = library.with_suffix(".part")
        options = ["-O2", "-shared", "-fPIC", "-o", str(partial), str(source), "-ldl"]
        command = [tools.require(node, "cc"), *options]
        done = subprocess.run(command, env=node.variables, capture_output=True, text=True)
        if done.returncode:
            raise Refused(Status.SKIPPED, f"cc cannot build {source.name}: {done.stderr}")
        partial.replace(library)
    return library
