"""`--target`: over a real ssh connection, under qemu, and on an emulated board with BusyBox."""

import threading
import time

import psutil
import pytest

from benchfleet.agent.boards import addresses, board
from benchfleet.agent.errors import BadInput
from benchfleet.agent.machine.description import parse_description
from support import commands, needs, sshd
from support.boards import BUILT, Armv7Board, LoopbackHost
from support.commands import command_line, wait_until
from support.in_process import as_json, benchfleet
from support.projects import Repo, fixed

IN_C = {
    "benchfleet.toml": """project = "demo"
build = "${CC:-cc} -O1 -shared -fPIC work.c -o libwork.so && ${CC:-cc} main.c -L. -lwork -Wl,-rpath,$PWD -o main"
[[suite]]
name = "tool"
kind = "command"
command = "./main data/count"
""",  # noqa: E501
    "main.c": """#include <stdio.h>
#include <unistd.h>
void work(int);
int main(int argc, char **argv) {
  int count;
  if (fscanf(fopen(argv[1], "r"), "%d", &count) != 1) return 1;
  work(count);
}
""",
    "work.c": "void work(int count) { for (volatile int at = 0; at < count * 1; at++) {} }",
    "data/count": "20000",
}
IN_GO = {
    "go.mod": "module demo\ngo 1.19\n",
    "demo_test.go": """package demo
import "testing"
var sink int
func BenchmarkSum(b *testing.B) { for i := 0; i < b.N; i++ { for j := 0; j < 1000; j++ { sink += j } } }
""",  # noqa: E501
    "benchfleet.toml": 'project = "demo"\n[[suite]]\nname = "go"\nkind = "go"\n',
}
IN_GOOGLE_BENCHMARK = {
    "bench.cc": """#include <benchmark/benchmark.h>
void sum(benchmark::State& state) { for (auto _ : state) for (volatile int j = 0; j < 1000; j++) {} }
BENCHMARK(sum);
BENCHMARK_MAIN();
""",  # noqa: E501
    "benchfleet.toml": """project = "demo"
build = "${CXX:-c++} -O1 bench.cc $FLAGS -lbenchmark -o bench"
[[suite]]
name = "native"
kind = "google-benchmark"
command = "bench"
""",
}
IN_PYTHON = {
    "benchmarks/bench_it.py": "def bench_sum():\n    return lambda: sum(range(1000))\n",
    "benchfleet.toml": 'project = "demo"\n[[suite]]\nname = "python"\nkind = "python"\n',
}
KERNELS = ("bandwidth/read/16KiB", "bandwidth/triad/1MiB/threads=2", "bandwidth/latency/16KiB")
FURTHER_KERNELS = ("unary/sigmoid/f32/3840", "matmul/gemm/f32/64x64x64", "matmul/decode/q4/64x1x64")


