"""Go and criterion programs that stay, and time their benchmarks on request."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from benchfleet.agent.engine.messages import CaseRequest
from benchfleet.agent.suites import criterion_copy
from benchfleet.agent.suites.go_set_up import TimedSetUp, without_set_up
from benchfleet.agent.suites.served_pace import Run, run_for
from support import needs
from support.rounds import Rounds


def made_up(call, *, set_up=0.0, untimed=0.0, delays=()):
    """A timer of a benchmark that takes these seconds. Its first runs meet the delays."""
    delays = list(delays)

    def timer(calls):
        seconds = set_up + calls * call + (delays.pop(0) if delays else 0)
        timer.spent += (wall := seconds + calls * untimed)
        return Run(calls, seconds, wall, seconds / calls)

    timer.spent = 0
    return timer


def test_a_disturbed_run_does_not_set_the_pace():
    assert 2000 <= run_for(0.002, made_up(1e-6, delays=[0, 0.01])).calls <= 2500


def test_a_slow_call_is_made_once():
    run_for(0.002, timer := made_up(5))
    assert timer.spent == 5


def test_work_outside_the_timer_limits_a_run():
    run_for(0.002, timer := made_up(1e-8, untimed=0.001))
    assert timer.spent < 0.5


def test_calls_that_take_no_time_are_not_multiplied_for_ever():
    assert run_for(0.002, made_up(0)).calls == 10**9


@pytest.mark.parametrize(
    ("timed", "cpu", "waited", "left"),
    [
        (10, 4, 6, 4),  # Another program had the CPU.
        (10, 4, 0, 10),  # It slept.
        (10, 10, 6, 10),  # Its own threads had the CPU.
        (3, 4, 6, 3),  # The timer may have been stopped meanwhile.
        (50, 4, 6, 50),  # Its time is not the clock's.
    ],
)
def test_only_time_that_others_surely_took_is_left_out(timed, cpu, waited, left):
    assert Run(2, timed, 10, timed / 2, cpu, waited).without_waiting().call_seconds == left / 2


@pytest.mark.parametrize(
    ("benchmark", "seconds"),
    [({"set_up": 0.003}, 0.2), ({}, 0), ({"delays": [0.01]}, 0)],
)
def test_only_a_timed_set_up_lengthens_the_runs(tmp_path, benchmark, seconds):
    tree = type("Tree", (), {"lasting": tmp_path})
    TimedSetUp(tree, ".", "BenchmarkA").look_for(made_up(0.001, **benchmark))
    assert TimedSetUp(tree, ".", "BenchmarkA").run_seconds == seconds


def test_a_timed_set_up_is_subtracted():
    timer = made_up(0.001, set_up=0.004)
    assert without_set_up(timer(20), timer) == pytest.approx(0.001)


def config(kind, log):
    suite = f'name = "s"\nkind = "{kind}"\nenv = {{ LOG = "{log}" }}'
    return f'project = "demo"\n[[suite]]\n{suite}\n'


def timings(rounds, *names, compared=True):
    sides = (tuple(side[f"s/{name}"] for side in rounds.cases) for name in names)
    return rounds.measure(*(CaseRequest(cases, compared=compared) for cases in sides))


def can_share(rounds, name):
    (timing,) = timings(rounds, name)
    assert not timing.failure, timing.failure
    return all(side.can_share for side in timing.replicates[0])


def logged(log, action):
    """The words that both sides log meanwhile, as folders: to write would keep the sides apart."""
    shutil.rmtree(log, ignore_errors=True)
    action()
    return sorted(folder.stem for folder in log.iterdir())


GO = """package demo

import ("net"; "os"; "os/exec"; "testing"; "time")

var sink int

func log(word string) {
	os.Mkdir(os.Getenv("LOG"), 0o700)
	os.MkdirTemp(os.Getenv("LOG"), word + ".")
}

func TestMain(m *testing.M) {
	log("start")
	code := m.Run()
	log("end")
	os.Exit(code)
}

func spin(b *testing.B) { for i := 0; i < b.N; i++ { sink += i } }

func BenchmarkPanics(b *testing.B) { panic("out of cheese") }

