"""What a worker can observe of the timed calls, beside their time.

The runner names one probe for a process. The timed calls, and nothing else, run inside it.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any


class Probe:
    """This one observes nothing, and is the one in a process whose times count."""

    takes_first_call = False  # If not, it sees the first call only where there is no other.

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass

    def take(self) -> Any:
        """Return what it has observed since it was last asked."""

    def close(self) -> None:
        pass


NOTHING = Probe()
current = NOTHING


def choose(name: str | None = None, **settings: Any) -> None:
    """Replace the probe by the class that `name` gives as "module.Class"."""
    global current
    current.close()
    current = NOTHING
    if name:
        module, kind = name.split(".")
        current = getattr(import_module(f"{__package__}.{module}"), kind)(**settings)
