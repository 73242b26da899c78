"""A revision's files on a node, built once and kept."""

import copy
import hashlib
import os
import random
import re
import shutil
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from benchfleet.agent.boards.architectures import architecture
from benchfleet.agent.builds import archive, build_products, git_version, virtual_environment
from benchfleet.agent.builds.environment import what_is_withheld
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects import omissions
from benchfleet.agent.projects.messages import Recipe, Step
from benchfleet.agent.targets import Target
from benchfleet.agent.targets.here import Here

PRODUCTS = ".benchfleet-build"  # The folder of a tree for what benchfleet itself builds there.

_KEPT_BUILDS, _KEPT_SECONDS = 16, 3600  # A build goes once it is past both.
_TOOLS = ("cc", "c++", "clang", "rustc", "go")
_BUILD_VARIABLES = re.compile(
    r"CC|CXX|CPP|FC|AR|LD|(CC|CXX)_LD|LDLIBS|LIBS|\w*FLAGS|\w*(CPATH|_INCLUDE_PATH|LIBRARY_PATH)"
    r"|(CMAKE|CARGO|CGO|PKG_CONFIG)_\w+|RUSTC\w*|RUSTUP_TOOLCHAIN|SDKROOT|MACOSX_DEPLOYMENT_TARGET"
    r"|GO(AMD64|ARM|ARM64|386|ARCH|EXPERIMENT|TOOLCHAIN|ROOT|WORK)"
)
_CARGO_TARGET = {"CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"}
_MOST_OMISSIONS_NAMED = 10


class BuildFailed(BenchfleetError):
    pass