func BenchmarkPlain(b *testing.B) { spin(b) }

func BenchmarkParts(b *testing.B) {
	log("parts")
	b.Run("a", spin)
	b.Run("b", spin)
}

func BenchmarkChecked(b *testing.B) {
	most := 0
	b.Run("a", func(b *testing.B) { most = b.N; spin(b) })
	b.Run("b", func(b *testing.B) {})
	if most > 1 { b.Fatal("wrong sum") }
}

func BenchmarkFailsLater(b *testing.B) { if b.N > 1 { b.Fatal("too many") } }

func BenchmarkFewCalls(b *testing.B) {
	if b.N > 20 { panic("out of input") }
	time.Sleep(time.Duration(b.N) * time.Millisecond)
}

func BenchmarkParallel(b *testing.B) { b.RunParallel(func(pb *testing.PB) { for pb.Next() {} }) }

func BenchmarkListens(b *testing.B) {
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	defer listener.Close()
	b.Run("a", spin)
}

func BenchmarkSpawns(b *testing.B) { for i := 0; i < b.N; i++ { exec.Command("true").Run() } }
"""
MODULE = "module example.invalid/demo\n\ngo 1.19\n"


@pytest.mark.full
def test_go(repo, tmp_path, home):
    needs.program("go", "golang-go")
    log = tmp_path / "log"
    rounds = Rounds(repo({"benchfleet.toml": config("go", log), "go.mod": MODULE, "a_test.go": GO}))
    assert "out of cheese" in rounds.cases[1]["s/BenchmarkPanics"].output
    names = ("BenchmarkPlain", "BenchmarkParts/b", "BenchmarkParts/a")
    assert logged(log, lambda: timings(rounds, *names)) == sorted(["start", "parts", "end"] * 2)
    assert logged(log, lambda: timings(rounds, *names, compared=False)).count("end") == 6
    names = ("BenchmarkChecked/a", "BenchmarkFailsLater", "BenchmarkPlain")
    checked, later, plain = (timing.failure for timing in timings(rounds, *names))
    assert "wrong sum" in checked.reason and "too many" in later.reason and not plain
    assert not timings(rounds, "BenchmarkFewCalls")[0].failure
    assert can_share(rounds, "BenchmarkPlain")
    program = max(home.glob("cache/builds/*/tree/*/go-*/*.test"), key=os.path.getmtime)
    symbols = subprocess.run(["go", "tool", "nm", program], capture_output=True, text=True).stdout
    addresses = re.findall(r"(\w+) T example.invalid/demo", symbols)
    assert addresses and all(int(address, 16) % 64 == 0 for address in addresses)
    for name in ("BenchmarkParallel", "BenchmarkListens/a", "BenchmarkSpawns"):
        assert not can_share(rounds, name), name


CONTESTED = """package demo

import ("fmt"; "net"; "os"; "testing")

const side = "base"

func parts(b *testing.B, call func(*testing.B)) { b.Run("a", call); b.Run("b", call) }

func BenchmarkPort(b *testing.B) {
	listener, err := net.Listen("tcp", "127.0.0.1:PORT")
	if err != nil { b.Fatal(err) }
	defer listener.Close()
	parts(b, func(b *testing.B) { for i := 0; i < b.N; i++ { fmt.Sprint(i) } })
}

func BenchmarkFile(b *testing.B) {
	file, _ := os.Create(os.Getenv("LOG"))
	defer file.Close()
	file.WriteString(side)
	parts(b, func(b *testing.B) {
		for i := 0; i < b.N; i++ {
			if text, _ := os.ReadFile(file.Name()); string(text) != side { b.Fatal("overwritten") }
		}
	})
}
"""
CONTESTED_FROM_THE_START = """package early

import ("os"; "testing")

const side = "base"

func TestMain(m *testing.M) {
	os.WriteFile(os.Getenv("LOG"), []byte(side), 0o600)
	m.Run()
}

