"""Has Go's linker begin every function on a cache line.

Go aligns functions to half a line at most. So an edit that made one function 32 bytes longer
would move all the later ones, and could change their speed by far more than a gate's threshold.
"""

import json
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from benchfleet.agent.projects.python_source import digest

_BYTES = 64
_SOURCE = "src/cmd/link/internal/ld/lib.go"
_HAS_OPTION = "FlagFuncAlign"  # Since Go 1.25.
_USUAL_ALIGNMENT = "Funcalign = thearch.Funcalign"


def aligning_options(root: Path, lasting: Path, go: Callable[[Sequence[str]], object]) -> list[str]:
    """Return options for `go test`. `go` runs the toolchain in `root`, with some arguments."""
    if not (source := root / _SOURCE).is_file():  # A distribution may leave these sources out.
        return []
    text = source.read_text()
    folder = lasting / f"go-linker-{digest(repr((root, source.stat().st_mtime)).encode())}"
    folder.mkdir(exist_ok=True)
    if _HAS_OPTION in text:
        link = f'"$tool" -funcalign={_BYTES}'
    else:
        link = shlex.quote(str(program := folder / "link"))
        if not program.exists():
            (copy := folder / "lib.go.txt").write_text(
                text.replace(_USUAL_ALIGNMENT, f"Funcalign = {_BYTES}")
            )
            overlay = folder / "overlay.json"
            overlay.write_text(json.dumps({"Replace": {str(source): str(copy)}}))
            go(["build", f"-overlay={overlay}", f"-o={program}", "cmd/link"])
    # -ldflags would take the place of the project's.
    (script := folder / "run-tool").write_text(
        f'tool=$1; shift\ncase $tool in */link) exec {link} "$@";; esac\nexec "$tool" "$@"\n'
    )
    return [f"-toolexec=sh {shlex.quote(str(script))}"]
