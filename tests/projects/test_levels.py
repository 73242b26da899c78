"""A project's lower instruction-set levels. Most values are printed, so no verdict needs luck."""

import subprocess
import sys

import pytest

from support import commands, needs

DISPATCH = r"""
#include <immintrin.h>
#include <stdio.h>

static volatile int sink;
__attribute__((target("avx2"), noinline)) int sum_avx2(void) {
    __m256i total = _mm256_set1_epi32(sink);
    for (int i = 0; i < 3000000; i++) total = _mm256_mullo_epi32(total, total);
    sink = _mm256_extract_epi32(total, 0);
    return 100;
}
__attribute__((noinline)) int sum_plain(void) {
    for (int i = 0; i < 3000000; i++) sink += i;
    return 200;
}
int unused(void) { return sink + 300; }

int main(void) {
    int cost = __builtin_cpu_supports("avx2") ? sum_avx2() : sum_plain();
    printf("case,value,unit\nsum,%d,s\n", cost);
}
"""
CONFIG = """project = "demo"
build = "cc -O2 sum.c -o sum"
[[suite]]
name = "native"
kind = "report"
command = "./sum"
"""
WITHOUT_PTRACE = r"""
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char **words) {
    struct sock_filter lines[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ptrace, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, lines});
    return execv(words[1], words + 1);
}
"""
LOW = "native/sum/isa=sse4.2"


@pytest.fixture
def project(repo):
    needs.cpuid_faults()
    return repo({"benchfleet.toml": CONFIG, "sum.c": DISPATCH})


def test_each_level_has_its_own_result_which_says_how_it_was_set(project):
    rows = {row["case"]: row for row in project.json("run", "--isa", "all")}
    assert (rows["native/sum"]["value"], rows["native/sum"]["isa"]) == (100, None)
    assert (rows[LOW]["value"], rows[LOW]["params"]) == (200, {"isa": "sse4.2"})
    level = rows[LOW]["isa"]
    assert level["set_by"] == "cpuid" and "sse4_2" in level["features"]
    assert "avx2" not in level["features"]
    assert "Level sse4.2, set by answering cpuid" in project.run("results").stdout


def test_a_slower_path_is_found_at_its_level_and_otherwise_named(project):
    project.edit("sum.c", "return 200", "return 220")
    passed = project.json("gate", "--base", "main")
    assert passed["not_run"] == [{"function": "sum_plain", "level": "sse4.2"}]
    shown = project.run("gate", "--run", passed["run"]).stdout
    assert "no case ran it: sum_plain. A case would at sse4.2" in " ".join(shown.split())
    found = project.json("gate", "--base", "main", "--isa", "all", status=1)
    assert [row["case"] for row in found["cases"] if row["verdict"] != "unchanged"] == [LOW]
    assert found["reproduce"].endswith(LOW)
    assert project.verdicts(LOW, status=1) == {LOW: "regressed"}


def test_only_functions_that_did_not_run_are_named(project):
    project.edit("sum.c", "sink + 300", "sink + 301")
    project.edit("sum.c", "return 100", "return 101")
    assert project.json("gate", "--base", "main")["not_run"] == [
        {"function": "unused", "level": None}
    ]


def test_a_python_function_that_no_case_ran_is_named(repo):
    library = (
        "def used():\n    return 1\n\n\ndef unused():\n    return 1\n\n\ndef same():\n    pass\n"
    )
    project = repo(
        {
            "benchfleet.toml": 'project = "p"\n[[suite]]\nname = "s"\nkind = "python"\n',
            "benchmarks/bench_it.py": "import lib\n\n\ndef bench_it():\n    return lib.used\n",
            "lib/__init__.py": library,
        }
    )
    project.write({"lib/__init__.py": library.replace("1", "2").replace("pass", "pass  # So.")})
    found = project.json("gate", "--base", "main", "--threshold", "300%")
    assert found["not_run"] == [{"function": "unused (lib/__init__.py)", "level": None}]


def test_base_chooses_the_levels_and_bisect_follows_the_one_that_changed(project):
    good = project.commit({"benchfleet.toml": CONFIG + '[gate]\nisa = "best,sse4.2"\n'})
    project.git("switch", "--create", "slow")
    culprit = project.commit({"sum.c": DISPATCH.replace("200", "260"), "benchfleet.toml": CONFIG})
    project.commit({"note": "Nothing."})
    assert project.verdicts("--allow", "*m") == {LOW: "regressed", "native/sum": "unchanged"}
    ends = "--good", good, "--bad", "HEAD"
    found = project.json("bisect", "native/sum", "--isa", "best,sse4.2", *ends)
    assert (found["revision"], found["case"]) == (culprit, LOW)


def test_a_program_built_for_more_is_skipped_and_a_change_to_that_does_not_pass(project):
    project.edit("sum.c", '__builtin_cpu_supports("avx2")', "1")
    (row,) = project.gate("--isa", "sse4.2", status=4).values()
    assert row["verdict"] == "unmeasured" and "on head, it is built for more" in row["reason"]
    (row,) = project.json("run", "--isa", "sse4.2")
    assert row["status"] == "skipped" and "more than sse4.2: it ran avx" in row["reason"]


