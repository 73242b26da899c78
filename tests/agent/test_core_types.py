"""Which cores of a hybrid chip are measured together. The chips are made up, not recorded."""

import pytest

from benchfleet.agent.machine.macos import MacOS
from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.placement import place, usable_cores
from benchfleet.kernels.case import Settings
from benchfleet.orchestrator.jobs import KernelRun
from support import chips

# As benchfleet 0.1.0 computed them. Stored histories hang on these, so they never change.
RELEASED_KEYS = {
    "arrow lake-h": "45de869300a5",
    "arrow lake-h without e-cores": "42a132ff9c0b",
    "meteor lake": "9506bd76cd9c",
    "lunar lake": "10a3a1f0dbf7",
    "turbo boost max": "846377499cc3",
    "strix point": "87795e9dba21",
    "strix point without clocks": "87795e9dba21",
    "phoenix 2 with one clock": "d8ca7b03d9d7",
    "a later amd": "777fc15a0ae1",
    "threadripper": "47c4dfbc5780",
    "stacked cache": "e79ce36251ea",
    "m5 max": "7dab78e848b3",
    "m5": "de2e1670d5aa",
    "three levels": "f0ee1540c9af",
    "unnamed levels": "2e192ee80001",
}
# The first logical CPU of each performance core, and of each efficiency core.
MEASURED = {
    "arrow lake-h": (range(6), range(6, 14)),
    "arrow lake-h without e-cores": (range(6), ()),
    "meteor lake": (range(0, 12, 2), range(12, 20)),
    "lunar lake": (range(4), range(4, 8)),
    "turbo boost max": (range(8), ()),
    "strix point": (range(0, 8, 2), range(8, 24, 2)),
    "strix point without clocks": (range(0, 8, 2), range(8, 24, 2)),
    "phoenix 2 with one clock": (range(0, 4, 2), range(4, 12, 2)),
    "a later amd": (range(4), range(4, 8)),
    "threadripper": (range(0, 32, 2), ()),
    "stacked cache": (range(0, 32, 2), ()),
    "m5 max": (range(18), ()),
    "m5": (range(4), range(4, 10)),
    "three levels": (range(6), range(6, 12)),
    "unnamed levels": (range(4), range(4, 8)),
}


def machine_of(name, root):
    cpu, cores = chips.describe(name, root)
    return Machine(cpu, {}, cores, 1 << 34, "linux")


@pytest.mark.parametrize("name", [*chips.X86, *chips.MACS])
def test_each_role_has_its_own_cores_under_the_released_key(name, tmp_path):
    machine = machine_of(name, tmp_path)
    assert machine.cpu.key == RELEASED_KEYS[name]
    for role, wanted in zip(("performance", "efficiency"), MEASURED[name], strict=True):
        assert usable_cores(machine, role) == len(wanted)
        if wanted:
            assert sorted(place(machine, Settings("all", core=role)).cpus) == list(wanted)


def test_low_power_cores_are_listed_and_get_no_cases(tmp_path):
    cpu = machine_of("arrow lake-h", tmp_path).cpu
    counts = {core_type.role: core_type.count for core_type in cpu.core_types}
    assert counts == {"performance": 6, "efficiency": 8, "low-power": 2}
    request = KernelRun(patterns=(case := "unary/abs/f32/3840",))
    assert set(map(str, request.cases(counts, 1))) == {case, f"{case}/core=efficiency"}
    assert list(map(str, request.cases({"low-power": 2}, 1))) == [case]


def test_threads_on_two_levels_count_on_the_smaller_l2(tmp_path):
    machine = machine_of("m5 max", tmp_path)
    assert place(machine, Settings(1)).l2_bytes == 12 << 20
    assert place(machine, Settings("all")).l2_bytes == 6 << 20


@pytest.mark.parametrize(
    ("line", "governor", "high_power"),
    [
        ("lowpowermode         1", "low power", ""),
        ("powermode            1", "low power", ""),
        ("powermode            2", "", "on"),
        ("powermode            0", "", ""),
        ("lowpowermode         0", "", ""),
    ],
)
def test_a_macs_power_mode_is_recorded_under_either_name(line, governor, high_power):
    facts = MacOS(lambda *_: f"Currently in use:\n powernap 1\n {line}\n womp 1").environment()
    assert (facts["governor"], facts["high_power_mode"]) == (governor, high_power)
