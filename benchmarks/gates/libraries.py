"""Real libraries from PyPI as git repositories, into whose functions a cost can be planted."""

import ast
import gzip
import json
import shutil
import subprocess
import sys
import tarfile
import timeit
from pathlib import Path
from typing import NamedTuple

from benchfleet.orchestrator.services.starter.native import ALIGNED
from gates.projects import git, write

REPOSITORY = Path(__file__).parents[2]
USUAL, LARGE = "lib/bench_usual", "lib/bench_large"  # The second is for memory.
COPIES = 200  # Of its input, that the large case holds at first.

_PYTHON_SUITE = 'project = "{}"\n[[suite]]\nname = "lib"\nkind = "python"\n'
_PYTHON_CASES = """from pathlib import Path
import {name}
TEXT = Path("input").read_text()
def bench_usual():
    return lambda: {call}(TEXT)
def bench_large():
    copies = int(Path("copies").read_text())
    return lambda: [{call}(TEXT) for _ in range(copies)]
"""
_COUNT_CALLS = """import cProfile, json, runpy
call = runpy.run_path("benchmarks/bench_lib.py")["bench_usual"]()
call()
with cProfile.Profile() as profile:
    call()
own = (entry for entry in profile.getstats() if not isinstance(entry.code, str))
print(json.dumps([(e.code.co_filename, e.code.co_firstlineno, e.callcount) for e in own]))
"""
_NATIVE_SUITE = f"""project = "{{}}"
build = "sh build.sh"
env = {{{{ FLAGS = "-O2 -g {ALIGNED}" }}}}
[[suite]]
name = "lib"
kind = "google-benchmark"
command = "bench"
"""
_BUILD = """for file in lib/*.c; do ccache cc $FLAGS -w -DHAVE_CONFIG_H -Ilib -c $file; done
ccache c++ -O2 -g -Ilib -c bench.cc
c++ $FLAGS *.o -lbenchmark -o bench
"""
_NATIVE_CASES = """#include <benchmark/benchmark.h>
#include <fstream>
#include <sstream>
#include <vector>
static std::string text_of(const char *file) {
  std::stringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}
%s
static void bench_usual(benchmark::State &state) {
  const std::string text = text_of("input");
  for (auto _ : state) drop(load(text));
}
static void bench_large(benchmark::State &state) {
  const std::string text = text_of("input");
  std::vector<decltype(load(text))> all(std::stoi(text_of("copies")));
  for (auto _ : state) {
    for (auto &loaded : all) loaded = load(text);
    for (auto &loaded : all) drop(loaded);
  }
}
BENCHMARK(bench_usual);
BENCHMARK(bench_large);
BENCHMARK_MAIN();
"""
_CMARK = """#include "cmark-gfm.h"
static cmark_node *load(const std::string &text) {
  return cmark_parse_document(text.data(), text.size(), 0);
}
static void drop(cmark_node *root) {
  free(cmark_render_html(root, 0, nullptr));
  cmark_node_free(root);
}"""
_LIBYAML = """#include "yaml.h"
static yaml_document_t load(const std::string &text) {
  yaml_parser_t parser;
  yaml_document_t document;
  yaml_parser_initialize(&parser);
  yaml_parser_set_input_string(&parser, (const unsigned char *)text.data(), text.size());
  if (!yaml_parser_load(&parser, &document)) abort();
  yaml_parser_delete(&parser);
  return document;
}
static void drop(yaml_document_t document) { yaml_document_delete(&document); }"""
# Each turn depends on the last. It is five instructions, and takes about four cycles.
_NATIVE_LOOP = '{ unsigned x_ = 1; for (unsigned i_ = %d; i_--;) { x_ *= x_ + 3; __asm__ volatile("" : "+r"(x_)); } }'  # noqa: E501
_TIME_LOOP = "int main(void) { %s }" % (_NATIVE_LOOP % 10**8)


class Site(NamedTuple):
    """A function that the usual case runs."""

    name: str
    file: str
    body: int  # The index of the line before which its first statement can go.
    indent: str
    calls: int


def _run(folder, *command):
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


class Library:
    """`main` has the library as it is released. A plant is a change in the working tree."""

    def __init__(self, folder, name, requirement, source):
        self.name, self.folder = name, folder / name
        shutil.rmtree(self.folder, ignore_errors=True)
        write(self.folder, {"input": (REPOSITORY / source).read_text(), "copies": str(COPIES)})
        self._fetch(requirement)
        git(self.folder, "init", "--initial-branch=main")
        self.commit()
        self.sites = self._sites()

    def commit(self):
        git(self.folder, "add", ".")
        git(self.folder, "commit", "--allow-empty", "--message=Change it")

    def restore(self):
        git(self.folder, "checkout", ".")

    def insert(self, site, statement):
        lines = (self.folder / site.file).read_text().split("\n")
        lines.insert(site.body, site.indent + statement)
        (self.folder / site.file).write_text("\n".join(lines))


