"""Reading a git repository. Nothing here changes a user's working tree, index or refs."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchfleet.agent.errors import BadInput, NothingToCompare

_SUBMODULE, _REGULAR_FILE = "160000", "100"  # How the mode of each starts.
_TIMEOUT = 1800  # Seconds; a first fetch can be slow.
_ANCESTORS = 5000  # That are read to place a commit.
# A git hook sets these, and they would point a submodule's commands at its parent.
_OF_A_HOOK = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_PREFIX")
_WITHOUT_LFS = [f"filter.lfs.{key}=" for key in ("process", "smudge", "required")]


class GitFailed(BadInput):
    pass


@dataclass
class Status:
    """The files of a working tree that git does not ignore, those of submodules included."""

    tracked: dict[str, Path] = field(default_factory=dict)
    untracked: dict[str, Path] = field(default_factory=dict)  # Another repository is one entry.
    changed: set[str] = field(default_factory=set)  # What differs from HEAD, or is gone.
    absent_submodules: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def around(cls, folder: Path) -> "Repository":
        try:
            return cls(Path(cls(folder).git("rev-parse", "--show-toplevel")))
        except GitFailed as error:
            raise BadInput(f"cannot use {folder} as a git repository: {error}") from None

    def output(
        self, *arguments: str, variables: Mapping[str, str] | None = None, given: bytes = b""
    ) -> bytes:
        inherited = {name: text for name, text in os.environ.items() if name not in _OF_A_HOOK}
        quiet = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self.root,
                env=inherited | quiet | dict(variables or {}),
                input=given,
                capture_output=True,
                timeout=_TIMEOUT,
            )
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            raise BadInput(f"cannot run git: {getattr(error, 'strerror', error)}") from None
        if done.returncode:
            raise GitFailed(done.stderr.decode(errors="replace").strip().removeprefix("fatal: "))
        return done.stdout

    def git(self, *arguments: str) -> str:
        return os.fsdecode(self.output(*arguments)).rstrip("\n")

    def maybe(self, *arguments: str) -> str | None:
        try:
            return self.git(*arguments)
        except GitFailed:
            return None

    def find(self, name: str) -> str | None:
        """Return a commit's hash. A CI checkout often has a branch only as origin's."""
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
        found = (self.maybe(*verify, f"{ref}^{{commit}}") for ref in (name, f"origin/{name}"))
        return next(filter(None, found), None)

    def commit(self, name: str) -> str:
        if found := self.find(name):
            return found
        if name == "HEAD" or not self.git("remote"):
            raise BadInput(f'"{name}" is not a revision of this repository')
        raise NothingToCompare(f'this clone has no revision "{name}". Run: {self._fetch(name)}')

    def has_file(self, commit: str, name: str) -> bool:
        return self.maybe("cat-file", "-t", f"{commit}:{name}") == "blob"

    def merge_base(self, name: str, head: str) -> str:
        if found := self.maybe("merge-base", self.commit(name), head):
            return found
        advice = f". Run: {self._fetch(name)}" if self.shallow else ""
        raise NothingToCompare(f"{name} and head have no ancestor in common in this clone{advice}")

    @property
    def shallow(self) -> bool:
        return self.git("rev-parse", "--is-shallow-repository") == "true"

    def _fetch(self, name: str) -> str:
        branch = re.split(r"[~^]", name.removeprefix("origin/"))[0]
        what = f" +refs/heads/{branch}:refs/remotes/origin/{branch}"
        if branch == "HEAD" or re.fullmatch(r"[0-9a-f]{7,64}", branch):
            what = f" {branch}" if len(branch) >= 40 else ""  # Only a whole hash can be fetched.
        return f"git fetch{' --unshallow' if self.shallow else ''} origin{what}"

    def follow(self, url: str, branch: str) -> None:
        """Make this folder, which is ours, a detached checkout of a remote's branch."""
        self.root.mkdir(parents=True, exist_ok=True)
        self.git("init", "--quiet")
        self.git("config", "remote.origin.url", url)
        self.git("fetch", "--quiet", "--force", "origin", branch)
        self.git("checkout", "--quiet", "--force", "--detach", "FETCH_HEAD")
        self.git("submodule", "sync", "--quiet", "--recursive")
        self.git("submodule", "update", "--quiet", "--init", "--force", "--recursive")

    def branch(self) -> str | None:
        return self.maybe("symbolic-ref", "--quiet", "--short", "HEAD")

    def contains(self, branch: str, commit: str) -> bool:
        tips = filter(None, map(self.find, (branch, f"origin/{branch}")))
        return any(self.maybe("merge-base", "--is-ancestor", commit, tip) == "" for tip in tips)

    def position(self, commit: str) -> int:
        """Return a commit's time, raised where needed to put it after its first parent."""
        times = self.git("log", "--first-parent", f"-{_ANCESTORS}", "--format=%ct", commit, "--")
        return max(int(time) + back for back, time in enumerate(times.split()))

    def positions(self) -> dict[str, int]:
        """Return the position of every commit that a branch or a tag leads to."""
        found: dict[str, int] = {}
        listed = self.git("rev-list", "--all", "--parents", "--timestamp", "--topo-order")
        for time, commit, *parents in map(str.split, reversed(listed.splitlines())):
            found[commit] = max(int(time), found.get(parents[0], 0) + 1 if parents else 0)
        return found

    def subjects(self, *which: str) -> dict[str, str]:
        """Return the subject of each commit that these arguments of `git rev-list` choose."""
        form = ("--encoding=UTF-8", "--pretty=oneline")
        listed = self.output("rev-list", *form, *which, "--")
        lines = filter(None, listed.decode(errors="replace").split("\n"))
        return {commit: subject for commit, _, subject in (line.partition(" ") for line in lines)}

    def version_tag(self, commit: str) -> str | None:
        """Return the latest tag before a commit that has a digit in it."""
        return self.maybe("describe", "--tags", "--abbrev=0", "--match=*[0-9]*", commit)

    def web_address(self) -> str | None:
        """Return where origin's pages probably are. A user name or password is left out."""
        remote = self.maybe("remote", "get-url", "origin") or ""
        forms = r"https?://(?:[^/]*@)?([^/@]+)/(.+)|(?:ssh://)?\w+@([\w.-]+)(?::\d+/|[:/])(.+)"
        if not (match := re.fullmatch(forms, remote)):
            return None
        scheme = "http" if remote.startswith("http:") else "https"
        path = (match[2] or match[4]).partition("?")[0].rstrip("/").removesuffix(".git")
        return f"{scheme}://{match[1] or match[3]}/{path}"

    def status(self) -> Status:
        found = Status(changed=self._changed())
        for name in self._entries("ls-files", "-z", "--others", "--exclude-standard"):
            found.untracked[name.rstrip("/")] = self.root / name
        for entry in self._entries("ls-files", "-z", "--stage"):
            details, _, name = entry.partition("\t")
            path = self.root / name
            if path.is_symlink() or path.is_file():
                found.tracked[name] = path
            elif (path / ".git").exists():
                inner = Repository(path).status()
                found.tracked |= {f"{name}/{part}": file for part, file in inner.tracked.items()}
                found.untracked |= {
                    f"{name}/{part}": file for part, file in inner.untracked.items()
                }
                found.changed |= {f"{name}/{part}" for part in inner.changed}
                found.absent_submodules += [f"{name}/{part}" for part in inner.absent_submodules]
            elif details.startswith(_SUBMODULE):
                found.absent_submodules.append(name)
        return found

    def _changed(self) -> set[str]:
        """Return the tracked files that differ from HEAD, and the submodules at another commit."""
        options = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty")
        changed = {entry[3:] for entry in self._entries("status", *options, "--untracked-files=no")}
        # `git status` does not look at a file that is marked assume-unchanged or skip-worktree.
        for entry in self._entries("ls-files", "-z", "--stage", "-v"):
            details, _, name = entry.partition("\t")
            mark, mode, blob, _ = details.split()
            is_marked = (mark.islower() or mark == "S") and mode.startswith(_REGULAR_FILE)
            is_there = is_marked and (self.root / name).is_file()
            if is_there and self.git("hash-object", "--", name) != blob:
                changed.add(name)
        return changed

    def _entries(self, *arguments: str) -> list[str]:
        return [entry for entry in self.git(*arguments).split("\0") if entry]

    def export(self, commit: str, folder: Path) -> dict[str, Path]:
        """Write a commit's files into an empty folder, with pointers for those in Git LFS."""
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            settings = ["core.sparseCheckout=false", "core.splitIndex=false", *_WITHOUT_LFS]
            whole = [word for setting in settings for word in ("-c", setting)]
            self.output(*whole, "read-tree", commit, variables=index)
            self.output(*whole, "checkout-index", "--all", f"--prefix={folder}/", variables=index)
        files = {}
        for entry in self._entries("ls-tree", "-rz", commit):
            details, _, name = entry.partition("\t")
            mode, _, inner = details.split()
            if mode != _SUBMODULE:
                files[name] = folder / name
            elif module := self._submodule(name, inner):
                exported = module.export(inner, folder / name)
                files |= {f"{name}/{part}": file for part, file in exported.items()}
        return files

    def _submodule(self, name: str, commit: str) -> "Repository | None":
        """Return a submodule; None if the user has not checked it out, so that no side has it."""
        if not (self.root / name / ".git").exists():
            # If it has been removed since, git keeps its objects.
            kept = _Bare(self.root / self.git("rev-parse", "--git-path", f"modules/{name}"))
            return kept if kept.root.exists() and kept.find(commit) else None
        module = Repository(self.root / name)
        if not module.find(commit):
            fetch = f"git -C {name} fetch origin {commit}"
            raise NothingToCompare(f"the submodule {name} lacks {commit[:12]}. Run: {fetch}")
        return module


class _Bare(Repository):
    """A git folder whose working tree is gone."""

    def output(
        self, *arguments: str, variables: Mapping[str, str] | None = None, given: bytes = b""
    ) -> bytes:
        in_place = ("--git-dir=.", "--work-tree=.")
        return super().output(*in_place, *arguments, variables=variables, given=given)