func BenchmarkEarly(b *testing.B) {
	for i := 0; i < b.N; i++ {
		if text, _ := os.ReadFile(os.Getenv("LOG")); string(text) != side { b.Fatal("overwritten") }
	}
}
"""


@pytest.mark.full
def test_go_sides_that_take_the_same_port_or_file_run_one_after_the_other(repo, tmp_path):
    needs.program("go", "golang-go")
    with socket.create_server(("127.0.0.1", 0)) as free:
        source = CONTESTED.replace("PORT", str(free.getsockname()[1]))
    files = {"benchfleet.toml": config("go", tmp_path / "data"), "go.mod": MODULE}
    project = repo({**files, "a_test.go": source, "early/a_test.go": CONTESTED_FROM_THE_START})
    for file in ("a_test.go", "early/a_test.go"):
        project.edit(file, '"base"', '"head"')
    names = [f"Benchmark{name}/{part}" for name in ("Port", "File") for part in "ab"]
    found = timings(Rounds(project), *names, "BenchmarkEarly")
    assert [(timing.failure, len(timing.replicates)) for timing in found] == [(None, 1)] * 5


LOOP = """package demo

import ("testing"; "time")

func BenchmarkLoop(b *testing.B) {
	time.Sleep(5 * time.Millisecond)
	for b.Loop() { _ = time.Now() }
}
"""


@pytest.mark.full
def test_the_set_up_before_b_loop_is_not_timed(repo, tmp_path):
    needs.program("go", "golang-go")
    version = subprocess.run(["go", "version"], capture_output=True, text=True).stdout
    if int(re.search(r"go1\.(\d+)", version)[1]) < 24:
        pytest.skip("b.Loop came with Go 1.24")
    files = {"benchfleet.toml": config("go", tmp_path), "go.mod": MODULE, "a_test.go": LOOP}
    assert max(Rounds(repo(files)).pairs("time", "s/BenchmarkLoop")[0]) < 1e-4


DEBIAN_CRATES = Path("/usr/share/cargo/registry")
RUST = {
    ".cargo/config.toml": '[source.crates-io]\nreplace-with = "debian"\n'
    f'[source.debian]\ndirectory = "{DEBIAN_CRATES}"\n',
    "Cargo.toml": '[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n'
    '[dev-dependencies]\ncriterion = "*"\n[[bench]]\nname = "speed"\nharness = false\n',
    "src/lib.rs": "",
    "benches/speed.rs": """use criterion::*;
use std::{env, fs, process, thread};
fn spin(n: u64) { for i in 0..n { black_box(i); } }
fn all(c: &mut Criterion) {
    fs::create_dir_all(format!("{}/start.{}", env::var("LOG").unwrap(), process::id())).unwrap();
    let mut group = c.benchmark_group("g");
    group.throughput(Throughput::Elements(100));
    group.bench_function("a", |b| b.iter(|| spin(100)));
    group.bench_function("b", |b| b.iter(|| spin(100)));
    group.bench_function("threads", |b| b.iter(|| thread::spawn(|| spin(1 << 22)).join()));
    group.bench_function("panics", |b| b.iter(|| assert!(black_box(false), "out of cheese")));
}
criterion_group!(benches, all);
criterion_main!(benches);
""",
}


@pytest.mark.full
def test_criterion(repo, tmp_path, monkeypatch):
    needs.program("cargo", "cargo")
    if not list(DEBIAN_CRATES.glob("criterion-0*")):
        needs.lacking("criterion (apt install librust-criterion-dev)")
    log = tmp_path / "log"
    rounds = Rounds(repo({"benchfleet.toml": config("criterion", log), **RUST}))
    assert len(logged(log, lambda: timings(rounds, "g/a", "g/b"))) == 2
    assert len(logged(log, lambda: timings(rounds, "g/a", "g/b", compared=False))) == 4
    panics, after = timings(rounds, "g/panics", "g/a")
    assert "out of cheese" in panics.failure.output
    assert after.replicates[0][0].work == {"elements/s": 100}
    assert can_share(rounds, "g/a") and not can_share(rounds, "g/threads")
    monkeypatch.setattr(criterion_copy, "SERVES", "as if the copy had not built")
    ((base, _),) = timings(rounds, "g/a")[0].replicates
    assert len(base.readings[0].samples) == 10 and not base.can_share
