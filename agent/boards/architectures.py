"""The architectures that a target may have, and this host's tools for each."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.agent.measure import watchdog

_COMPILE_SECONDS = 600  # zig builds its C library first.


@dataclass(frozen=True)
class Architecture:
    name: str  # As a cpu's `arch`, and as qemu has it.
    gnu: str
    go: str
    rust: str
    elf: tuple[str, ...]  # The machines whose programs it runs, its own first.

    @property
    def is_hosts(self) -> bool:
        return (sys.platform, platform.machine()) == ("linux", self.name)

    def compiler(self) -> list[str]:
        native = [["cc"]] * self.is_hosts
        zig = ["zig", "cc", f"--target={self.gnu.replace('gnu', 'musl')}", "-s"]
        for command in (*native, [f"{self.gnu}-gcc", "-s"], zig):
            if shutil.which(command[0]):
                return command
        package = "gcc" if self.is_hosts else f"gcc-{self.gnu.replace('_', '-')}"
        raise BadInput(f"this machine has no C compiler for {self.name}: install {package}, or zig")

    def static_program(self, cache: str, files: Sequence[Path], *options: str) -> Path:
        return self.compiled(cache, files, "-static", *options)

    def compiled(self, cache: str, files: Sequence[Path], *options: str) -> Path:
        """Compile and link some files, once for each content. Headers among them count too."""
        digest = hashlib.sha256(repr((self.name, options)).encode())
        for file in files:
            digest.update(file.read_bytes())
        (folder := Path(cache, "targets")).mkdir(exist_ok=True)
        if not (program := folder / f"program-{digest.hexdigest()[:16]}").exists():
            partial = program.with_suffix(f".{os.getpid()}")
            sources = (str(file) for file in files if file.suffix != ".h")
            command = [*self.compiler(), "-O2", *sources, *options, "-o", str(partial)]
            with watchdog.step(_COMPILE_SECONDS):
                done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                raise BenchfleetError(f"{command[0]} cannot build for {self.name}: {done.stderr}")
            partial.replace(program)
        return program

    def build_variables(self) -> dict[str, str]:
        """Return what makes the usual tools build for it, unless a project says otherwise."""
        if self.is_hosts:
            return {}
        variables = {"GOOS": "linux", "GOARCH": self.go, "CARGO_BUILD_TARGET": self.rust}
        tools = {"CC": "gcc", "CXX": "g++", "AR": "ar"}
        tools[f"CARGO_TARGET_{self.rust.upper().replace('-', '_')}_LINKER"] = "gcc"
        named = {variable: f"{self.gnu}-{tool}" for variable, tool in tools.items()}
        return variables | {
            variable: tool for variable, tool in named.items() if shutil.which(tool)
        }

    def library_folders(self) -> list[Path]:
        """Return where this host keeps shared libraries for it."""
        usual = [f"/usr/{self.gnu}/lib", f"/usr/lib/{self.gnu}", f"/lib/{self.gnu}"]
        native = ["/usr/local/lib", "/usr/local/lib64", "/usr/lib64", "/lib64", "/usr/lib"]
        return list(map(Path, usual + native * self.is_hosts))


_KNOWN = (
    Architecture("arm", "arm-linux-gnueabihf", "arm", "armv7-unknown-linux-gnueabihf", ("EM_ARM",)),
    Architecture(
        "aarch64",
        "aarch64-linux-gnu",
        "arm64",
        "aarch64-unknown-linux-gnu",
        ("EM_AARCH64", "EM_ARM"),
    ),
    Architecture(
        "riscv64", "riscv64-linux-gnu", "riscv64", "riscv64gc-unknown-linux-gnu", ("EM_RISCV",)
    ),
    Architecture(
        "x86_64", "x86_64-linux-gnu", "amd64", "x86_64-unknown-linux-gnu", ("EM_X86_64", "EM_386")
    ),
)
ARCHITECTURES = {known.name: known for known in _KNOWN}
_SYNONYMS = dict.fromkeys(("armv7", "armv7l", "armv8l", "armhf"), "arm")
_SYNONYMS |= {"arm64": "aarch64", "amd64": "x86_64"}


def architecture(name: str) -> Architecture:
    if found := ARCHITECTURES.get(_SYNONYMS.get(name.lower(), name.lower())):
        return found
    raise BadInput(f'a target cannot be "{name}": only armv7, aarch64, riscv64 or x86_64')
