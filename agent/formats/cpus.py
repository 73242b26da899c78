"""A cpu as a result file names it."""

from benchfleet.agent.formats.entry import KnownCpu

_ARCHES = {"amd64": "x86_64", "arm64": "aarch64"}


def usual_arch(arch: str) -> str:
    """Return an architecture's name as Linux has it."""
    return _ARCHES.get(arch.lower(), arch.lower()) or "unknown"


def named_cpu(name: str | None, arch: str = "") -> KnownCpu | None:
    return KnownCpu.named(name, usual_arch(arch)) if name and name.strip() else None