def test_a_case_that_the_tracer_would_slow_down_is_unmeasured(project):
    asking = '{ __asm__ volatile("xor %%eax, %%eax; cpuid" ::: "eax", "ebx", "ecx", "edx"); }'
    project.edit("sum.c", "3000000; i++) sink += i;", f"300; i++) {asking}")
    (row,) = project.json("run", "--isa", "sse4.2", status=4)
    assert row["value"] is None and "it keeps running cpuid" in row["reason"]


def test_a_level_that_the_cpu_lacks_is_unmeasured(project):
    found = project.gate("native/sum", "--isa", "best,neon", status=4)
    assert found["native/sum"]["verdict"] == "unchanged"
    assert found["native/isa=neon"]["reason"].endswith("cannot be set: x86_64 has no level neon")
    (row,) = project.json("run", "--isa", "neon", status=4)
    assert (row["case"], row["value"]) == ("native/isa=neon", None)


def test_without_ptrace_only_what_the_variables_steer_is_measured(project, tmp_path):
    subprocess.run(
        ["cc", "-xc", "-", "-o", tmp_path / "deny"], input=WITHOUT_PTRACE, text=True, check=True
    )
    benchmark = "import numpy as n\nx = n.ones(9999, 'f')\ndef bench_exp(): return lambda: n.exp(x)"
    suite = f'[[suite]]\nname = "numpy"\nkind = "python"\npython = "{sys.executable}"\n'
    project.commit({"benchfleet.toml": CONFIG + suite, "benchmarks/bench_it.py": benchmark})
    how = {"prefix": [tmp_path / "deny"], "cwd": project.folder, "status": 4}
    own, numpy = commands.as_json("run", "--isa", "sse4.2", "--time-limit", "0s", **how)
    assert own["value"] is None and "instructions despite" in own["reason"]
    assert numpy["value"] and numpy["isa"]["set_by"] == "variables"


def test_a_command_states_the_cost_at_start_up(project):
    project.edit("benchfleet.toml", '"report"', '"command"')
    (row,) = project.json("run", "--isa", "sse4.2", "--time-limit", "0s")
    assert "hiding CPU features adds about" in row["reason"]


def test_valgrind_counts_the_path_of_the_level(project):
    needs.program("valgrind", "valgrind")
    project.edit("benchfleet.toml", '"report"', '"command"')
    project.edit("sum.c", "3000000; i++) total", "3000; i++) total")
    best, low = project.json("run", "--isa", "best,sse4.2", "--metric", "instructions")
    assert low["value"] > 10 * best["value"]


ASV = """from numpy._core._multiarray_umath import __cpu_features__

import helper


class Plan:
    def setup_cache(self):
        return helper.wide() if __cpu_features__["AVX2"] else helper.narrow()

    def track_cost(self, cost):
        return cost

    track_cost.unit = "seconds"
"""


def test_what_asv_caches_is_made_at_each_level_and_counts_as_run(repo):
    needs.cpuid_faults()
    helper = "def wide():\n    return 100\n\n\ndef narrow():\n    return 200\n"
    config = 'project = "p"\n[[suite]]\nname = "s"\nkind = "asv"\n'
    files = {"benchmarks/__init__.py": "", "benchmarks/plans.py": ASV, "helper.py": helper}
    project = repo({"benchfleet.toml": config, **files})
    project.write({"helper.py": helper.replace("00", "01")})
    found = project.json("gate", "--base", "main", "--isa", "sse4.2")
    assert found["cases"][0]["base"] == 200
    assert found["not_run"] == [{"function": "wide (helper.py)", "level": "best"}]


GO = """package demo

import (
    "testing"
    "time"
)

func BenchmarkRecovers(b *testing.B) {
    for i := 0; i < b.N; i++ {
        func() {
            defer func() { recover() }()
            var nothing *time.Time
            _ = *nothing
        }()
    }
}
"""


def test_go_keeps_its_signals_and_a_higher_baseline_is_skipped(repo):
    needs.cpuid_faults()
    needs.program("go", "golang-go")
    suite = '[[suite]]\nname = "{0}"\nkind = "go"\nenv = {{ GOAMD64 = "{0}" }}\n'
    config = 'project = "demo"\n' + suite.format("v1") + suite.format("v3")
    project = repo({"benchfleet.toml": config, "go.mod": "module demo\n", "demo_test.go": GO})
    runs, skipped = project.json("run", "--isa", "sse4.2", "--time-limit", "0s")
    assert runs["value"] and runs["case"].startswith("v1/")
    assert skipped["reason"] == "it is built for more than sse4.2: for x86-64-v3"


def test_init_turns_levels_on_where_it_sees_dispatch(repo):
    for name, source, levels in (("a", DISPATCH, True), ("b", "int main() {}", False)):
        (project := repo({"sum.c": source}, name)).run("init")
        assert ('isa = "all"' in (project.folder / "benchfleet.toml").read_text()) == levels


@pytest.mark.parametrize(
    ("level", "message"),
    [("scalar", "build a [[variant]]"), ("avx3", "unknown isa"), ("avx2-nox", 'cannot drop "x"')],
)
def test_a_level_that_no_project_can_have_is_refused(repo, level, message):
    project = repo({"benchfleet.toml": CONFIG})
    assert message in project.run("run", "--isa", level, status=2).stderr
