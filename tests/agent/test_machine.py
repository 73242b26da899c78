import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchfleet.agent.errors import BadInput
from benchfleet.agent.machine import probe
from benchfleet.agent.machine.description import parse_description, parse_size
from benchfleet.agent.machine.linux import Linux
from benchfleet.agent.machine.macos import MacOS
from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.placement import place
from benchfleet.kernels.case import Settings
from benchfleet.kernels.vector.target import Unsupported
from support import needs
from support.commands import as_json, benchfleet
from support.simulation import machine

SYSCTL = """\
hw.logicalcpu: 10
hw.l2cachesize: 4194304
hw.perflevel0.physicalcpu: 4
hw.perflevel0.l1dcachesize: 131072
hw.perflevel0.l2cachesize: 16777216
hw.perflevel0.cpusperl2: 4
hw.perflevel0.name: Performance
hw.perflevel1.physicalcpu: 6
hw.perflevel1.l2cachesize: 4194304
hw.perflevel1.cpusperl2: 6
hw.perflevel1.name: Efficiency
hw.optional.arm.FEAT_DotProd: 1
hw.optional.arm.FEAT_I8MM: 0
hw.optional.arm.FEAT_SME: 1
hw.optional.neon: 1
hw.optional.arm64: 1
machdep.cpu.brand_string: Apple Example
"""


def x86_text(cores, flags="sse4_2 avx avx2", megahertz=3000, microcode="0x1"):
    """Return a /proc/cpuinfo in which `cores` gives each logical CPU's core."""
    return "".join(
        f"processor\t: {cpu}\nvendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 1\n"
        f"model name\t: Example CPU\nmicrocode\t: {microcode}\ncpu MHz\t\t: {megahertz}\n"
        f"physical id\t: 0\nsiblings\t: {len(cores)}\ncore id\t\t: {core}\nflags\t\t: {flags}\n\n"
        for cpu, core in enumerate(cores)
    )


def linux(root, cores, numa=lambda core: 0, **more):
    files = {"proc/cpuinfo": x86_text(cores), **more}
    for cpu, core in enumerate(cores):
        base = f"sys/devices/system/cpu/cpu{cpu}"
        siblings = ",".join(str(other) for other, its in enumerate(cores) if its == core)
        files |= {
            f"{base}/topology/thread_siblings_list": siblings,
            f"{base}/node{numa(core)}/x": "",
        }
        for index, (level, kind, size) in enumerate(
            [(1, "Data", "48K"), (1, "Instruction", "32K"), (2, "Unified", "2048K")]
        ):
            cache = {"level": level, "type": kind, "size": size, "shared_cpu_list": siblings}
            files |= {f"{base}/cache/index{index}/{name}": text for name, text in cache.items()}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return Linux(root)


def as_machine(cpu, cores, quota=None):
    return Machine(cpu, {}, cores, 1 << 34, "linux", quota)


@pytest.mark.full
def test_every_recorded_machine_gives_its_known_facts():
    folder = needs.shared_data("machines")
    for name, facts in json.loads((folder / "expected.json").read_text()).items():
        cpu = as_json("probe", "--from", folder / name)
        assert (cpu["arch"], cpu["logical_cpus"]) == (facts["arch"], facts["logical_cpus"]), name
        types = [{key: kind[key] for key in ("name", "count")} for kind in cpu["core_types"]]
        assert types == facts["core_types"]
        assert set(facts["has"]) <= set(cpu["features"]) and not set(facts["lacks"]) & set(
            cpu["features"]
        )


def test_probe_describes_this_machine():
    cpu = as_json("probe")
    assert cpu["logical_cpus"] >= cpu["core_types"][0]["count"] >= 1
    assert {"os", "memory", "numba", "kernels"} <= cpu["environment"].keys()
    assert cpu["key"] in benchfleet("probe").stdout


def test_a_file_that_describes_no_machine_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    assert (
        "notes.txt: it has no"
        in benchfleet("probe", "--from", tmp_path / "notes.txt", status=2).stderr
    )
    assert "No such file" in benchfleet("probe", "--from", tmp_path / "none", status=2).stderr


def test_the_key_ignores_clock_microcode_and_other_flags_but_not_features_or_cores():
    key = parse_description(x86_text([0, 1])).key
    assert parse_description(x86_text([0, 1], "avx2 avx sse4_2 md_clear", 800, "0x2")).key == key
    assert parse_description(x86_text([0, 1, 0, 1])).key == key  # SMT turned on.
    assert parse_description(x86_text([0, 1], "sse4_2 avx")).key != key
    assert parse_description(x86_text([0, 1, 2])).key != key


