"""What `--target` names."""

import re
import shutil
from dataclasses import dataclass

from benchfleet.agent.boards.architectures import Architecture, architecture
from benchfleet.agent.errors import BadInput
from benchfleet.agent.ssh import SshHost


@dataclass(frozen=True)
class OverSsh:
    host: SshHost
    folder: str | None  # In which benchfleet makes its own. By default, the temporary one.

    @property
    def name(self) -> str:
        return self.host.name


@dataclass(frozen=True)
class Emulator:
    arch: Architecture
    cpu: str | None

    @property
    def name(self) -> str:
        return re.sub(r"[^\w.-]+", "-", f"qemu-{self.arch.name}-{self.cpu or ''}").strip("-")

    def command(self) -> list[str]:
        programs = (f"qemu-{self.arch.name}{ending}" for ending in ("-static", ""))
        if not (program := next(filter(None, map(shutil.which, programs)), None)):
            raise BadInput(f"this machine has no qemu-{self.arch.name}: install qemu-user-static")
        return [program, *(["-cpu", self.cpu] if self.cpu else [])]


def parse(target: str) -> OverSsh | Emulator:
    if match := re.fullmatch(r"(?i:qemu):(\w+)(?::([\w.,=+-]+))?", target):
        return Emulator(architecture(match[1]), match[2])
    if match := re.fullmatch(r"((?i:ssh)://[^/]+)(/[\w./-]+)?/?", target):
        return OverSsh(SshHost.parse(match[1]), match[2])
    shown = re.sub(r":[^/@]*@", ":…@", target)
    raise BadInput(
        f'--target "{shown}" is neither ssh://[USER@]HOST[:PORT][/FOLDER] nor qemu:ARCH[:CPU]'
    )
