"""Makes a copy of criterion that runs benchmarks on request. Its timing loops are the same."""

import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from benchfleet.agent.projects.python_source import digest

FOLDER = "criterion-copies"
CALLS = "BENCHFLEET_CRITERION_CALLS"  # With it, `--test` makes so many more calls after its one.
SERVES = "BENCHFLEET_SERVE"  # A program that was built with the copy reads this variable.

_TEST_CALLS = f"""let more = std::env::var("{CALLS}").ok().and_then(|calls| calls.parse().ok());
        let calls: Vec<u64> = std::iter::once(1).chain(more).collect();
        self.bench(m, &calls, parameter);"""
_SERVER = Path(__file__).with_name("criterion_server.rs")
_SERVE = r"""\g<0>
    if let Some(pipes) = crate::benchfleet::pipes().as_mut() {
        let measurement = &criterion.measurement;
        let run = |calls| routine.bench(measurement, &[calls], parameter)[0];
        return pipes.serve(id, measurement, run);
    }"""

# In each file, a pattern and its replacement. One that a version lacks is left out.
_EDITS = (
    ("src/analysis/mod.rs", r"fn common<[^{]*\{", _SERVE),
    ("src/lib.rs", r"(?m)^mod routine;", r"\g<0> mod benchfleet;"),
    # No results are stored, of which a group could draw a summary.
    ("src/benchmark_group.rs", r"self\.all_ids\.len\(\) > 1", "false"),
    ("src/routine.rs", r"self\.bench\(m, &\[1u64\], parameter\);", _TEST_CALLS),
    # Debian's manifest names a folder beside a version, which counts only outside a registry.
    ("Cargo.toml", r'path\s*=\s*"plot",?', ""),
    # Cargo caps the lints of a registry's crate, and not those of a folder's.
    ("src/lib.rs", r"(?m)^#!\[(?:deny|forbid)\(", "#![allow("),
    ("src/lib.rs", r"\A", "#![allow(warnings)] "),
)


def make(packages: Iterable[Mapping[str, Any]], lasting: Path) -> list[str]:
    """Return the folder of a copy of each criterion among the packages of `cargo metadata`."""
    copies = []
    for package in packages:
        if package["name"] == "criterion" and package["source"]:
            key = digest(repr((package["id"], _EDITS, _SERVER.read_text())).encode())
            if not (copy := lasting / FOLDER / key).exists():
                partial = copy.with_suffix(".part")
                shutil.rmtree(partial, ignore_errors=True)
                shutil.copytree(
                    Path(package["manifest_path"]).parent, partial, ignore=_inner_crates
                )
                edit(partial)
                partial.rename(copy)
            copies.append(str(copy))
    return copies


def _inner_crates(folder: str, names: list[str]) -> list[str]:
    """Cargo would take these, too, in place of the registry's."""
    return [name for name in names if Path(folder, name, "Cargo.toml").exists()]


def edit(crate: Path) -> None:
    shutil.copyfile(_SERVER, crate / "src/benchfleet.rs")
    for file, pattern, replacement in _EDITS:
        if (path := crate / file).is_file():
            text = path.read_text(encoding="utf-8")
            path.unlink()  # It may be read-only.
            path.write_text(re.sub(pattern, replacement, text), encoding="utf-8")
