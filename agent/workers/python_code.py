"""What the workers for a project's Python share. They start in the revision's own tree."""

from __future__ import annotations

import os
import sys
from functools import cache
from pathlib import Path

from .channel import Refusal

# Packages in a top folder whose name starts like this are not counted as the project's own.
_NOT_OWN = ("third", "vendor", "extern", "test", "doc", "example", "bench", "tool", "script", ".")
_STANDARD_LIBRARY = os.path.realpath(Path(os.__file__).parent)

_real_folder = cache(os.path.realpath)  # A process may have thousands of modules to check.


def add_to_path(folder: str) -> None:
    """Let a suite import from its own folder, after the tree and before all that is installed."""
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    in_project = [os.path.normpath(entry) for entry in given if entry.startswith(str(Path.cwd()))]
    places = [place + 1 for place, entry in enumerate(sys.path) if entry in in_project]
    if folder not in sys.path:
        sys.path.insert(max(places, default=0), folder)


class ImportCheck:
    """This check refuses a module that the revision has, but that came from an installed copy."""

    def __init__(self, checkout: str) -> None:
        self._tree, self._checkout = Path.cwd(), checkout + os.sep
        self._checked = set(sys.modules)
        self.shadowing: str | None = None  # A warning, if a module hides one of the project's.
        inits = (*self._tree.glob("*/__init__.py"), *self._tree.glob("*/*/__init__.py"))
        self._packages = {
            init.parent.name
            for init in inits
            if not (init.parent.parent / "__init__.py").exists()
            and not init.relative_to(self._tree).parts[0].lower().startswith(_NOT_OWN)
        }

    def check(self) -> None:
        for name in sorted(sys.modules.keys() - self._checked):
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if isinstance(file, str) and self._is_foreign(name, _real_file(file)):
                raise Refusal(
                    f"{name} was imported from {file}, not from the revision being measured: "
                    'build it in place, or name its folder, as in env = {PYTHONPATH = "lib"}'
                )
            if isinstance(file, str) and (hidden := self._hidden_by(name, file)):
                self.shadowing = f"it imports {os.path.relpath(file)}, which hides {hidden}"
            self._checked.add(name)

    def _hidden_by(self, name: str, found: str) -> str | None:
        """Return the project's module of that name, if another in the tree came in its place."""
        if "." in name or name == "conftest" or "-packages" in found:
            return None
        if not (file := Path(found)).is_relative_to(self._tree):
            return None
        forms = (f"{name}.py", f"{name}/__init__.py")
        places = [self._tree / folder / form for folder in ("src", "") for form in forms]
        hidden = next((place for place in places if place.is_file()), None)
        copy = file in places or file.relative_to(self._tree).parts[0].startswith("build")
        return os.path.relpath(hidden) if hidden and not copy else None

    def _is_foreign(self, name: str, file: str) -> bool:
        if file.startswith(f"{self._tree}{os.sep}"):
            ours = "/.benchfleet-build/venv/" in file and name in self._packages
            return ours and _is_from_an_index(Path(file).parent)
        if name.startswith(f"{__package__}."):  # A probe, where the project is benchfleet itself.
            return False
        installed = "-packages" + os.sep in file
        if file.startswith(self._checkout) and not installed:
            return not file.startswith(_real_folder(sys.base_prefix) + os.sep + "lib")
        standard = not installed and file.startswith(_STANDARD_LIBRARY)
        return name.partition(".")[0] in self._packages and not standard


def _real_file(file: str) -> str:
    if os.path.islink(file):  # noqa: PTH114
        return os.path.realpath(file)
    folder, name = os.path.split(file)
    return f"{_real_folder(folder)}{os.sep}{name}"


def _is_from_an_index(package: Path) -> bool:
    """Return whether a package was installed by its name, as against from a folder or a file."""
    records = package.parent.glob("*.dist-info/RECORD")
    listing_it = (file for file in records if f"{package.name}/__init__.py," in file.read_text())
    return any(not file.with_name("direct_url.json").exists() for file in listing_it)
