"""Reads the energy that the CPU packages use, from Linux's RAPL counters on Intel and AMD."""

import time
from pathlib import Path

WATTS = "package watts"  # The counter of a result that holds the mean power while it was timed.
_ZONES = Path("/sys/class/powercap")
_LEAST_SECONDS = 0.02  # The counters advance about once a millisecond.


class PowerMeter:
    """A PowerMeter measures from when it is made. Most systems let only root read the counters."""

    def __init__(self, zones: Path = _ZONES) -> None:
        # Other zones are a part of a package, a second view of one, or the whole platform.
        names = sorted(zones.glob("intel-rapl:*/name"))
        self._packages = [name.parent for name in names if name.read_text().startswith("package")]
        self._before, self._start = self._read("energy_uj"), time.monotonic()

    def _read(self, name: str) -> list[int]:
        try:
            return [int((package / name).read_text()) for package in self._packages]
        except OSError:
            return []

    def watts(self) -> float | None:
        """Return the mean power so far; None if it cannot be read, or the time is too short."""
        after, seconds = self._read("energy_uj"), time.monotonic() - self._start
        counters = zip(self._before, after, self._read("max_energy_range_uj"), strict=False)
        microjoules = sum((new - old) % wrap for old, new, wrap in counters if wrap)
        return microjoules / 1e6 / seconds if microjoules and seconds >= _LEAST_SECONDS else None
