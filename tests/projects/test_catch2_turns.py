"""Catch2 programs in a gate, where they get benchfleet's clock and take turns."""

from pathlib import Path

import pytest

from benchfleet.agent.engine.messages import CaseRequest
from support import needs
from support.rounds import Rounds

pytestmark = pytest.mark.full

CONFIG = """project = "demo"
build = '''
for file in *.cc; do ccache g++ $CXXFLAGS -DCATCH_CONFIG_ENABLE_BENCHMARKING -c $file; done
g++ *.o $LDFLAGS -o usual
g++ *.o $LDFLAGS -static-libstdc++ -o static
'''
[[suite]]
name = "s"
kind = "catch2"
command = "usual"
[[suite]]
name = "static"
kind = "catch2"
command = "static"
"""
SOURCE = """#include <catch2/catch.hpp>
#include <sys/file.h>
#include <unistd.h>
int spin(int turns) { volatile int sum = 0; while (turns--) sum = sum + 1; return sum; }
TEST_CASE("plain") {
  BENCHMARK("clock") { return std::chrono::steady_clock::now(); };
  BENCHMARK("grows") { return spin(100 * 1); };
  SECTION("part") { BENCHMARK("same > \\"all\\"") { return spin(100); }; }
}
TEST_CASE("locks") {
  int file = open("LOCK", O_RDWR | O_CREAT, 0600);
  REQUIRE(flock(file, LOCK_EX | LOCK_NB) == 0);
  BENCHMARK("held") { return usleep(2000); };
  close(file);
}
TEST_CASE("counts") {
  int samples = 0;
  BENCHMARK_ADVANCED("samples")(Catch::Benchmark::Chronometer meter) {
    samples++;
    meter.measure([] { return spin(100); });
  };
  REQUIRE(samples < 100000);
}
"""


def test_the_sides_take_turns_where_they_can_and_each_case_keeps_its_own_time(repo, tmp_path):
    if not Path("/usr/include/catch2/catch.hpp").exists():
        needs.lacking("Catch2 (apt install catch2)")
    main = "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n"
    source = SOURCE.replace('"LOCK"', f'"{tmp_path}/lock"')
    project = repo({"benchfleet.toml": CONFIG, "main.cc": main, "b.cc": source})
    project.edit("b.cc", "100 * 1", "100 * 100")
    project.edit("b.cc", "samples < 100000", "samples < 100")
    rounds = Rounds(project)

    def measured(*names, compared=True):
        sides = (tuple(side[name] for side in rounds.cases) for name in names)
        return rounds.measure(*(CaseRequest(cases, compared=compared) for cases in sides))

    names = 's/plain/part/same > "all"', "s/plain/grows", "s/plain/clock", "s/locks/held"
    same, grows, clock, locks = (timing.replicates[0] for timing in measured(*names))
    for side in (*same, *grows):
        assert side.can_share and len(side.readings[0].turns) == 8 and side.first_call
    assert grows[1].readings[0].value > 10 * max(
        side.readings[0].value for side in (*same, grows[0])
    )
    assert all(side.readings[0].value > 0 for side in clock)
    assert all(not side.can_share and side.readings[0].value > 0.001 for side in locks)

    (counts,) = measured("s/counts/samples")
    assert counts.failure.side == 1 and "samples < 100" in counts.failure.reason
    for timing in (*measured("static/plain/grows"), *measured("s/plain/grows", compared=False)):
        assert [len(side.readings[0].samples) for side in timing.replicates[0]] == [1, 1]
