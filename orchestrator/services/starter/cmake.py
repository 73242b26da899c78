"""Reads what a project's CMake files declare, without running them."""

import posixpath
import re
from collections import defaultdict
from pathlib import PurePosixPath

from benchfleet.orchestrator.services.starter.files import Files, folder_of, having, text_of

_COMMAND = re.compile(r"^[ \t]*(\w+)[ \t]*\(([^()]*)", re.MULTILINE)
_OPTIONS = ("option", "cmake_dependent_option")


class Project:
    def __init__(self, files: Files) -> None:
        lists = having(files, r"CMakeLists\.txt", "")
        tops = having(files, r"CMakeLists\.txt", r"(?i)^\s*project\s*\(")
        self.folder = folder_of((tops or lists)[0]) if lists else None
        if "CMakeLists.txt" in files:
            self.folder = "."
        self.options: list[str] = []
        self._programs: set[str] = set()
        self._sources: dict[str, set[str]] = defaultdict(set)
        self._links: dict[str, set[str]] = defaultdict(set)
        self._texts = {folder_of(name): re.sub(r"#.*", "", text_of(files[name])) for name in lists}
        for folder, text in self._texts.items():
            self._read(text, folder)

    def _read(self, text: str, folder: str) -> None:
        for command, arguments in _COMMAND.findall(text):
            subject, *rest = arguments.replace('"', " ").split() or [""]
            if not re.fullmatch(r"[\w.+-]+", subject):  # Its name is in a variable.
                continue
            command = command.lower()
            if command in _OPTIONS:
                self.options.append(subject)
            elif command == "target_link_libraries":
                self._links[subject].update(rest)
            elif command in ("add_executable", "target_sources"):
                paths = (re.sub(r"\$\{CMAKE_CURRENT_\w+_DIR\}/", "", word) for word in rest)
                self._sources[subject] |= {posixpath.normpath(f"{folder}/{path}") for path in paths}
                if command == "add_executable":
                    self._programs.add(subject)

    def programs_linked_to(self, library: str) -> set[str]:
        """Return the programs that link a library whose name fits a pattern, or one that does."""
        reached = {
            name for links in self._links.values() for name in links if re.fullmatch(library, name)
        }
        while more := {name for name, links in self._links.items() if links & reached} - reached:
            reached |= more
        return self._programs & reached

    def programs_built_from(self, source: str) -> set[str]:
        return {program for program in self._programs if source in self._sources[program]}

    def may_build(self, source: str) -> bool:
        """Return whether a CMakeLists.txt above a source names it, or takes files by a pattern."""
        path = PurePosixPath(source)
        for folder in path.parents:
            text, inner = self._texts.get(str(folder), ""), path.relative_to(folder).parts[:-1]
            takes_by_pattern = rf"\bGLOB[^)]*{re.escape(inner[0]) if inner else ''}"
            if path.stem in text or re.search(takes_by_pattern, text):
                return True
        return False
