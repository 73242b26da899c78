"""Git repositories with ten cases, in which one case can be made to do more work."""

import json
import shutil
import subprocess
from pathlib import Path

from benchfleet.orchestrator.services.starter.native import ALIGNED

CHANGES = {"comment": 0, "unused": 0, "5%": 0.05, "10%": 0.10}
TURNS = 20  # Each case does its step so often, so that one more is 5% more work.

PYTHON = {
    "sum": "sum(x * x for x in NUMBERS[:40])",
    "sort": "sorted(NUMBERS[:60])",
    "dict": "{x: x for x in NUMBERS[:40]}",
    "join": "','.join(map(str, NUMBERS[:20]))",
    "split": "TEXT.split()",
    "regex": "WORD.findall(TEXT[:80])",
    "json": "json.dumps(NUMBERS[:20])",
    "hash": "hashlib.sha1(BYTES).digest()",
    "set": "set(NUMBERS[:50]) & set(NUMBERS[25:75])",
    "power": "pow(123456789, 65537, 2**127 - 1)",
}
_PYTHON_DATA = """import hashlib, json, random, re
NUMBERS = random.Random(0).sample(range(10**6), 100)
TEXT = " ".join(map(hex, NUMBERS[:40]))
BYTES, WORD = TEXT.encode() * 3, re.compile(r"[a-f]+")
"""
NATIVE = {
    "sum": "double s = 0; for (int i = 0; i < 300; i++) s += reals[i]; keep(s);",
    "sort": "auto v = numbers; std::sort(v.begin(), v.begin() + 64); keep(v[0]);",
    "map": "std::map<int, int> m; for (int i = 0; i < 16; i++) m[numbers[i]] = i; keep(m.size());",
    "text": "std::string s; for (int i = 0; i < 24; i++) s += std::to_string(numbers[i]); "
    "keep(s[0]);",
    "hash": "unsigned h = 0; for (int n : numbers) h = (h ^ n) * 16777619; keep(h);",
    "copy": "auto v = reals; keep(v.data());",
    "sine": "double s = 0; for (int i = 0; i < 40; i++) s += std::sin(reals[i]); keep(s);",
    "count": "keep(std::count_if(reals.begin(), reals.end(), [](double x) { return x < 1; }));",
    "divide": "unsigned n = 0; for (int i = 1; i < 100; i++) n += numbers[i] / i; keep(n);",
    "heap": "auto v = numbers; std::make_heap(v.begin(), v.end()); keep(v[0]);",
}
_NATIVE_DATA = """#include <benchmark/benchmark.h>
#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <string>
#include <vector>
template <class T> void keep(T value) { benchmark::DoNotOptimize(value); }
template <class T> std::vector<T> made(int count, T unit) {
  std::mt19937 random;
  std::vector<T> all;
  while (count--) all.push_back(unit * (random() % 1000000));
  return all;
}
auto numbers = made(256, 1);
auto reals = made(1024, 3e-6);
"""