class Tree:
    """A revision's folder. All have paths of one length, since that moves a process's memory."""

    def __init__(
        self, node: NodeSettings, machine: Machine, recipe: Recipe, target: Target | None = None
    ) -> None:
        self.node, self.machine, self.recipe = node, machine, recipe
        self.target = target or Here(machine)  # Where its benchmarks run. Builds run here.
        self._home = Path(node.cache).resolve() / "builds" / self._key()
        self.folder, self.scratch = self._home / "tree", self._home / "scratch"
        self.products = self.folder / PRODUCTS
        own_python = str(self.products / "venv/bin/python")
        self.python = own_python if recipe.install else node.project_python
        project = hashlib.sha256(recipe.project.encode()).hexdigest()[:16]
        self.lasting = Path(node.cache, "projects", project)  # It outlasts the revision.

    @property
    def cpus(self) -> list[int]:
        """All that its benchmarks may use."""
        of_target = sorted(cpu for core in self.machine.cores for cpu in core.cpus)
        return of_target if self.node.target else self.node.cpus

    def on(self, target: Target) -> "Tree":
        """Return the same build, for benchmarks that run on another target."""
        tree = copy.copy(self)
        tree.target = target
        return tree

    def _key(self) -> str:
        """Return a hash of the sources and the toolchain, so both sides share a compiler."""
        inherited, recipe = self.node.variables, self.recipe
        chosen = " ".join((inherited | dict(recipe.env)).get(name, "") for name in ("CC", "CXX"))
        cross = architecture(self.machine.cpu.arch).build_variables() if self.node.target else {}
        names = (*_TOOLS, *chosen.split(), *cross.values())
        found = (shutil.which(tool, path=inherited.get("PATH")) for tool in names)
        tools = [(tool, Path(tool).stat().st_mtime) for tool in found if tool]
        flags = sorted(pair for pair in inherited.items() if _BUILD_VARIABLES.fullmatch(pair[0]))
        what = (
            recipe.snapshot,
            recipe.build,
            sorted(recipe.env.items()),
            recipe.install,
            recipe.tag,
            recipe.build_label,
        )
        how = (self.machine.cpu.key, self.node.target, self.node.project_python, tools, flags)
        return hashlib.sha256(repr((what, how)).encode()).hexdigest()[:16]

    def environment(self, more: Mapping[str, str]) -> dict[str, str]:
        self.lasting.mkdir(parents=True, exist_ok=True)
        inherited = {"CCACHE_DIR": str(self.lasting / "ccache"), **self.node.variables}
        if self.node.target:
            inherited |= architecture(self.machine.cpu.arch).build_variables()
        if self.recipe.install:
            venv = Path(self.python).parents[1]
            path = os.pathsep.join([str(venv / "bin"), inherited.get("PATH", os.defpath)])
            inherited |= {"VIRTUAL_ENV": str(venv), "PATH": path}
        # All revisions would share the user's folder, and with it their programs.
        inherited |= {
            name: str(self.folder / "target") for name in _CARGO_TARGET & inherited.keys()
        }
        ours = {
            "CARGO_BUILD_BUILD_DIR": "{workspace-root}/target",  # Its default, for the same reason.
            "HOME": self.node.home,
            "PWD": str(self.folder),
            "PYTHON": self.python,
            "BENCHFLEET_CACHE": str(self.lasting),
            "GIT_CEILING_DIRECTORIES": str(self._home),
            # With these two, the tree's own path is no part of what ccache looks up.
            "CCACHE_BASEDIR": str(self.folder),
            "CCACHE_NOHASHDIR": "1",
        }
        return {**inherited, **ours, **self.recipe.env, **more}

    def ahead_of_the_checkout(self) -> dict[str, str]:
        """Return a PYTHONPATH, if a command would else run the user's installed checkout."""
        pattern, checkout = "lib/*/site-packages/*.dist-info/direct_url.json", self.recipe.checkout
        records = Path(self.python).parent.parent.glob(pattern) if checkout else ()
        address = re.compile(re.escape(Path(checkout or "/").as_uri()) + '["/]')
        if "PYTHONPATH" in self.recipe.env or not any(
            address.search(record.read_text()) for record in records
        ):
            return {}
        inits = self.folder.glob("*/*/__init__.py")
        roots = {
            init.parents[1] for init in inits if not (init.parents[1] / "__init__.py").exists()
        }
        folders = [
            self.folder / "src",
            self.folder,
            *sorted(roots),
            self.node.variables.get("PYTHONPATH"),
        ]
        return {"PYTHONPATH": os.pathsep.join(map(str, filter(None, folders)))}

    def shell(self, more: Mapping[str, str], target: Target | None = None) -> Worker:
        """Start a worker that runs commands in the tree: here, unless a target is given."""
        start, variables = (target or Here(self.machine)).start, self.environment(more)
        return start(sys.executable, ["commands"], variables, self.node.cpus, self.folder)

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
        notes = self._unpack(recipe.archive)
        files = (os.fsencode(path.relative_to(self.folder)) for path in self.folder.rglob("*"))
        (self._home / "sources").write_bytes(b"\0".join(files))
        with self.building({}) as step:
            if recipe.build or recipe.install:
                git_version.provide(self.folder, recipe.tag, step)
            if recipe.install:
                places = (self.folder, Path(self.python).parents[1], self.lasting)
                virtual_environment.create(self.node, recipe.install, *places, step)
            if recipe.build:
                step(["sh", "-ec", recipe.build])
        done.touch()
        return f"{notes}built {recipe.title} in {time.monotonic() - started:.1f} s\n"

    def _unpack(self, snapshot: bytes) -> str:
        """Write the revision's files, and return lines on what its build does not get."""
        archive.unpack(snapshot, self.folder)
        if lacking := list(omissions.of_git_archive(snapshot, self.folder)):
            raise BuildFailed(
                f"{self.recipe.title} was packed by `git archive`, which left out "
                f"{'; '.join(lacking[:_MOST_OMISSIONS_NAMED])}. Benchmarks may be missing, so pack "
                "a checkout instead: git ls-files -z --recurse-submodules | tar -czf - --null -T -"
            )
        stale = build_products.forget_configuration(self.folder)
        notes = [f"removed {path}, which was made for another folder" for path in stale]
        notes += filter(None, [what_is_withheld(self.node.variables)])
        return "".join(f"{note}\n" for note in notes)

    @contextmanager
    def building(self, variables: Mapping[str, str]) -> Iterator[Step]:
        """Yield a function that runs one step of the build. A failure becomes `BuildFailed`."""
        with ExitStack() as stack:
            shell = cache(lambda: stack.enter_context(closing(self.shell(variables))))

            def step(command: Sequence[str], *, read: bool = False) -> str:
                output = self.scratch / "build-output" if read else None
                run(shell(), command, self.node.cpus, self.recipe.build_timeout, output)
                return output.read_text(errors="replace") if output else ""

            try:
                yield step
            except Refused as error:
                stack.close()
                cause = str(error).replace("no answer in", "it passed build_timeout,")
                withheld = what_is_withheld(self.node.variables) or ""
                details = f"{cause}\n{shell().log.rstrip()}\n{withheld}".rstrip()
                raise BuildFailed(f"the build of {self.recipe.title} failed: {details}") from None

    def snapshot_files(self) -> list[str]:
        """Return the paths that came with the revision, as against those that its build made."""
        return os.fsdecode((self._home / "sources").read_bytes()).split("\0")

    def is_source(self, file: Path) -> bool:
        """Return whether a file was there when the build ended, and so is no suite's output."""
        return file.is_file() and file.stat().st_mtime <= (self._home / "built").stat().st_mtime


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


def old_builds(folder: Path, older_than: float, but: int = 0) -> list[Path]:
    """Return the builds that were unused for so many seconds, but for the newest few."""
    builds = sorted((path.stat().st_mtime, path) for path in (folder / "builds").glob("*"))[::-1]
    return [build for used, build in builds[but:] if used < time.time() - older_than]


def drop(builds: Sequence[Path]) -> None:
    """Delete builds. It needs the host lock."""
    for folder in builds:
        shutil.rmtree(folder, ignore_errors=True)
