"""Starts the runner on a target: over ssh, where it is copied once, or here for an emulator."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from benchfleet.agent import ssh
from benchfleet.agent.boards.addresses import Emulator, OverSsh
from benchfleet.agent.boards.architectures import Architecture, architecture
from benchfleet.agent.boards.link import Link
from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.agent.node import NodeSettings

_SOURCES = [
    Path(__file__).with_name(name) for name in ("runner.h", "runner.c", "files.c", "processes.c")
]
# Another user may have made the folder, to have us run a program of theirs.
_GREETING = """umask 077; folder={parent}/benchfleet-target-$(id -u); mkdir -p "$folder" || exit;
test -O "$folder" -a ! -L "$folder" || {{ echo "$folder is another user's" >&2; exit 1; }};
echo "$folder"; uname -s; uname -m; read runner;
until test -x "$folder/$runner"; do echo missing; read runner || exit; done; exec "$folder/$runner"
""".replace("\n", " ")


@dataclass(frozen=True)
class Connection:
    link: Link
    arch: Architecture
    folder: str  # benchfleet's own, on the target.


def connect(address: OverSsh | Emulator, node: NodeSettings) -> Connection:
    connection = (
        _over_ssh(address, node.cache) if isinstance(address, OverSsh) else _here(address, node)
    )
    connection.link.keep_alive()
    return connection


def _over_ssh(address: OverSsh, cache: str) -> Connection:
    link = Link(
        address.host.command(_GREETING.format(parent=address.folder or '"${TMPDIR:-/tmp}"'))
    )
    try:
        while link.read_line() != ssh.START:
            pass
        folder, system, machine = (link.read_line() for _ in range(3))
        if system != "Linux":
            raise BadInput(f"a target must run Linux, and {address.host} runs {system}")
        runner = (arch := architecture(machine)).static_program(cache, _SOURCES)
        link.write(f"{runner.name}\n".encode())
        if link.read_line() == "missing":
            new = f"'{folder}'/new-$$"
            script = (
                f'trap \'rm -f "$new"\' EXIT; new={new}; cat > "$new" && chmod 700 "$new" && '
                f'test $(wc -c < "$new") = {runner.stat().st_size} && sync && '
                f"rm -f '{folder}'/program-* && mv \"$new\" '{folder}'/{runner.name}"
            )
            address.host.run(script, runner.read_bytes(), seconds=300)
            link.write(f"{runner.name}\n".encode())
            if link.read_line() == "missing":
                raise BadInput(
                    f"{folder} runs no programs: name another, as in {address.host}/data"
                )
        return Connection(link, arch, folder)
    except BaseException:
        link.close()
        raise


def _here(address: Emulator, node: NodeSettings) -> Connection:
    if sys.platform != "linux":
        raise BadInput("qemu runs single programs only on Linux")
    address.command()
    runner = architecture(os.uname().machine).static_program(node.cache, _SOURCES)
    (folder := Path(node.cache, "targets", address.name)).mkdir(exist_ok=True)
    link = Link([str(runner)], {"PATH": os.defpath, "HOME": str(folder)})
    os.sched_setaffinity(link.pid, node.cpus)  # A task itself is kept to one.
    if link.read_line() != "ready":
        raise BenchfleetError(f"{runner} did not start")
    return Connection(link, address.arch, str(folder))
