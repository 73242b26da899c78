"""The compilers and interpreters that a revision is built and run with."""

import subprocess
from contextlib import suppress

from benchfleet.agent.projects.config import InterpretedSuite
from benchfleet.agent.projects.tree import Tree

_OF_KINDS = {"criterion": ("rustc", ["rustc", "--version"]), "go": ("go", ["go", "version"])}
_PRINT_PYTHON_VERSION = (  # Such as "3.12.4", or "pypy 3.10.14".
    "import sys; print(sys.implementation.name.replace('cpython', ''), end=' ');"
    "print(sys.version.split()[0])"
)


def tool_versions(tree: Tree) -> dict[str, str]:
    """Return the versions of the compilers, if there is a build, and of the node's Python."""
    variables, found = tree.environment({"RUSTUP_AUTO_INSTALL": "0"}), {}
    commands = {tool: [tool, "--version"] for tool in ("cc", "rustc") if tree.recipe.build}
    kinds = {suite.kind for suite in tree.recipe.suites}
    commands |= {tool: words for kind, (tool, words) in _OF_KINDS.items() if kind in kinds}
    if any(isinstance(suite, InterpretedSuite) for suite in tree.recipe.suites):
        commands["python"] = [tree.node.project_python, "-ISc", _PRINT_PYTHON_VERSION]
    for tool, command in commands.items():
        with suppress(OSError, subprocess.SubprocessError, IndexError):
            version = subprocess.check_output(
                command,
                env=variables,
                text=True,
                timeout=30,
                cwd=tree.folder,
                stderr=subprocess.DEVNULL,
            )
            found[tool] = version.splitlines()[0].strip()
    return found
