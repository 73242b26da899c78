"""Finds a project's benchmarks in C++, Rust and Go, and how to build them."""

import re
import shlex
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from benchfleet.orchestrator.services.starter import cmake
from benchfleet.orchestrator.services.starter.files import Files, Keys, folder_of, having, text_of

ALIGNED = "-falign-functions=64 -falign-loops=64"
C_FLAGS = f"-O2 -g {ALIGNED}"  # -g changes no code, and gives a profile its lines.

_SOURCES = r".*\.(cc|cpp|cxx|cu|mm)"
_SOURCES_AND_HEADERS = r".*\.(cc|cpp|cxx|cu|mm|h|hh|hpp|hxx|cuh|inc|ipp)"
_CATCH = r"^\s*#\s*include\s*[<\"].*catch|\b(TEMPLATE_)?TEST_CASE"
_CATCH_BENCHMARK = r"\bBENCHMARK(_ADVANCED)?\s*\(\s*(\"|[^;]*\)\s*\{)"
# The namespace may have an alias, and a benchmark may be registered with no macro.
_GOOGLE_BENCHMARK = (
    r"^\s*#\s*include\s*[<\"]benchmark/benchmark\.h|\bbenchmark::State\b|::RegisterBenchmark\s*\("
    r"|^\s*BENCHMARK_(MAIN|CAPTURE|TEMPLATE\w*|F|REGISTER_F)\(|^\s*BENCHMARK\([^,\n]*\)\s*(;|->|$)"
)
_REGISTERS = r"\bBENCHMARK\w*\s*\(|RegisterBenchmark"
_GOOGLE_LIBRARY = r"(?i)(\w+::|-l|\$\{)?(g|google_?)?benchmark(_main|_lib\w*)?\}?"
_RUST_FLAGS = "-Cllvm-args=-align-all-functions=6"
# Such as FOO_BUILD_BENCHMARKS, and not FOO_NO_BENCHMARKS or BENCHMARK_ENABLE_LTO.
_BUILDS_BENCHMARKS = (
    r"^(?!.*(NO_|DISABLE|SKIP|SYSTEM|DOWNLOAD)).*BENCH[A-Z]*(_?(ENABLED?|TESTS?))?$"
)
_MOST_SUITES = 4  # Of one kind. More programs share a suite, if one pattern takes them in.
_USUAL_NAMES = ("*bench*", "*Bench*", "bm_*", "BM_*", "*perf*")


def suites(files: Files) -> list[Keys]:
    project = cmake.Project(files)
    in_catch2 = {*having(files, _SOURCES_AND_HEADERS, _CATCH)}
    catch2 = _sources(files, in_catch2 & {*having(files, _SOURCES_AND_HEADERS, _CATCH_BENCHMARK)})
    google = _sources(files, {*having(files, _SOURCES_AND_HEADERS, _GOOGLE_BENCHMARK)}) - catch2
    linked = project.programs_linked_to(_GOOGLE_LIBRARY) if google else set()
    folder = "build/**/" if project.folder or "meson.build" in files else "**/"
    return [
        *_suites_of(_programs(files, project, google) | linked, folder, "google-benchmark"),
        *_suites_of(_programs(files, project, catch2), folder, "catch2"),
        *_criterion(files),
        *_go(files),
    ]


def _sources(files: Files, with_benchmarks: set[str]) -> set[str]:
    """Return the sources among some files, and those that include one of the headers among them."""
    sources = {name for name in with_benchmarks if re.fullmatch(_SOURCES, name)}
    headers = "|".join(re.escape(PurePosixPath(name).name) for name in with_benchmarks - sources)
    including = rf"^\s*#\s*include\s*[<\"](.*/)?({headers})[>\"]"
    return sources | {*having(files, _SOURCES, including)} if headers else sources


def _programs(files: Files, project: cmake.Project, sources: set[str]) -> set[str]:
    """Return the names of the programs that are built from the sources, or patterns for them."""
    programs = set()
    for source in sources:
        stem = PurePosixPath(source).stem
        if declared := project.programs_built_from(source):
            programs |= declared
        elif not re.search(_REGISTERS, text_of(files[source])):
            continue
        elif not project.folder:
            programs.add(stem)
        elif project.may_build(source):  # Through a variable, under a name that may differ a bit.
            programs.add(next((usual for usual in _USUAL_NAMES if fnmatchcase(stem, usual)), stem))
    return programs


def _suites_of(programs: set[str], folder: str, kind: str) -> list[Keys]:
    patterns = {program: program for program in sorted(programs)}
    for usual in _USUAL_NAMES:
        fitting = [program for program in programs if fnmatchcase(program, usual)]
        if usual in fitting or len(fitting) > _MOST_SUITES:
            patterns = {name: glob for name, glob in patterns.items() if name not in fitting}
            patterns[usual.strip("*_")] = usual
    if len(patterns) == 1:
        patterns = {"catch2" if kind == "catch2" else "native": patterns.popitem()[1]}
    return [
        {"name": name, "kind": kind, "command": folder + glob} for name, glob in patterns.items()
    ]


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
        around = [module for module in modules if module == "." or name.startswith(f"{module}/")]
        found |= {around[-1]} if around else set()
    names = {
        module: "go" if module == "." or len(found) == 1 else f"go-{module.replace('/', '-')}"
        for module in found
    }
    return [{"name": names[module], "kind": "go", "path": module} for module in sorted(found)]


def build(files: Files) -> list[str]:
    """Return the commands that build the C++ programs."""
    project = cmake.Project(files)
    has_other_at_top = "meson.build" in files or "Makefile" in files
    if project.folder == "." or (project.folder and not has_other_at_top):
        wanted = (
            option
            for option in dict.fromkeys(project.options)
            if re.search(_BUILDS_BENCHMARKS, option, re.IGNORECASE)
        )
        options = "" if project.folder == "." else f" -S {shlex.quote(project.folder)}"
        options += "".join(f" -D{option}=ON" for option in wanted)
        # Without a number, make starts every compiler at once and can run out of memory.
        return [
            f"cmake -B build -DCMAKE_BUILD_TYPE=Release{options}",
            "cmake --build build --parallel 4",
        ]
    if "meson.build" in files:
        return ["meson setup --buildtype=release build", "meson compile -C build"]
    return ["make"] if "Makefile" in files else []
