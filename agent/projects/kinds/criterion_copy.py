"""Makes a copy of the criterion crate that does as it is told, and leaves its timing loops alone.

A group's `measurement_time(60 s)` outranks every option, and would make each process take minutes.
"""

import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from benchfleet.agent.projects.python_source import digest

FOLDER = "criterion-copies"
CALLS = "BENCHFLEET_CRITERION_CALLS"  # With it, `--test` makes so many more calls after its one.

_TEST_CALLS = f"""let more = std::env::var("{CALLS}").ok().and_then(|calls| calls.parse().ok());
        let calls: Vec<u64> = std::iter::once(1).chain(more).collect();
        self.bench(m, &calls, parameter);"""
# In each file, a pattern and its replacement. One that a version lacks is left out.
_EDITS = (
    (  # The options outrank a group's settings.
        "src/benchmark.rs",
        r"self\s*\.(measurement_time|warm_up_time|sample_size|nresamples)\s*\.unwrap_or\(defaults\.\1\)",
        r"defaults.\1",
    ),
    (  # Linear sampling makes 55 calls, however slow they are.
        "src/benchmark.rs",
        r"self\s*\.sampling_mode\s*\.unwrap_or\((defaults\.sampling_mode)\)",
        r"match self.sampling_mode { Some(SamplingMode::Flat) => SamplingMode::Flat, _ => \1 }",
    ),
    (  # A slow first call would end the warm-up, and single calls would then be timed.
        "src/routine.rs",
        r"(?=let wu = config\.warm_up_time;)",
        "self.bench(measurement, &[1u64], parameter); ",
    ),
    ("src/routine.rs", r"self\.bench\(m, &\[1u64\], parameter\);", _TEST_CALLS),
    # Before version 0.5, the options took only whole seconds.
    ("src/lib.rs", r'(value_of\("(?:warm-up|measurement)-time"\), )u64', r"\1f64"),
    ("src/lib.rs", r"from_secs\(num_seconds\);(?=\s*assert!)", "from_secs_f64(num_seconds);"),
    # Cargo caps the lints of a registry's crate, and not those of a folder's.
    ("src/lib.rs", r"(?m)^#!\[(?:deny|forbid)\(", "#![allow("),
    ("src/lib.rs", r"\A", "#![allow(warnings)] "),
)


def make(packages: Iterable[Mapping[str, Any]], lasting: Path) -> list[str]:
    """Return the folder of a copy of each criterion among the packages of `cargo metadata`."""
    copies = []
    for package in packages:
        if package["name"] == "criterion" and package["source"]:
            key = digest(repr((package["id"], _EDITS)).encode())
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
    for file, pattern, replacement in _EDITS:
        if (path := crate / file).is_file():
            text = path.read_text(encoding="utf-8")
            path.unlink()  # It may be read-only.
            path.write_text(re.sub(pattern, replacement, text), encoding="utf-8")
