"""Installs and removes an agent over ssh. Until it is there, a host needs only sh, tar and gzip."""

import json
import shlex
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from benchfleet.agent.cluster.settings import AgentSettings
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.service.installation import MAIN
from benchfleet.agent.ssh import SshHost
from benchfleet.orchestrator.fleet.enrolling import packages
from benchfleet.orchestrator.fleet.enrolling.packages import PYTHON, Platform, Say

_ROOT = '"$HOME"/.local/share/benchfleet-agent'
_GLIBCS = (17, 28, *range(31, 41))  # The minor versions for which uv knows a tag.
_FITS = f"import ctypes, ssl, sys, venv; assert sys.version_info[:2] == {sys.version_info[:2]}"
_COPY_SECONDS, _START_SECONDS = 3600, 300


@dataclass(frozen=True)
class Survey:
    host_name: str
    platform: Platform
    python: str | None  # The path of one that fits.


@dataclass(frozen=True)
class Started:
    restarted: bool
    caveat: str | None  # Why the agent may not be back after a reboot.


def survey(host: SshHost, python: str | None) -> Survey:
    folders = f"{_ROOT}/pythons/*/bin/", "", "/opt/homebrew/bin/"
    usual = " ".join([*(f"{folder}python{PYTHON}" for folder in folders), "python3"])
    script = (
        "uname -s; uname -m; uname -n; "
        'echo "$(getconf GNU_LIBC_VERSION || sw_vers -productVersion)"; '
        f'for python in {shlex.quote(python) if python else usual}; do "$python" -c '
        f'"{_FITS}; print(sys.executable)" && break; done; true'
    )
    system, arch, name, library, *found = host.run(script).splitlines()
    platform = platform_of(system, arch, library)
    if python and not found:
        raise BenchfleetError(f"{python} is not a Python {PYTHON} there, as the server's is")
    return Survey(name.partition(".")[0], platform, found[0] if found else None)


def platform_of(system: str, arch: str, library: str) -> Platform:
    if (system, arch) == ("Darwin", "arm64"):
        return Platform("aarch64-apple-darwin", "macos-aarch64-none", library)
    if system == "Linux" and arch in ("x86_64", "aarch64") and library.startswith("glibc 2."):
        minor = int(library.split(".")[1])
        fitting = max((known for known in _GLIBCS if known <= minor), default=_GLIBCS[0])
        return Platform(f"{arch}-manylinux_2_{fitting}", f"linux-{arch}-gnu")
    what = f"{arch} {system}" + " without glibc" * (system == "Linux" and not library)
    raise BenchfleetError(
        f"Ray has no build for {what}: measure it from another machine, with `agent --target`"
    )


def archives(found: Survey, extra: str | None, say: Say) -> tuple[Path | None, Path]:
    """Return the archive of a Python, if the host has none, and that of the release."""
    python = None if found.python else packages.python(found.platform, say)
    return python, packages.release(found.platform, extra, say)


def copy(host: SshHost, found: Survey, python: Path | None, release: Path, say: Say) -> str:
    """Put a release on the host, unless it is there, and return its folder for a script."""
    interpreter = shlex.quote(found.python or "")
    if python:
        _unpack(host, python, folder := f"{_ROOT}/pythons/{found.platform.python}-{PYTHON}", say)
        interpreter = f"{folder}/bin/python{PYTHON}"
    folder = f"{_ROOT}/releases/{release.name.removesuffix('.tar.gz')}"
    _unpack(host, release, folder, say)
    # Also after the Python that it was made for has gone.
    host.run(
        f"{folder}/bin/python -c 'import benchfleet.agent' || {{ rm -f {folder}/bin/python*; "
        f"{interpreter} -m venv --without-pip {folder}; }}"
    )
    return folder


def _unpack(host: SshHost, archive: Path, folder: str, say: Say) -> None:
    """Unpack whole or not at all, even while a host with the same home folder does the same."""
    if host.run(f"test -d {folder} && echo there; true"):
        return
    say(f"copying {archive.stat().st_size / 1e6:.0f} MB")
    parent, _, name = folder.rpartition("/")
    script = (
        f"umask 077; mkdir -p {parent} && new=$(mktemp -d {_ROOT}/new.XXXXXX) || exit; "
        "trap 'rm -rf \"$new\"' EXIT; trap exit HUP TERM PIPE; "
        f'mkdir "$new"/{name} && tar -xzof - -C "$new"/{name} && '
        f'{{ mv "$new"/{name} {parent} || test -d {folder}; }}'
    )
    with archive.open("rb") as file:
        host.run(script, file, _COPY_SECONDS)


def start(host: SshHost, folder: str, settings: AgentSettings, token: str) -> Started:
    """Start the agent, unless it runs just so, and wait until it has joined."""
    given = json.dumps({"settings": asdict(settings), "token": token}).encode()
    script = f"{folder}/bin/python -Pm {MAIN} install {shlex.quote(settings.name)}"
    return Started(**json.loads(host.run(script, given, _START_SECONDS)))


def remove(host: SshHost, name: str) -> None:
    file = f"{_ROOT}/nodes/{shlex.quote(name)}/release"
    python = f'{_ROOT}/releases/"$(cat {file})"/bin/python'
    unused = f"ls {_ROOT}/nodes/*/release || rm -rf {_ROOT}"  # A first install may have been cut.
    script = (
        f"if test -f {file}; then {python} -Pm {MAIN} remove {shlex.quote(name)}; else {unused}; fi"
    )
    host.run(script, seconds=_START_SECONDS)