def test_keys_never_change():
    assert machine().cpu.key == "139ea158fd22"


def test_a_description_pasted_with_a_prompt_and_windows_line_ends_reads_the_same():
    for text in (x86_text([0, 1]), SYSCTL):
        assert parse_description(
            "$ cat it\r\n\r\n" + text.replace("\n", "\r\n")
        ) == parse_description(text)


@pytest.mark.parametrize(
    ("architecture", "part", "arch", "name"),
    [
        ("7", "0xc07", "arm", "Cortex-A7"),
        ("7", "0xd03", "arm", "Cortex-A53"),  # Under a 32-bit kernel.
        ("6TEJ", "0xb76", "arm", "ARM1176"),
        ("8", "0xd03", "aarch64", "Cortex-A53"),
        ("AArch64", "0xd03", "aarch64", "Cortex-A53"),
    ],
)
def test_32_bit_arm_is_told_from_aarch64(architecture, part, arch, name):
    cpu = parse_description(
        f"processor: 0\nCPU implementer: 0x41\nCPU architecture: {architecture}\nCPU part: {part}"
    )
    assert (cpu.arch, cpu.name) == (arch, name)


def test_32_bit_x86_is_told_from_x86_64():
    assert parse_description(x86_text([0], "fpu sse2")).arch == "x86"
    assert parse_description(x86_text([0], "fpu sse2 lm")).arch == "x86_64"


ONLINE, CPUSET = "sys/devices/system/cpu/online", "sys/fs/cgroup/cpuset.cpus.effective"


@pytest.mark.parametrize(
    ("files", "allowed", "usable"),
    [
        ({ONLINE: "2,7"}, [2, 7], [(2,), (7,)]),
        ({ONLINE: "0-7"}, [2, 7], [(2,), (7,)]),  # An old LXC shows the host's.
        ({ONLINE: "0-7"}, [1, 5], [(1, 5)]),
        ({ONLINE: "1,6"}, [6], [(6,)]),  # Under taskset too.
        ({ONLINE: "0-1", CPUSET: "4-7"}, [4, 5, 6, 7], [(4,), (5,)]),  # With a quota of two CPUs.
        ({ONLINE: "0-1"}, range(8), [(0, 4), (1, 5)]),
    ],
)
def test_a_container_that_renumbers_its_cpus_has_cores_and_keeps_its_key(
    tmp_path, files, allowed, usable
):
    container = linux(tmp_path, [0, 1, 2, 3] * 2, **{"proc/cpuinfo": x86_text([0, 1]), **files})
    cpu, cores = container.cpu_and_cores(allowed)
    assert [core.cpus for core in cores] == usable
    assert cpu.key == parse_description(x86_text([0, 1])).key


def test_a_container_on_arm_gives_each_true_cpu_its_type(tmp_path):
    block = "processor: {}\nCPU implementer: 0x41\nCPU part: {}\n\n"
    text = block.format(0, "0xd05") + block.format(1, "0xd0b")
    container = linux(tmp_path, range(8), **{"proc/cpuinfo": text, ONLINE: "1,6"})
    _, cores = container.cpu_and_cores([1, 6])
    assert [(core.cpus, core.role) for core in cores] == [
        ((1,), "efficiency"),
        ((6,), "performance"),
    ]


def test_cpus_that_went_offline_are_not_taken_for_renumbered_ones(tmp_path):
    files = {ONLINE: "0-1", "sys/devices/system/cpu/cpu3/online": "0"}
    assert linux(tmp_path, [0, 1], **files).true_numbers([0, 1], [1, 3]) == [0, 1]


def test_an_arm_chip_is_named_from_its_parts():
    block = "processor: {}\nFeatures: fp asimd asimddp\nCPU implementer: 0x41\nCPU part: {}\n\n"
    cpu = parse_description(
        "".join(block.format(*core) for core in enumerate(["0xd05", "0xd05", "0xd41", "0xd44"]))
    )
    assert [(kind.name, kind.count, kind.role) for kind in cpu.core_types] == [
        ("Cortex-A55", 2, "efficiency"),
        ("Cortex-A78", 1, "balanced"),
        ("Cortex-X1", 1, "performance"),
    ]
    assert cpu.features == ("neon", "dotprod")