@pytest.fixture(autouse=True)
def own_lab(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHFLEET_DB", f"sqlite:///{tmp_path}/lab.db")
    monkeypatch.setenv("PATH", sshd.client(tmp_path))
    yield
    while board._connected:
        board._connected.popitem()[1].link.close()


@pytest.fixture
def host(tmp_path):
    with LoopbackHost(tmp_path) as started:
        yield started


def cross_tools():
    needs.program("qemu-arm-static", "qemu-user-static")
    needs.program("arm-linux-gnueabihf-gcc", "gcc-arm-linux-gnueabihf")


def made_slower(project, file, old="1000"):
    project.git("checkout", "-b", "slower")
    project.edit(file, old, f"3 * {old}")
    project.commit({})


@pytest.mark.parametrize(
    "text",
    ["", "board", "ssh://", "ssh://-oProxyCommand=x", "ssh://a:0", "ssh://a/$x", "qemu:mips"],
)
def test_a_target_that_is_not_one_is_refused(text):
    with pytest.raises(BadInput):
        addresses.parse(text)


def test_a_password_in_an_address_is_not_repeated():
    assert "secret" not in benchfleet("probe", "--target", "ssh://me:secret@a", status=2).stderr


def test_a_risc_v_cpu_is_read():
    cpu = parse_description("processor : 0\nhart : 1\nisa : rv64imafdc_zba\nuarch : sifive,u74-mc")
    assert (cpu.arch, cpu.name, cpu.flags[-2:]) == ("riscv64", "sifive,u74-mc", ("c", "zba"))


@pytest.mark.parametrize(
    ("files", "source", "case"),
    [
        (IN_GOOGLE_BENCHMARK, "bench.cc", "native/sum"),
        (IN_PYTHON, "benchmarks/bench_it.py", "python/bench_sum"),
        pytest.param(IN_GO, "demo_test.go", "go/BenchmarkSum", marks=pytest.mark.full),
    ],
)
def test_a_gate_over_ssh_finds_a_slowdown(host, tmp_path, files, source, case):
    made_slower(project := Repo(tmp_path / "project", files), source)
    found = project.gate("--target", host.url, "--changed", "--threshold=30%", status=1)
    assert found[case]["verdict"] == "regressed" and found[case]["node"].startswith("127.0.0.1-")


def test_a_target_measures_what_the_host_would(host, tmp_path):
    """Head writes to a source, adds files named like objects, and slows the chosen library."""
    script = """cc -shared -fPIC -DSIZE=$1 size.c -o $2/libsize.so"""
    toml = """project = "demo"
build = "sh build.sh"
"""
    for name, command in (
        ("source", "sh edit.sh; cat size.py"),
        ("named", "cat parts/* | wc -c"),
        ("library", "./size"),
    ):
        report = f'printf "case,value,unit\\na,%s,s\\n" $({command}) > {{output}}'
        toml += f"[[suite]]\nname = '{name}'\nkind = 'report'\ncommand = '''{report}'''\n"
        toml += "env = { LD_LIBRARY_PATH = 'chosen' }\n"
    building = f"""library() {{ mkdir $2; {script}; }}
library 1 usual; library 1 chosen; mkdir parts; echo 1 > parts/one.a; echo 1 > parts/one.b
cc main.c -Lusual -lsize -Wl,-rpath,$PWD/usual -o size
"""
    files = {"benchfleet.toml": toml, "build.sh": building, "edit.sh": "", "size.py": "1"}
    files["size.c"] = "int size(void) { return SIZE; }"
    files["main.c"] = '#include <stdio.h>\nint size(void);\nint main() { printf("%d", size()); }'
    project = Repo(tmp_path / "project", files)
    project.write({"edit.sh": "printf 2 > size.py"})
    project.edit("build.sh", "1 chosen", "2 chosen")
    project.edit("build.sh", "echo 1 > parts/one.a", "echo 12345 > parts/one.a")
    found = project.gate("--target", host.url, status=1)
    assert [row["change"] for row in found.values()] == [pytest.approx(1)] * 3


def test_a_count_that_is_cut_short_is_no_result(tmp_path):
    cross_tools()
    project = Repo(tmp_path / "project", IN_C)
    project.edit(
        "main.c", "work(count);", "for (int at = 3; at < 64; at++) close(at); work(count);"
    )
    rows = project.json("run", "--target=qemu:armv7", "--metric=instructions")
    assert any("the count is not whole" in (row["reason"] or "") for row in rows)


def test_files_are_copied_once_and_nothing_else_stays(host, tmp_path, monkeypatch):
    monkeypatch.setenv("ONLY_THE_HOSTS", "1")
    files = fixed('env = { OURS = "yes" }', parse=2)
    check = 'test $OURS = yes -a -z \\"$ONLY_THE_HOSTS\\"; sleep 300 & cp'
    project = Repo(tmp_path / "project", files)
    project.edit("benchfleet.toml", '"cp', f'"{check}')
    for _ in range(2):
        assert [row["value"] for row in project.json("run", "--target", host.url)] == [2]
    first, second = (as_json("runs", "show", run)["jobs"][0]["log"] for run in (1, 2))
    assert "copied" in first and "copied" not in second
    (folder,) = host.files.iterdir()
    assert {path.name.partition("-")[0] for path in folder.iterdir()} == {
        "program",
        "store",
        "lock",
    }
    left = psutil.Process(host.process.pid).children(recursive=True)
    assert not [process for process in left if "sleep" in command_line(process)]


def test_a_cut_connection_loses_no_result_and_leaves_no_process(host, tmp_path):
    mark = tmp_path / "mark"
    project = Repo(tmp_path / "project", fixed(parse=2))
    project.edit("benchfleet.toml", '"cp', f'"test -e {mark} || {{ touch {mark}; sleep 300; }}; cp')
    running = []

    def cut():
        wait_until(mark.exists)
        running.extend(psutil.Process(host.process.pid).children(recursive=True))
        running[0].kill()  # sshd's process for the connection.

    threading.Thread(target=cut).start()
    rows = commands.as_json("run", "--target", host.url, cwd=project.folder)
    assert [row["value"] for row in rows] == [2]
    assert "round 1 was lost" in as_json("runs", "show", 1)["jobs"][0]["log"]
    wait_until(lambda: not commands.alive(running))


def test_a_hot_board_is_left_to_cool_and_its_temperature_is_kept(tmp_path):
    (zone := tmp_path / "sensors/thermal_zone0").mkdir(parents=True)
    for name, text in (
        ("temp", 71000),
        ("trip_point_0_temp", 80000),
        ("trip_point_0_type", "passive"),
    ):
        (zone / name).write_text(f"{text}\n")

    def cool():
        wait_until(lambda: getattr(board._connected.get(host.url), "cooled_seconds", 0))
        (zone / "temp").write_text("52500\n")

    with LoopbackHost(tmp_path, zone.parent) as host:
        threading.Thread(target=cool).start()
        (row,) = Repo(tmp_path / "project", fixed(parse=2)).json("run", "--target", host.url)
    assert row["counters"] == {"celsius": 52.5}
    assert "for the target to cool" in as_json("runs", "show", 1)["jobs"][0]["log"]


def test_a_target_that_does_not_answer_is_named_at_once():
    started = time.monotonic()
    failed = benchfleet("run", KERNELS[0], "--target", "ssh://127.0.0.1:1", status=3)
    assert (
        "Connection refused" in failed.stderr and time.monotonic() - started < board.REBOOT_SECONDS
    )


def test_an_emulator_counts_a_cross_built_program_with_its_own_library(tmp_path):
    cross_tools()
    made_slower(project := Repo(tmp_path / "project", IN_C), "work.c", "count * 1")
    (row,) = (
        row
        for row in project.json("run", "--target=qemu:armv7", "--metric=instructions")
        if row["metric_source"] == "qemu"
    )
    assert (row["arch"], row["cpu_name"]) == ("arm", "emulated arm")
    assert 60000 * 4 < row["value"] < 60000 * 12  # Its loop has from four to eleven.

    project.edit("benchfleet.toml", "${CC:-cc}", "cc")
    assert "main is built for x86_64" in project.run("run", "--target=qemu:arm", status=3).stderr
    project.edit("benchfleet.toml", "./main data/count", "cat data/count")
    assert "nothing was emulated" in project.run("run", "--target=qemu:arm", status=3).stderr


@pytest.mark.parametrize(
    ("target", "cases"),
    [
        ("qemu:armv7", KERNELS),
        *(
            pytest.param(f"qemu:{arch}", KERNELS + FURTHER_KERNELS, marks=pytest.mark.full)
            for arch in ("armv7", "aarch64", "riscv64", "x86_64:Haswell")
        ),
    ],
)
def test_the_built_in_kernels_are_right_on_another_architecture(target, cases):
    cross_tools()
    rows = as_json("run", "--built-in", *cases, "--target", target, "--time-limit=0s")
    assert [row["status"] for row in rows] == ["ok"] * len(cases)
    assert all("emulated" in row["reason"] for row in rows)


def test_emulated_times_are_not_ranked():
    cross_tools()
    failed = benchfleet("rank", KERNELS[0], "--isa=neon,scalar", "--target=qemu:arm", status=4)
    assert "emulated times are not ranked" in failed.stderr


@pytest.mark.full
def test_a_board_with_only_busybox(tmp_path):
    cross_tools()
    libraries = BUILT / "debian/usr/lib/arm-linux-gnueabihf"
    flags = f"-idirafter {BUILT}/debian/usr/include -L{libraries} -Wl,-rpath,{libraries}"
    with Armv7Board(tmp_path) as armv7:
        there = "--target", armv7.url
        rows = as_json("run", "--built-in", *KERNELS, "bandwidth/copy/1GiB", *there)
        assert {(row["arch"], row["cpu_name"]) for row in rows} == {("arm", "Cortex-A15")}
        assert sorted(row["status"] for row in rows) == ["ok"] * 3 + ["skipped"]
        native = dict(IN_GOOGLE_BENCHMARK)
        native["benchfleet.toml"] = native["benchfleet.toml"].replace("$FLAGS", flags)
        for source, files in (("bench.cc", native), ("demo_test.go", IN_GO)):
            made_slower(project := Repo(tmp_path / source, files), source)
            assert [*project.verdicts(*there, "--threshold=30%", status=1).values()] == [
                "regressed"
            ]
        (row,) = Repo(tmp_path / "python", IN_PYTHON).json("run", *there)
        assert row["reason"] == "the target has no Python"
        toml = 'project = "demo"\n[[suite]]\nname = "a"\nkind = "command"\ncommand = "false | cat"'
        assert (
            "pipeline"
            in Repo(tmp_path / "pipe", {"benchfleet.toml": toml})
            .run("run", *there, status=3)
            .stderr
        )
        assert "work" not in armv7.shell("ls /tmp/*")
