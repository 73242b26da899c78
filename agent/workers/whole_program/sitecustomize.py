"""With this folder on PYTHONPATH, a Python program saves where its memory was at its peak.

BENCHFLEET_HEAP holds the folder to save it in, and then the one that has a spare memray.
"""

import atexit
import json
import os
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

_PACKAGE = "_benchfleet_workers"


def _track() -> None:
    output, spare = json.loads(os.environ["BENCHFLEET_HEAP"])
    sys.modules[_PACKAGE] = ModuleType(_PACKAGE)
    sys.modules[_PACKAGE].__path__ = [str(Path(__file__).parents[1])]
    heap = import_module(f"{_PACKAGE}.heap")
    if not heap.can_track(spare):
        return
    probe, process = heap.BytesAtPeak(spare), os.getpid()

    def save() -> None:
        if os.getpid() == process:  # A forked copy tracks nothing.
            probe.__exit__()
            Path(output, str(process)).write_text(json.dumps(probe.take()))

    atexit.register(save)
    probe.__enter__()


if __name__ == "sitecustomize":
    _track()
