"""Finds a project's benchmarks in C++, Rust and Go, and how to build them."""

import re
from pathlib import PurePosixPath

from benchfleet.orchestrator.services.starter.files import Files, Keys, folder_of, having, text_of

ALIGNED = "-falign-functions=64 -falign-loops=64"
C_FLAGS = f"-O2 -g {ALIGNED}"  # -g changes no code, and gives a profile its lines.

_SOURCES = r".*\.(cc|cpp|cxx)"
_CATCH = r"^\s*#\s*include\s*[<\"].*catch"
_RUST_FLAGS = "-Cllvm-args=-align-all-functions=6"
_OPTION = re.compile(r"^\s*(?:cmake_dependent_)?option\s*\(\s*(\w+)", re.IGNORECASE | re.MULTILINE)


def suites(files: Files) -> list[Keys]:
    catch2 = having(files, _SOURCES, r"\bBENCHMARK(_ADVANCED)?\s*\(\s*(\"|[^;]*\)\s*\{)")
    catch2 = [
        name
        for name in catch2
        if re.search(rf"{_CATCH}|TEST_CASE", text_of(files[name]), re.MULTILINE)
    ]
    google = having(files, _SOURCES, r"^\s*BENCHMARK(_\w+)?\(|\bbenchmark::State\b")
    google = [name for name in google if name not in catch2]
    return [
        *_programs(files, google, "google-benchmark", "native", "benchmark"),
        *_programs(files, catch2, "catch2", "catch2", "catch2"),
        *_criterion(files),
        *_go(files),
    ]


def _programs(files: Files, sources: list[str], kind: str, name: str, library: str) -> list[Keys]:
    """Return a suite for each program: those that CMake links to the library, or else a guess."""
    if not sources:
        return []
    cmake = "\n".join(text_of(files[file]) for file in having(files, r"CMakeLists\.txt", ""))
    linked = rf"target_link_libraries\s*\(\s*([\w.-]+)\s[^)]*\b{library}"
    targets = set(re.findall(linked, cmake, re.IGNORECASE))
    if kind == "catch2":  # Most programs that link it hold only tests.
        names = "|".join(re.escape(PurePosixPath(source).name) for source in sources)
        built_from = rf"(?:add_executable|target_sources)\s*\(\s*([\w.-]+)\s[^)]*\b(?:{names})"
        targets = set(re.findall(built_from, cmake, re.IGNORECASE)) or targets
    programs = sorted(targets) or [PurePosixPath(source).stem for source in sources]
    folder = "build/**/" if "CMakeLists.txt" in files or "meson.build" in files else "**/"
    programs = programs if len(programs) <= 4 else ["*bench*"]
    commands = {own if programs[1:] else name: folder + own for own in programs}
    return [{"name": own, "kind": kind, "command": text} for own, text in commands.items()]


def _criterion(files: Files) -> list[Keys]:
    if not (using := having(files, r"Cargo\.toml", r"\bcriterion\b")):
        return []
    top = "Cargo.toml" if "Cargo.toml" in files else using[0]
    manifest, needed = text_of(files[top]), set[str]()
    for table in re.findall(
        r"^\[\[bench\]\]\n((?:[^\[\n].*\n|\n)*)", manifest + "\n", re.MULTILINE
    ):
        for features in re.findall(r"required-features\s*=\s*\[([^]]*)", table):
            needed |= set(re.findall(r"[\w/-]+", features))
    args = ["--workspace"] if re.search(r"^\[workspace", manifest, re.MULTILINE) else []
    args += [f"--features={','.join(sorted(needed))}"] if needed else []
    env = {"CARGO_PROFILE_BENCH_DEBUG": "1"}
    # RUSTFLAGS would replace those that the project sets.
    env |= {} if having(files, r"config(\.toml)?", "rustflags") else {"RUSTFLAGS": _RUST_FLAGS}
    return [{"name": "rust", "kind": "criterion", "path": folder_of(top), "args": args, "env": env}]


def _go(files: Files) -> list[Keys]:
    """Return a suite for each module that has a benchmark."""
    modules = [folder_of(name) for name in having(files, r"go\.mod", "")]
    found = set()
    for name in having(files, r".*_test\.go", r"^func Benchmark"):
        around = [own for own in modules if own == "." or name.startswith(f"{own}/")]
        found |= {around[-1]} if around else set()
    names = {
        own: "go" if own == "." or len(found) == 1 else f"go-{own.replace('/', '-')}"
        for own in found
    }
    return [{"name": names[own], "kind": "go", "path": own} for own in sorted(found)]


def build(files: Files) -> list[str]:
    """Return the commands that build the C++ programs."""
    if "CMakeLists.txt" in files:
        declared = _OPTION.findall(text_of(files["CMakeLists.txt"]))
        wanted = (
            own
            for own in declared
            if "BENCH" in own.upper() and not re.search("NO_|DISABLE|SKIP", own)
        )
        options = "".join(f" -D{own}=ON" for own in wanted)
        # Without a number, make starts every compiler at once and can run out of memory.
        return [
            f"cmake -B build -DCMAKE_BUILD_TYPE=Release{options}",
            "cmake --build build --parallel 4",
        ]
    if "meson.build" in files:
        return ["meson setup --buildtype=release build", "meson compile -C build"]
    return ["make"] if "Makefile" in files else []
