"""A Mac, from the output of its own commands."""

import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

from benchfleet.agent.machine.description import parse_description
from benchfleet.agent.machine.model import Core, Cpu


def _output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, timeout=30).stdout.strip()


@dataclass(frozen=True)
class MacOS:
    run: Callable[..., str] = _output

    def cpu_and_cores(self) -> tuple[Cpu, tuple[Core, ...]]:
        """Return the cpu and its cores, whose numbers only count them: macOS cannot pin threads."""
        cpu = parse_description(self.run("/usr/sbin/sysctl", "hw", "machdep.cpu"))
        roles = [kind.role for kind in cpu.core_types for _ in range(kind.count or 1)]
        return cpu, tuple(Core((number,), role) for number, role in enumerate(roles))

    def environment(self) -> dict[str, str]:
        # A Mac that has High Power Mode calls the setting powermode: 1 is low, and 2 is high.
        modes = re.findall(r"\b(?:low)?powermode\s+(\d+)", self.run("/usr/bin/pmset", "-g"))
        on_battery = "Battery Power" in self.run("/usr/bin/pmset", "-g", "batt")
        return {
            "os": "macOS " + self.run("/usr/bin/sw_vers", "-productVersion"),
            "os_kernel": self.run("/usr/sbin/sysctl", "-n", "kern.osrelease"),
            "governor": "low power" if "1" in modes else "",
            "high_power_mode": "on" if "2" in modes else "",
            "power": "battery" if on_battery else "mains",
        }

    def name(self) -> str:
        """Return the Mac's local name, which unlike its host name is the same on any network."""
        return self.run("/usr/sbin/scutil", "--get", "LocalHostName")
