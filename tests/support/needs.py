"""Skips for what this machine lacks. With BENCHFLEET_NO_SKIPS set, as in CI, they are failures."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import postgres

REPOSITORY = Path(__file__).parents[2]


def lacking(what):
    stop = pytest.fail if os.environ.get("BENCHFLEET_NO_SKIPS") else pytest.skip
    stop(f"needs {what}")


def program(name, package):
    return shutil.which(name) or lacking(f"the system package {package}")


def cpuid_faults():
    """No package can give a CPU these, so their lack is never a failure."""
    program("cc", "gcc")
    flags = Path("/proc/cpuinfo").read_text().split() if Path("/proc/cpuinfo").exists() else []
    if not {"cpuid_fault", "avx2"} <= set(flags):
        pytest.skip("needs an x86 CPU with AVX2 whose cpuid can be made to fault")


def namespaces():
    """The command that enters a new network namespace, which has no route out."""
    program("ip", "iproute2")
    command = [program("unshare", "util-linux"), "--net", *["--map-root-user"] * (os.getuid() != 0)]
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        lacking("the right to make network namespaces")
    return [*command, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def emulated_python(cpu, folder):
    """An aarch64 interpreter on that model of CPU."""
    python = REPOSITORY / ".venv/aarch64/python"
    program("qemu-aarch64-static", "qemu-user-static")
    if not python.exists():
        lacking("an emulated Python: make aarch64")
    wrapper = folder / f"python-{cpu}"
    wrapper.write_text(f'#!/bin/sh\nQEMU_CPU={cpu} exec "{python}" "$@"\n')
    wrapper.chmod(0o755)
    return str(wrapper)


def shared_data(name):
    """Public sample files, which are kept beside the repository and not in it."""
    path = REPOSITORY.parent / "shared/data" / name
    if not path.exists():
        pytest.skip("../shared is absent")
    return path


def lab_rights():
    """To make named network namespaces, and to run PostgreSQL in one."""
    namespaces()
    if not postgres.programs():
        lacking("the system package postgresql")
    if os.getuid() != 0:
        lacking("root, to make a fleet of network namespaces")
