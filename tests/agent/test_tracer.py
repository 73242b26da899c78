"""Programs under the tracer see fewer CPU features, and nothing else that differs."""

import signal
import subprocess

import psutil
import pytest

from benchfleet.agent.targets import cpu_features
from benchfleet.agent.targets.at_level import tracer
from benchfleet.kernels.vector.target import level_name
from support import needs
from support.commands import wait_until

PROGRAM = r"""
#define _GNU_SOURCE
#include <cpuid.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static sigjmp_buf back;
static void jump_back(int number) { siglongjmp(back, 1); }
static void *say_avx2(void *unused) {
    unsigned a, b, c, d;
    __asm__ volatile("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(7), "c"(0));
    printf("%s ", b & bit_AVX2 ? "avx2" : "none");
    return 0;
}
static void say_signal(void) {
    sigset_t blocked;
    struct sigaction action;
    sigprocmask(SIG_BLOCK, 0, &blocked);
    sigaction(SIGSEGV, 0, &action);
    void *handler = action.sa_handler;
    printf("%s,%s ", sigismember(&blocked, SIGSEGV) ? "blocked" : "open",
           handler == SIG_DFL ? "default" : handler == SIG_IGN ? "ignored"
           : handler == jump_back ? "ours" : "other");
}
static void mask(int how) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGSEGV);
    sigprocmask(how, &only, 0);
}
static void say_cores(void) {
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) if (CPU_ISSET(cpu, &allowed)) {
        unsigned a, b, c, d;
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        sched_setaffinity(0, sizeof one, &one);
        __asm__ volatile("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(1));
        printf("%u ", b >> 24);
    }
}

int main(int count, char **words) {
    setbuf(stdout, 0);
    for (char **word = words + 1; *word; word++) {
        pthread_t thread;
#define ON(name) if (!strcmp(*word, name))
        ON("cpuid") say_avx2(0);
        ON("cores") say_cores();
        ON("builtin") printf("%s ", __builtin_cpu_supports("avx2") ? "avx2" : "none");
        ON("thread") { pthread_create(&thread, 0, say_avx2, 0); pthread_join(thread, 0); }
        ON("fork") if (fork()) { wait(0); return 0; }
        ON("exec") { *word = words[0]; execv(words[0], word); }
        ON("block") mask(SIG_BLOCK);
        ON("unblock") mask(SIG_UNBLOCK);
        ON("handle") signal(SIGSEGV, jump_back);
        ON("ignore") signal(SIGSEGV, SIG_IGN);
        ON("default") signal(SIGSEGV, SIG_DFL);
        ON("show") say_signal();
        ON("crash") { if (!sigsetjmp(back, 1)) *(volatile int *)0 = 1; printf("caught "); }
        ON("raise") raise(SIGSEGV);
        ON("stop") raise(SIGSTOP);
        ON("fail") return 7;
    }
}
"""


@pytest.fixture(scope="module", params=[[], ["-static"]], ids=["dynamic", "static"])
def program(request, tmp_path_factory):
    needs.cpuid_faults()
    path = tmp_path_factory.mktemp("traced") / "program"
    command = ["cc", "-xc", "-", "-pthread", *request.param, "-o", path]
    subprocess.run(command, input=PROGRAM, text=True, check=True)
    return str(path)


def at_sse(*command):
    hidden = cpu_features.hidden_at("x86_64", "sse4.2")
    return [*tracer({"masks": cpu_features.masks("x86_64", hidden)}), *command]


def outcome(command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return done.returncode, done.stdout


def test_threads_children_and_new_programs_all_lack_the_feature(program):
    steps = ["builtin", "cpuid", "thread", "fork", "cpuid", "exec", "builtin", "thread"]
    assert outcome([program, *steps]) == (0, "avx2 " * 6)
    assert outcome(at_sse("sh", "-c", '"$@"', "sh", program, *steps)) == (0, "none " * 6)


@pytest.mark.parametrize(
    "steps",
    [
        "show cpuid show",
        "block cpuid show unblock cpuid show",
        "handle cpuid show crash block cpuid show unblock crash",
        "handle block thread show unblock crash",
        "handle fork block cpuid show unblock crash",
        "handle default block cpuid show",
        "block exec show",
        "ignore cpuid show raise exec show",
        "cpuid crash",
        "handle default crash",
        "raise",
        "handle block crash",
        "fail",
        "cores",
    ],
)
def test_all_else_is_as_without_the_tracer(program, steps):
    status, printed = outcome([program, *steps.split()])
    assert outcome(at_sse(program, *steps.split())) == (status, printed.replace("avx2", "none"))


def test_a_stopped_program_stays_stopped_until_it_is_continued(program):
    with subprocess.Popen(at_sse(program, "cpuid", "stop", "cpuid"), stdout=subprocess.PIPE) as run:
        assert run.stdout.read(5) == b"none "
        (traced,) = psutil.Process(run.pid).children()
        with pytest.raises(subprocess.TimeoutExpired):
            run.wait(0.2)
        wait_until(lambda: traced.status() == psutil.STATUS_TRACING_STOP)
        traced.send_signal(signal.SIGCONT)
        assert (run.stdout.read(), run.wait()) == (b"none ", 0)


@pytest.mark.parametrize(
    ("arch", "level", "hidden", "kept"),
    [
        ("x86_64", "avx512", "amx_tile", "avx512f avx512_vnni"),
        ("x86_64", "avx2", "avx512f avx512_vnni amx_int8 avx10", "avx2 avx_vnni vaes bmi2"),
        ("x86_64", "avx2-novnni", "avx_vnni avx_vnni_int8", "avx2 fma"),
        ("x86_64", "sse4.2", "avx avx2 fma bmi2 avx512f avx_vnni", "sse4_2 aes popcnt sha"),
        ("aarch64", "neon-i8mm", "sve sve2 sme id_registers", "i8mm bf16 dotprod"),
        ("aarch64", "neon-dot", "sve i8mm bf16", "dotprod fp16"),
        ("aarch64", "neon", "sve i8mm dotprod fp16", "neon aes sha2"),
    ],
)
def test_a_level_hides_what_is_above_it(arch, level, hidden, kept):
    found = cpu_features.hidden_at(arch, level)
    assert set(hidden.split()) <= found and set(kept.split()) <= cpu_features.known(arch) - found


def test_a_level_has_one_spelling():
    assert level_name(" AVX512-novnni-nobf16-novnni") == "avx512-nobf16-novnni"
    with pytest.raises(ValueError, match='neon cannot drop "vnni"'):
        level_name("neon-novnni")
