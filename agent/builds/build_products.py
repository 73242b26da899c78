"""Recognises what an earlier build left among a project's files."""

import re
import shutil
from pathlib import Path

_COMPILED = re.compile(
    rb"\x7fELF|[\xce\xcf]\xfa\xed\xfe"  # Programs, libraries and objects of Linux and macOS.
    rb"|\xca\xfe\xba\xbe"  # A Java class, or a universal program of macOS.
    rb"|!<(arch|thin)>\n|\0asm|BC\xc0\xde|\xde\xc0\x17\x0b"  # Archives, WebAssembly and bitcode.
    rb"|(gpch|gpcH|CPCH).{0,60}\0|MZ.\0",  # Precompiled headers, and programs of Windows.
    re.DOTALL,
)
_COMPILED_SUFFIXES = (".o", ".a", ".so", ".dylib", ".pyc", ".jar", ".whl", ".rlib")
_HEAD_BYTES = 64
_CONFIGURATION = {
    "CMakeLists.txt": ("CMakeCache.txt", "CMakeFiles"),
    "meson.build": ("meson-private",),
}


def is_compiled(path: Path) -> bool:
    """Return whether a file is the output of a compiler or a linker."""
    if path.suffix in _COMPILED_SUFFIXES:
        return True
    with path.open("rb") as file:
        return bool(_COMPILED.match(file.read(_HEAD_BYTES)))


def forget_configuration(tree: Path) -> list[str]:
    """Delete what CMake and Meson noted for another copy of the tree, and return its paths.

    It holds that copy's absolute paths, so a build would compile those sources and not these.
    """
    found = []
    for build_file, names in _CONFIGURATION.items():
        if (tree / build_file).exists():
            found += [path for name in names for path in tree.rglob(name)]
    found = [path for path in found if path.resolve() == path]  # Nothing behind a link is ours.
    for path in found:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    return sorted(str(path.relative_to(tree)) for path in found)
