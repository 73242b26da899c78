"""Lets a build that asks git for its version work in a snapshot, which has no history."""

import re
import shutil
from pathlib import Path

from benchfleet.agent.projects.messages import Step

_ASKS_GIT = re.compile(
    rb"setuptools.scm|hatch.vcs|flit.scm|versioneer|versioningit|dunamai|miniver|\bpbr\b"
    rb"|(git|dynamic).version|source *= *.(scm|vcs)|git.{1,4}describe|GIT_EXECUTABLE\S* describe",
    re.IGNORECASE,
)
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "CMakeLists.txt", "meson.build")
_SETTINGS = ("user.name=benchfleet", "user.email=benchfleet@localhost", "gc.auto=0")


def provide(tree: Path, tag: str | None, step: Step) -> None:
    """Make the tree a repository of one commit, with the revision's latest tag.

    Both sides of a gate then have one version, unless a release lies between them.
    """
    files = filter(Path.is_file, (tree / name for name in _BUILD_FILES))
    if not (any(_ASKS_GIT.search(file.read_bytes()) for file in files) and shutil.which("git")):
        return
    if not tag and (tree / "PKG-INFO").exists():  # A source package states its own version.
        return
    git = ["env", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1"]
    git += ["GIT_CONFIG_COUNT=0", "GIT_CONFIG_PARAMETERS=", "git"]
    git += [word for setting in _SETTINGS for word in ("-c", setting)]
    step([*git, "init", "--quiet", "--initial-branch=main"])
    step([*git, "add", "--all", "--force"])
    step([*git, "commit", "--quiet", "--message=Snapshot"])
    step([*git, "tag", "--annotate", "--message=Version", "--", tag or "v0.0.0"])