@pytest.mark.parametrize(
    ("size", "count"), [("256 KiB", 262144), ("1.5 MiB", 1572864), ("48K", 49152), (4096, 4096)]
)
def test_cache_sizes_become_bytes(size, count):
    assert parse_size(size) == count


def test_py_cpuinfo_fills_in_caches_that_sysfs_hides(monkeypatch):
    monkeypatch.setattr(
        probe, "_py_cpuinfo", lambda: {"l2_cache_size": "1.5 MiB", "l3_cache_size": 4096}
    )
    assert probe._with_caches(machine().cpu).core_types[0].caches == {"l2": 1572864, "l3": 4096}


@given(st.data())
def test_a_damaged_description_gives_a_cpu_or_a_clear_error(data):
    lines = data.draw(st.sampled_from([x86_text([0, 1]), SYSCTL])).splitlines()
    for index in data.draw(st.lists(st.integers(0, len(lines) - 1), max_size=4)):
        kept = lines[index][: data.draw(st.integers(0, 40))]
        lines[index] = kept + data.draw(st.text(max_size=4))
    try:
        assert parse_description("\n".join(lines)).key
    except BadInput as error:
        assert str(error)


def test_a_mac_has_each_core_types_own_caches():
    mac = MacOS(lambda *command: SYSCTL if "hw" in command else "Now drawing from 'Battery Power'")
    cpu, cores = mac.cpu_and_cores()
    assert cpu.features == ("neon", "dotprod", "sme")
    assert mac.environment()["power"] == "battery"
    fast, slow = (
        place(as_machine(cpu, cores), Settings("all", core=role))
        for role in ("performance", "efficiency")
    )
    assert (len(fast.cpus), fast.l2_bytes, fast.efficiency) == (4, 4 << 20, False)
    assert (len(slow.cpus), slow.efficiency) == (6, True)


def test_threads_fill_one_numa_node_then_the_next_then_siblings(tmp_path):
    server = as_machine(
        *linux(tmp_path, [0, 1, 2, 3] * 2, lambda core: core // 2).cpu_and_cores(range(8))
    )
    assert server.cpu.core_types[0].caches == {"l1d": 48 << 10, "l2": 2 << 20}
    assert place(server, Settings("all")).cpus == [1, 0, 3, 2]
    assert place(server, Settings(9)).cpus == [1, 0, 3, 2, 5, 4, 7, 6, 1]
    assert place(server, Settings(memory="remote")).memory_cpus[0] in (2, 3, 6, 7)
    assert len(place(replace(server, cpu_quota=3), Settings("all")).cpus) == 3


def test_the_affinity_mask_limits_the_cores_but_not_the_key(tmp_path):
    system = linux(tmp_path, [0, 1, 2, 3])
    cpu, cores = system.cpu_and_cores({1, 2})
    assert sorted(place(as_machine(cpu, cores), Settings("all")).cpus) == [1, 2]
    assert (
        cpu.key
        == system.cpu_and_cores(range(4))[0].key
        == parse_description(x86_text([0, 1, 2, 3])).key
    )
    with pytest.raises(Unsupported, match="one NUMA node"):
        place(as_machine(cpu, cores), Settings(memory="remote"))


def test_a_hybrid_intel_chip_is_measured_by_core_type(tmp_path):
    system = linux(tmp_path, [0, 0, 1, 1, 2, 3, 4], **{"sys/devices/cpu_atom/cpus": "4-6"})
    hybrid = as_machine(*system.cpu_and_cores(range(7)))
    counts = [(kind.name, kind.count) for kind in hybrid.cpu.core_types]
    assert counts == [("P-core", 2), ("E-core", 3)]
    assert place(hybrid, Settings("all")).cpus == [2, 0]
    assert place(hybrid, Settings("all", core="efficiency")).cpus == [6, 5, 4]


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/a/b",
            "sys/fs/cgroup/a/cpu.max": "250000 100000",
            "sys/fs/cgroup/a/b/cpu.max": "max 100000",
        },
        {
            "proc/self/cgroup": "3:cpu,cpuacct:/a",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "200000",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
        },
    ],
)
def test_a_cgroup_quota_is_found_in_either_version(tmp_path, files):
    assert linux(tmp_path, [0], **files).cpu_quota() == 2
