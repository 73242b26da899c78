"""Google Benchmark suites, against the real library."""

import json
import random
import string
import subprocess

import pytest

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.measure.describe import describe
from benchfleet.agent.metrics import TIME
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects.config import GoogleBenchmarkSuite
from benchfleet.agent.projects.messages import Recipe
from benchfleet.agent.suites.google_benchmark import GoogleBenchmark
from benchfleet.agent.suites.google_benchmark_program import ONE_CALL
from support import needs

# Each line of the file "cases" is a benchmark: microseconds of waiting, a space, and its name.
SOURCE = r"""
#include <benchmark/benchmark.h>
#include <unistd.h>
#include <fstream>
#include <iostream>
int main(int argc, char** argv) {
  std::cout << "Starting as process " << getpid() << std::endl;
  std::ifstream cases("cases");
  int line = 0;
  for (std::string text; std::getline(cases, text); line++) {
    int wait = std::stoi(text);
    benchmark::RegisterBenchmark(text.substr(text.find(' ') + 1).c_str(), [=](benchmark::State& s) {
      for (auto _ : s) {
        for (int i = 0; i < 200000; i++) benchmark::DoNotOptimize(i);
        if (wait) usleep(wait);
      }
      s.counters["line"] = line;
      s.SetBytesProcessed(s.iterations() * 100);
    });
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
"""
SUITE = 'project = "demo"\n[[suite]]\nname = "s"\nkind = "google-benchmark"\ncommand = "{}"\n'


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    file = tmp_path_factory.mktemp("native") / "bench"
    command = [needs.program("g++", "g++"), "-xc++", "-", "-o", file, "-lbenchmark", "-lpthread"]
    if subprocess.run(command, input=SOURCE, text=True).returncode:
        needs.lacking("the system package libbenchmark-dev")
    return file


def runner_for(command, names):
    suite = GoogleBenchmarkSuite(name="s", kind="google-benchmark", command=str(command))
    node = NodeSettings()
    tree = Tree(node, describe(node), Recipe("demo", "", str(names), None, 1, {}, (suite,)))
    for folder in (tree.folder, tree.scratch):
        folder.mkdir(parents=True, exist_ok=True)
    tree.snapshot_files = list
    (tree.folder / "cases").write_text("".join(f"0 {name}\n" for name in names))
    return GoogleBenchmark(tree, suite)


def test_threads_run_for_long_enough_to_meet(program):
    runner = runner_for(program, ["alone", "together/threads:2"])
    try:
        lengths = []
        for case in runner.cases():
            runner.prepare(case, TIME)
            runner.sample(case, TIME)
            rows = json.loads((runner.scratch / "google-benchmark").read_text())["benchmarks"]
            lengths.append(rows[0]["iterations"] * rows[0]["cpu_time"] / 1e9)
    finally:
        runner.close()
    assert lengths[0] < 0.005 < lengths[1]


def test_every_printable_name_selects_its_own_benchmark_and_no_other(program):
    chance, printable = random.Random(0), [*string.printable[:95], "\t", "é", "µ"]
    names = ["BM_Sum<int[4]>", "a{2}", "aa", "-x", "twin", "twin", *(f"a{c}b" for c in printable)]
    names += ["".join(chance.choices([*string.punctuation, " "], k=6)) for _ in range(60)]
    runner = runner_for(program, names)
    try:
        cases = runner.cases()
        assert [case.name for case in cases] == [f"s/{name}" for name in names]
        for line, case in enumerate(cases):
            benchmark = runner._benchmark(runner._way(case))
            benchmark.run(benchmark.command(ONE_CALL))
            assert benchmark.result().counters == {"line": line}, case.name
    finally:
        runner.close()


def test_a_gate_has_several_short_processes_where_a_stored_value_has_one(program):
    runner = runner_for(program, ["BM_a"])
    (case,) = runner.cases()
    runner.prepare(case, TIME)
    assert runner.turns_for(TIME) == 1 and runner.observed.can_share
    runner.is_compared = True
    assert runner.turns_for(TIME) > 1 and 1 <= len(runner.sample(case, TIME)) <= 3
    runner.close()


def test_the_list_is_asked_for_as_text_whatever_format_the_arguments_name(program, tmp_path):
    """The script stands in for a version after 1.9.5, where the last format given counts."""
    newer = tmp_path / "newer"
    newer.write_text(
        '#!/bin/sh\nfor one; do case "$one" in --benchmark_format=*) last=$one;; esac; done\n'
        'case "$last: $*" in --benchmark_format=json:*list_tests*) echo "{}"; exit;; esac\n'
        f'exec {program} "$@"\n'
    )
    newer.chmod(0o755)
    runner = runner_for(f"{newer} --benchmark_format=json", ["BM_a"])
    assert [case.name for case in runner.cases()] == ["s/BM_a"]
    runner.close()


def test_namesakes_are_kept_apart_and_waiting_is_not_missed(program, repo):
    project = repo({"benchfleet.toml": SUITE.format(program), "cases": "0 twin\n0 twin\n"})
    project.write({"cases": "0 twin\n10000 twin\n"})
    rows = project.gate("--threshold", "300%", "--budget", "2m", status=1)
    assert rows["s/twin (1 of 2)"]["verdict"] != "regressed" == rows["s/twin (2 of 2)"]["verdict"]
    assert "of its real time" in rows["s/twin (2 of 2)"]["reason"]
    (row,) = project.json("run", "--time-limit=0", "s/twin (2 of 2)")
    assert "UseRealTime" in row["reason"] and row["counters"] == {"line": 1}
    assert row["rates"]["bytes/s"] == pytest.approx(100 / row["value"], rel=0.5)
