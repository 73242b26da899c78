"""What `init` makes of projects in languages other than Python."""

import pytest

from benchfleet.agent.projects import config
from benchfleet.orchestrator.services.sources.git import Repository
from benchfleet.orchestrator.services.starter import starter

REGISTERED = "#include <benchmark/benchmark.h>\nBENCHMARK(parse);\n"


def started(project):
    return config.parse(starter(Repository(project.folder))[0])


def commands(found):
    return [(suite.kind, suite.command) for suite in found.suite]


def test_a_program_is_found_through_a_header_and_an_alias(repo):
    files = {
        "CMakeLists.txt": """
            option(X_BUILD_BENCH "" OFF)
            option(X_NO_BENCHMARKS "" OFF)
            option(BENCHMARK_ENABLE_LTO "" OFF)
            add_executable(
                speed
                bench/main.cpp)
            add_executable(tool tool.cpp)
            target_link_libraries(tool benchmark_data)
        """,
        "bench/shared.hpp": "#include <benchmark/benchmark.h>\nnamespace bm = benchmark;\n",
        "bench/main.cpp": '#include "shared.hpp"\nint main() { add_all(); }\n',
        "bench/not_built.cpp": REGISTERED,
        "third_party/other/bench.cc": REGISTERED,
    }
    found = started(repo(files))
    assert commands(found) == [("google-benchmark", "build/**/speed")]
    assert "Release -DX_BUILD_BENCH=ON &&" in found.build[""] and "CFLAGS" in found.env


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("add_program(sort bench-sort.cc)", ["*bench*"]),
        (
            "add_executable(speed ${SOURCES})\ntarget_link_libraries(speed helpers)\n"
            "target_link_libraries(helpers PUBLIC benchmark::benchmark_main)",
            ["speed"],
        ),
        (
            "".join(f"add_executable({name} bench-sort.cc)\n" for name in "abcde"),
            ["a", "b", "c", "d", "e"],
        ),
    ],
    ids=["by a function", "through a library", "many, with no pattern"],
)
def test_every_program_of_a_cmake_project_in_a_folder_is_taken_in(repo, declared, expected):
    files = {"cpp/CMakeLists.txt": f"project(x)\n{declared}", "cpp/bench-sort.cc": REGISTERED}
    found = started(repo(files))
    assert commands(found) == [("google-benchmark", f"build/**/{name}") for name in expected]
    assert " -S cpp " in found.build[""]


@pytest.mark.parametrize(
    ("files", "kind", "build"),
    [
        ({"Makefile": "", "hash.c": "int x;" * 99, "release.py": "x = 1"}, "command", {"": "make"}),
        ({"Cargo.toml": "", "src/lib.rs": ""}, "criterion", {}),
        ({"go.mod": "", "a.go": ""}, "go", {}),
        ({"package.json": "", "index.js": ""}, "command", {}),
        ({"README.md": ""}, "python", {}),
    ],
)
def test_a_project_without_benchmarks_gets_a_suite_for_its_language(repo, files, kind, build):
    found = started(repo(files))
    assert ([suite.kind for suite in found.suite], found.build) == ([kind], build)


def test_benchmarks_in_an_unknown_harness_are_named(repo):
    text, kinds = starter(Repository(repo({"tests/bench/main.c": ""}).folder))
    assert not kinds and "does not know: tests/bench\n" in text
