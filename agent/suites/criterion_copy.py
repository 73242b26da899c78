"""Makes a copy of criterion whose runs benchfleet can size. Its timing loops are the same.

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
MEASURING, WARMING_UP = "BENCHFLEET_CRITERION_SECONDS", "BENCHFLEET_CRITERION_WARM_UP"  # Seconds.
FIRST_CALL = "benchfleet-first-call"  # Begins a line with that call's nanoseconds, and its title.
SAMPLES, RESAMPLES = 10, 100

_TEST_CALLS = f"""let more = std::env::var("{CALLS}").ok().and_then(|calls| calls.parse().ok());
        let calls: Vec<u64> = std::iter::once(1).chain(more).collect();
        self.bench(m, &calls, parameter);"""


def _setting(name: str) -> str:
    """Return a pattern for the place where criterion prefers a group's setting to the options."""
    return rf"self\s*\.{name}\s*\.unwrap_or\(defaults\.{name}\)"


def _seconds_from(variable: str) -> str:
    number = f'std::env::var("{variable}").ok().and_then(|seconds| seconds.parse().ok())'
    return rf"{number}.map(std::time::Duration::from_secs_f64).unwrap_or(\g<0>)"


# In each file, a pattern and its replacement. One that a version lacks is left out.
_EDITS = (
    ("src/benchmark.rs", _setting("measurement_time"), _seconds_from(MEASURING)),
    ("src/benchmark.rs", _setting("warm_up_time"), _seconds_from(WARMING_UP)),
    ("src/benchmark.rs", _setting("sample_size"), str(SAMPLES)),
    ("src/benchmark.rs", _setting("nresamples"), str(RESAMPLES)),
    (  # Linear sampling makes 55 calls, however slow they are.
        "src/benchmark.rs",
        r"self\s*\.sampling_mode\s*\.unwrap_or\((defaults\.sampling_mode)\)",
        r"match self.sampling_mode { Some(SamplingMode::Flat) => SamplingMode::Flat, _ => \1 }",
    ),
    (  # A slow first call would end the warm-up, and single calls would then be timed.
        "src/routine.rs",
        r"(?=let wu = config\.warm_up_time;)",
        "let first_call = self.bench(measurement, &[1u64], parameter)[0]; "
        f'println!("{FIRST_CALL} {{}} {{}}", first_call, id.as_title()); ',
    ),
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
