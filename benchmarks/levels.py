"""How well lower levels are gated and competitors ranked, and what hiding CPU features costs.

    python benchmarks/levels.py gate REPOSITORY BRANCH [PATTERN...] [--count 10] [--slower CASE]
    python benchmarks/levels.py rank [--count 20]
    python benchmarks/levels.py cost [--count 100]

`gate` gates a branch against main with --isa all. With --slower, just that case must regress, and
otherwise the gate must pass. The other two need g++, libbenchmark-dev and golang-go.
"""

import argparse
import json
import math
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchfleet.agent.targets import cpu_features
from benchfleet.agent.targets.at_level import tracer
from benchfleet.orchestrator.analysis.sequential import Evidence
from gates import projects

# Each kernel is a copy of one dot product, which it repeats so often.
EQUAL = {f"equal{number}": 100 for number in range(10)}
REPEATS = (
    EQUAL | {"pick": 105} | {f"slow{number}": round(108 * 1.06**number) for number in range(19)}
)
KERNELS = """
#include <benchmark/benchmark.h>
alignas(64) float a[512], b[512];
template <int copy, int repeats> void dot(benchmark::State& state) {
  for (auto _ : state) for (int repeat = 0; repeat < repeats; repeat++) {
    float sum = 0;
    for (int at = 0; at < 512; at++) sum += a[at] * b[at];
    benchmark::DoNotOptimize(sum);
  }
}
BENCHMARK_MAIN();
"""
CONFIG = """project = "kernels"
build = "c++ $CXXFLAGS dot.cc -lbenchmark -o dot"
env = { CXXFLAGS = "-O3 -ffast-math -fno-ipa-icf -falign-functions=64 -falign-loops=64" }
[[suite]]
name = "native"
kind = "google-benchmark"
command = "dot"
"""
TIMED_C = """
#include <stdio.h>
#include <time.h>
#include <unistd.h>
int main(void) {
  struct timespec start, end;
  unsigned long state = 1;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (long at = 0; at < COUNT; at++) { WORK; __asm__ volatile("" : "+r"(state)); }
  clock_gettime(CLOCK_MONOTONIC, &end);
  printf("%.9f", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9);
}
"""
TIMED_GO = """package main
import ("fmt"; "time")
func main() {
  start, state := time.Now(), uint64(1)
  for at := 0; at < 50000000; at++ { state = state*state + 3 }
  fmt.Print(time.Since(start).Seconds() + float64(state&0))
}
"""
TIMED_PYTHON = "import timeit; print(timeit.timeit('sum(range(3000000))', number=1))"


def benchfleet(folder, scratch, *arguments):
    """Return the command's exit status, its JSON and its seconds."""
    command = [Path(sys.executable).with_name("benchfleet"), *arguments, "--format", "json"]
    started = time.monotonic()
    done = subprocess.run(
        [*command, f"--db=sqlite:///{scratch}/db"], cwd=folder, capture_output=True
    )
    if not done.stdout:
        sys.exit(done.stderr.decode())
    return done.returncode, json.loads(done.stdout), time.monotonic() - started


def summarise(what, right, seconds):
    times = f"median {median(seconds):.1f} s, at most {max(seconds):.1f} s"
    print(f"{what}: {sum(right)} of {len(right)}; {times}")


def gate(options, scratch):
    words = "gate", "--base=main", f"--head={options.branch}", "--isa=all", "--explain=0"
    right, seconds, wanted = [], [], [options.slower] if options.slower else []
    for _ in range(options.count):
        status, found, taken = benchfleet(options.repository, scratch, *words, *options.patterns)
        regressed = [case for case in found["cases"] if case["verdict"] == "regressed"]
        right.append(status == len(wanted) and [case["case"] for case in regressed] == wanted)
        seconds.append(taken)
        worst = found["cases"][0]
        print(
            status,
            *map(worst.get, ("case", "verdict", "change")),
            f"{taken:.1f} s",
            file=sys.stderr,
        )
    summarise(f"named {options.slower}" if wanted else "passed", right, seconds)


def rank(options, scratch):
    entries = "".join(
        f'BENCHMARK(dot<{copy}, {repeats}>)->Name("dot_{name}");\n'
        for copy, (name, repeats) in enumerate(REPEATS.items())
    )
    projects.write(
        scratch, {"dot.cc": KERNELS + entries, "benchfleet.toml": CONFIG, ".gitignore": "db*"}
    )
    projects.git(scratch, "init", "--quiet")
    projects.git(scratch, "add", ".")
    projects.git(scratch, "commit", "--message=Add the kernels")
    found, ties, seconds = [], [], []
    for _ in range(options.count):
        status, rows, taken = benchfleet(scratch, scratch, "rank", "native/dot_{}", "--chosen=pick")
        by_entry = {row["entry"]: row for row in rows}
        found.append(status == 1)
        ties.append(all(by_entry[name]["rank"] == 1 for name in EQUAL))
        seconds.append(taken)
        print(status, by_entry["pick"]["change"], ties[-1], f"{taken:.1f} s", file=sys.stderr)
    summarise("a pick that is 5% off is found", found, seconds)
    summarise("the ten identical kernels tie", ties, seconds)


def cost(options, scratch):
    """Time work inside a process, with the tracer and without, in alternating order on one CPU."""
    projects.write(scratch, {"timed.c": TIMED_C, "timed.go": TIMED_GO})
    builds = {
        "arithmetic": ["cc", "-O2", "-DCOUNT=30000000", "-DWORK=state = state * state + 3"],
        "system-calls": ["cc", "-O2", "-DCOUNT=300000", "-DWORK=state = getppid()"],
    }
    for name, command in builds.items():
        subprocess.run([*command, "timed.c", "-o", name], cwd=scratch, check=True)
    subprocess.run(["go", "build", "-o", "go", "timed.go"], cwd=scratch, check=True)
    programs = {name: [scratch / name] for name in (*builds, "go")}
    programs["python"] = [sys.executable, "-ISc", TIMED_PYTHON]
    under = tracer({"masks": cpu_features.masks(platform.machine(), ())})
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    for name, command in programs.items():
        ratios = []
        for pair in range(options.count):
            order = (False, True) if pair % 2 else (True, False)
            seconds = {
                traced: float(subprocess.check_output(under * traced + command)) for traced in order
            }
            ratios.append(math.log(seconds[True] / seconds[False]))
        evidence = Evidence.of(ratios)
        low, high = map(math.expm1, evidence.interval(0.05))
        print(f"{name}: {math.expm1(evidence.estimate):+.2%} ({low:+.2%} to {high:+.2%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    for series, count in ((rank, 20), (cost, 100), (gate, 10)):
        command = commands.add_parser(series.__name__)
        command.set_defaults(series=series)
        command.add_argument("--count", type=int, default=count)
    command.add_argument("repository", type=Path)
    command.add_argument("branch")
    command.add_argument("patterns", nargs="*")
    command.add_argument("--slower", metavar="CASE")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        given.series(given, Path(folder))