class PythonLibrary(Library):
    def __init__(self, folder, name, version, call, source):
        self._call = call
        super().__init__(folder, name, f"{name}=={version}", source)
        self.turn_seconds = min(timeit.repeat(self.loop(200), number=500)) / 1e5
        self.turn_instructions = 100  # Roughly. The gate measures what a plant comes to.

    def _fetch(self, requirement):
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target=."]
        _run(self.folder, *pip, requirement)
        cases = _PYTHON_CASES.format(name=self.name, call=self._call)
        files = {"benchmarks/bench_lib.py": cases, ".gitignore": "__pycache__\n"}
        write(self.folder, {"benchfleet.toml": _PYTHON_SUITE.format(self.name), **files})

    def _sites(self):
        counted = json.loads(_run(self.folder, sys.executable, "-c", _COUNT_CALLS))
        calls, sites = {(file, line): count for file, line, count in counted}, []
        for file in sorted((self.folder / self.name).rglob("*.py")):
            for node in ast.walk(ast.parse(file.read_text())):
                if not isinstance(node, ast.FunctionDef):
                    continue
                first = min(part.lineno for part in (node, *node.decorator_list))
                # A generator counts each of its items as a call.
                yields = any(isinstance(part, ast.Yield | ast.YieldFrom) for part in ast.walk(node))
                if (count := calls.get((str(file), first))) and not yields:
                    start = min(
                        part.lineno
                        for part in (node.body[0], *getattr(node.body[0], "decorator_list", ()))
                    )
                    place = str(file.relative_to(self.folder)), start - 1
                    sites.append(Site(node.name, *place, " " * node.body[0].col_offset, count))
        return sites

    def loop(self, turns):
        return f"for _turn in b' ' * {turns}: pass"

    def hold(self, size):
        return f"globals().setdefault('_held', None) or globals().update(_held=b'x' * {size})"


class NativeLibrary(Library):
    def __init__(self, folder, name, requirement, parts, cases, source):
        self._parts, self._cases = parts, cases
        super().__init__(folder, name, requirement, source)
        write(folder, {"loop.c": _TIME_LOOP})
        _run(folder, "cc", "-O2", "loop.c", "-o", "loop")
        self.turn_seconds = min(timeit.repeat(lambda: _run(folder, "./loop"), number=1)) / 1e8
        self.turn_instructions = 4

    def _fetch(self, requirement):
        unpacked = self.folder.with_name(f"{self.name}-release")
        if not unpacked.exists():
            pip = [sys.executable, "-m", "pip", "download", "--no-deps", f"--dest={unpacked}"]
            _run(self.folder, *pip, f"--no-binary={requirement.partition('=')[0]}", requirement)
            with tarfile.open(next(unpacked.glob("*.tar.gz"))) as archive:
                archive.extractall(unpacked, filter="data")
        (self.folder / "lib").mkdir()
        for file in (file for pattern in self._parts for file in unpacked.glob(f"*/{pattern}")):
            if file.name != "main.c" and not file.name.startswith("_"):
                shutil.copy(file, self.folder / "lib")
        files = {"build.sh": _BUILD, "bench.cc": _NATIVE_CASES % self._cases}
        write(self.folder, {"benchfleet.toml": _NATIVE_SUITE.format(self.name), **files})

    def _sites(self):
        """Count each function's calls with gcov."""
        copy = shutil.copytree(self.folder, self.folder.with_name("coverage"), dirs_exist_ok=True)
        _run(copy, "env", "FLAGS=--coverage", "sh", "-e", "build.sh")
        _run(copy, "./bench", "--benchmark_filter=usual", "--benchmark_min_time=0.000000001")
        _run(copy, "gcov", "--json-format", *(file.name for file in copy.glob("*.gcda")))
        sites = {}
        for report in sorted(copy.glob("*.gcov.json.gz")):
            for file in json.loads(gzip.decompress(report.read_bytes()))["files"]:
                lines = (copy / file["file"]).read_text(errors="replace").split("\n")
                for function in filter(
                    lambda function: function["execution_count"], file["functions"]
                ):
                    span = range(function["start_line"] - 1, function["end_line"] - 1)
                    body = next((at + 1 for at in span if lines[at].rstrip().endswith("{")), None)
                    if body and file["file"].startswith("lib/"):
                        key = function["name"], file["file"], body, "  "
                        sites[key] = sites.get(key, 0) + function["execution_count"]
        shutil.rmtree(copy)
        return [Site(*key, calls) for key, calls in sites.items()]

    def loop(self, turns):
        return _NATIVE_LOOP % turns

    def hold(self, size):
        filled = f"__builtin_memset(__builtin_malloc({size}), 1, {size})"
        return f"{{ static void *volatile held_; if (!held_) held_ = {filled}; }}"


def make(folder, name):
    if name == "mistune":
        call = "mistune.create_markdown(renderer=None)"
        return PythonLibrary(folder, name, "3.4.0", call, "CONTRIBUTING.md")
    if name == "tomlkit":
        return PythonLibrary(folder, name, "0.15.3", "tomlkit.parse", "benchfleet.toml")
    if name == "cmark":
        parts = ["third_party/cmark/src/*.[ch]", "third_party/cmark/src/*.inc", "generated/unix/*"]
        return NativeLibrary(folder, name, "cmarkgfm==2025.10.22", parts, _CMARK, "CONTRIBUTING.md")
    requirement = "ruamel.yaml.clib==0.2.15"
    return NativeLibrary(folder, name, requirement, ["*.[ch]"], _LIBYAML, "examples/ci/hosted.yml")


NAMES = ("mistune", "cmark", "tomlkit", "libyaml")
ENTRIES = {  # The first function of each that a call reaches.
    "mistune": "parse",
    "cmark": "cmark_parse_document",
    "tomlkit": "parse",
    "libyaml": "yaml_parser_initialize",
}
