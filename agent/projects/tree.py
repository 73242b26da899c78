"""A revision's files on a node, built once and kept."""

import hashlib
import os
import random
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects import archive
from benchfleet.agent.projects.messages import Recipe

_KEPT_BUILDS, _KEPT_SECONDS = 16, 3600  # A build goes once it is past both.
_TOOLS = ("cc", "c++", "clang", "rustc", "go")
_BUILD_VARIABLES = re.compile(r"CC|CXX|\w*FLAGS|CMAKE_\w+")
_PRINT_PYTHON_VERSION = (  # Such as "3.12.4", or "pypy 3.10.14".
    "import sys; print(sys.implementation.name.replace('cpython', ''), end=' ');"
    "print(sys.version.split()[0])"
)


class BuildFailed(BenchfleetError):
    pass


class Tree:
    """A revision's folder. All have paths of one length, since that moves a process's memory."""

    def __init__(self, node: NodeSettings, machine: Machine, recipe: Recipe) -> None:
        self.node, self.machine, self.recipe = node, machine, recipe
        self._home = Path(node.cache).resolve() / "builds" / self._key()
        self.folder, self.scratch = self._home / "tree", self._home / "scratch"

    def _key(self) -> str:
        """Return a hash of the sources and the toolchain, so both sides share a compiler."""
        inherited, recipe = self.node.variables, self.recipe
        found = (shutil.which(tool, path=inherited.get("PATH")) for tool in _TOOLS)
        tools = [(tool, Path(tool).stat().st_mtime) for tool in found if tool]
        flags = sorted(pair for pair in inherited.items() if _BUILD_VARIABLES.fullmatch(pair[0]))
        what = (recipe.snapshot, recipe.build, sorted(recipe.env.items()))
        how = (self.machine.cpu.key, self.node.project_python, tools, flags)
        return hashlib.sha256(repr((what, how)).encode()).hexdigest()[:16]

    def environment(self, more: Mapping[str, str]) -> dict[str, str]:
        project = hashlib.sha256(self.recipe.project.encode()).hexdigest()[:16]
        lasting = Path(self.node.cache, "projects", project)
        lasting.mkdir(parents=True, exist_ok=True)
        inherited = {"CCACHE_DIR": str(lasting / "ccache"), **self.node.variables}
        ours = {
            "HOME": self.node.home,
            "PWD": str(self.folder),
            "PYTHON": self.node.project_python,
            "BENCHFLEET_CACHE": str(lasting),
            "GIT_CEILING_DIRECTORIES": str(self._home),
            # With these two, the tree's own path is no part of what ccache looks up.
            "CCACHE_BASEDIR": str(self.folder),
            "CCACHE_NOHASHDIR": "1",
        }
        return {**inherited, **ours, **self.recipe.env, **more}

    def shell(self, more: Mapping[str, str]) -> Worker:
        variables = self.environment(more)
        return Worker(sys.executable, ["commands"], variables, self.node.cpus, self.folder)

    def build(self) -> str:
        """Build it unless that is done, and return a line for the log. It needs the host lock."""
        recipe, done, started = self.recipe, self._home / "built", time.monotonic()
        if done.exists() and (self._home / "sources").exists():
            os.utime(self._home)
            return f"{recipe.title} is built already\n" if recipe.archive else ""
        if recipe.archive is None:
            raise BenchfleetError(f"the build of {recipe.title} is gone")
        drop([self._home, *old_builds(Path(self.node.cache), _KEPT_SECONDS, _KEPT_BUILDS)])
        for folder in (self.folder, self.scratch):
            folder.mkdir(parents=True)
        archive.unpack(recipe.archive, self.folder)
        files = (os.fsencode(path.relative_to(self.folder)) for path in self.folder.rglob("*"))
        (self._home / "sources").write_bytes(b"\0".join(files))
        if recipe.build:
            with closing(self.shell({})) as worker:
                try:
                    run(worker, ["sh", "-ec", recipe.build], self.node.cpus, recipe.build_timeout)
                except Refused as error:
                    worker.close()
                    cause = str(error).replace("no answer in", "it passed build_timeout,")
                    details = f"{cause}\n{worker.log}".rstrip()
                    raise BuildFailed(f"the build of {recipe.title} failed: {details}") from None
        done.touch()
        return f"built {recipe.title} in {time.monotonic() - started:.1f} s\n"

    def snapshot_files(self) -> list[str]:
        """Return the paths that came with the revision, as against those that its build made."""
        return os.fsdecode((self._home / "sources").read_bytes()).split("\0")

    def is_source(self, file: Path) -> bool:
        """Return whether a file was there when the build ended, and so is no suite's output."""
        return file.is_file() and file.stat().st_mtime <= (self._home / "built").stat().st_mtime

    def tool_versions(self) -> dict[str, str]:
        """Return the versions of the compilers, if there is a build, and of the node's Python."""
        variables, found = self.environment({"RUSTUP_AUTO_INSTALL": "0"}), {}
        commands = {tool: [tool, "--version"] for tool in ("cc", "rustc") if self.recipe.build}
        if any(suite.kind in ("python", "pytest") for suite in self.recipe.suites):
            commands["python"] = [self.node.project_python, "-ISc", _PRINT_PYTHON_VERSION]
        for tool, command in commands.items():
            with suppress(OSError, subprocess.SubprocessError, IndexError):
                version = subprocess.check_output(
                    command,
                    env=variables,
                    text=True,
                    timeout=30,
                    cwd=self.folder,
                    stderr=subprocess.DEVNULL,
                )
                found[tool] = version.splitlines()[0].strip()
        return found


def run(
    shell: Worker,
    command: Sequence[str],
    cpus: Sequence[int],
    timeout: float,
    stdout: Path | None = None,
) -> dict[str, Any]:
    """Run a command, and return its `seconds` and `left_behind` for processes."""
    how = {"cpus": cpus, "stdout": stdout and str(stdout), "padding": random.randrange(4096)}
    return shell.ask("run", timeout, command=command, **how)


def old_builds(cache: Path, older_than: float, but: int = 0) -> list[Path]:
    """Return the builds that were unused for so many seconds, but for the newest few."""
    builds = sorted((path.stat().st_mtime, path) for path in (cache / "builds").glob("*"))[::-1]
    return [folder for used, folder in builds[but:] if used < time.time() - older_than]


def drop(builds: Sequence[Path]) -> None:
    """Delete builds. It needs the host lock."""
    for folder in builds:
        shutil.rmtree(folder, ignore_errors=True)
