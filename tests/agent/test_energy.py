"""The power meter, on made-up files in the form of Linux's powercap interface."""

from itertools import count
from types import SimpleNamespace

import pytest

from benchfleet.agent.machine import energy


def write(root, microjoules):
    names = {"0": "package-0", "0:0": "core", "1": "package-1", "2": "psys"}
    for (number, name), used in zip(names.items(), microjoules, strict=True):
        (zone := root / f"intel-rapl:{number}").mkdir(exist_ok=True)
        for file, text in {"name": name, "energy_uj": used, "max_energy_range_uj": 10**9}.items():
            (zone / file).write_text(f"{text}\n")


@pytest.fixture(autouse=True)
def two_seconds_pass(monkeypatch):
    monkeypatch.setattr(energy, "time", SimpleNamespace(monotonic=count(step=2).__next__))


def test_power_is_that_of_the_packages_even_if_a_counter_wraps(tmp_path):
    write(tmp_path, [0, 0, 990_000_000, 0])
    meter = energy.PowerMeter(tmp_path)
    write(tmp_path, [100_000_000, 70_000_000, 50_000_000, 900_000_000])
    assert meter.watts() == 80


def test_there_is_no_power_without_counters_that_can_be_read_and_that_move(tmp_path):
    assert energy.PowerMeter(tmp_path).watts() is None
    write(tmp_path, [5, 5, 5, 5])
    assert energy.PowerMeter(tmp_path).watts() is None
    (tmp_path / "intel-rapl:1/energy_uj").unlink()
    meter = energy.PowerMeter(tmp_path)
    write(tmp_path, [9, 9, 9, 9])
    assert meter.watts() is None
