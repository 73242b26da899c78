"""With this folder on PYTHONPATH, a whole Python program runs inside a probe.

BENCHFLEET_PROBE holds the folder in which to save what the probe finds, its name, and its settings.
"""

import atexit
import json
import os
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

_PACKAGE = "_benchfleet_workers"


def _observe() -> None:
    output, name, settings = json.loads(os.environ["BENCHFLEET_PROBE"])
    sys.modules[_PACKAGE] = ModuleType(_PACKAGE)
    sys.modules[_PACKAGE].__path__ = [str(Path(__file__).parents[1])]
    probes = import_module(f"{_PACKAGE}.probes")
    try:
        probes.choose(name, **settings)
    except ImportError:  # This interpreter has no memray.
        return
    observing = {os.getpid()}  # A forked copy observes nothing.

    def save() -> None:
        if os.getpid() in observing:
            observing.clear()
            probes.current.__exit__()
            Path(output, str(os.getpid())).write_text(json.dumps(probes.current.take()))

    atexit.register(save)
    # A timer would outlast the program, and end the one that replaces it.
    sys.addaudithook(lambda event, _: save() if event == "os.exec" else None)
    probes.current.__enter__()


if __name__ == "sitecustomize":
    _observe()