def git(folder, *arguments):
    identity = ["-c", "user.name=benchfleet", "-c", "user.email=benchfleet@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def _python(turns, extra):
    steps = (
        f"def {name}_case():\n    for _ in range({turns[name]}):\n        {step}\n"
        for name, step in PYTHON.items()
    )
    return {"work.py": "\n".join([_PYTHON_DATA, extra, *steps])}


def _native(turns, extra):
    steps = (
        f"static void {name}_case(benchmark::State &state) {{\n"
        f"  volatile int turns = {turns[name]};\n"
        f"  for (auto _ : state) for (int turn = turns; turn--;) {{ {step} }}\n"
        f"}}\nBENCHMARK({name}_case);\n"
        for name, step in NATIVE.items()
    )
    return {"work.cc": "\n".join([_NATIVE_DATA, extra, *steps, "BENCHMARK_MAIN();\n"])}


def _each(form):
    return "import work\n" + "".join(form.replace("NAME", name) for name in PYTHON)


_SUITE = 'project = "{}"\n{}\n[[suite]]\nname = "ten"\nkind = "{}"\n{}\n'
_ASV = {"version": 1, "project": "work", "repo": ".", "branches": ["main"], "benchmark_dir": "asv"}
_ASV |= {"environment_type": "virtualenv", "build_command": [], "uninstall_command": []}
_ASV["install_command"] = [
    'python -c "import shutil, site, sys; shutil.copy(sys.argv[1], site.getsitepackages()[0])" '
    "{build_dir}/work.py"
]
_FIXED = {
    "python": {
        "benchfleet.toml": _SUITE.format("python", "", "python", ""),
        "benchmarks/bench_ten.py": _each("def bench_NAME_case():\n    return work.NAME_case\n"),
        "test_ten.py": _each("def test_NAME_case(benchmark):\n    benchmark(work.NAME_case)\n"),
        "asv/ten.py": _each("def time_NAME_case():\n    work.NAME_case()\n"),
        "asv/__init__.py": "",
        "asv.conf.json": json.dumps(_ASV),
        ".gitignore": ".benchmarks/\nenv/\nresults/\n__pycache__/\n.pytest_cache/\n",
    },
    "c++": {
        "benchfleet.toml": _SUITE.format(
            "native",
            f'build = "c++ -O2 {ALIGNED} work.cc -lbenchmark -o work"',
            "google-benchmark",
            'command = "work"',
        )
    },
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


class Project:
    """`main` has the cases; the branch `change` has one commit more."""

    def __init__(self, folder: Path, language):
        self.folder, self._python = folder, language == "python"
        self.cases, self._source = (PYTHON, _python) if self._python else (NATIVE, _native)
        shutil.rmtree(folder, ignore_errors=True)
        write(folder, _FIXED[language] | self._source(dict.fromkeys(self.cases, TURNS), ""))
        git(folder, "init", "--initial-branch=main")
        git(folder, "add", ".")
        git(folder, "commit", "--message=Add ten cases")

    def change(self, change, chance):
        """Returns the case that now does more work, if one does."""
        slowed, size = chance.choice(list(self.cases)), chance.randrange(1, 40)
        turns = dict.fromkeys(self.cases, TURNS) | {slowed: round(TURNS * (1 + CHANGES[change]))}
        extra = f"{'#' if self._python else '//'} {chance.random()}\n"
        if change == "unused":
            terms = " + ".join(f"x / (x + {term})" for term in range(1, size + 1))
            forms = (
                f"def unused(x):\n    return {terms}\n",
                f"int unused(int x) {{ return {terms}; }}\n",
            )
            extra = forms[not self._python]
        git(self.folder, "checkout", "-B", "change", "main")
        write(self.folder, self._source(turns, extra))
        git(self.folder, "commit", "--all", "--message=Change it")
        return f"{slowed}_case" if CHANGES[change] else None


def large(folder, binaries, each):
    """A project of many Google Benchmark cases. In the working tree, one does 10% more work."""
    source = """#include <benchmark/benchmark.h>
#include <cstdlib>
#include <string>
int main(int count, char **arguments) {
  for (int at = 0; at < EACH; at++) {
    const int number = PART * EACH + at, steps = (4000 + 7 * number) * (number == SLOWED ? 1.1 : 1);
    benchmark::RegisterBenchmark(("hash/" + std::to_string(number)).c_str(), [=](auto &state) {
      for (auto _ : state) {
        unsigned hash = 0;
        for (int step = 0; step < steps; step++) hash = (hash ^ step) * 16777619;
        benchmark::DoNotOptimize(hash);
      }
    });
  }
  benchmark::Initialize(&count, arguments);
  benchmark::RunSpecifiedBenchmarks();
}
"""
    compiler = f"c++ -O2 {ALIGNED} -DEACH={each} -DPART=$n work.cc -lbenchmark -o bench_$n"
    build = f'build = "for n in $(seq {binaries}); do {compiler}; done"'
    config = _SUITE.format("large", build, "google-benchmark", 'command = "bench_*"')
    shutil.rmtree(folder, ignore_errors=True)
    write(folder, {"benchfleet.toml": config, "work.cc": f"volatile int SLOWED = 0;\n{source}"})
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "--message=Add the cases")
    slowed = binaries * each * 2 // 3
    write(folder, {"work.cc": f"volatile int SLOWED = {slowed};\n{source}"})
    return f"ten/hash/{slowed}"
