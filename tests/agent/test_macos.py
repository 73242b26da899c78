"""The macOS branches, on a system that pretends: no affinity calls, no /proc, no /sys."""

import ctypes
import os
import platform
import sys
from functools import partial
from unittest import mock

import pytest

from benchfleet.agent.machine import linux, macos, probe
from benchfleet.agent.measure import kernel_runner, noise
from benchfleet.agent.workers import keeper
from benchfleet.kernels import harness

ANSWERS = {
    "hw": "machdep.cpu.brand_string: Apple M2\nhw.optional.arm64: 1\nhw.logicalcpu: 8",
    "LocalHostName": "studio",
    "-productVersion": "15.1",
}


@pytest.fixture(autouse=True)
def mac(monkeypatch, tmp_path):
    def run(*command):
        return next((ANSWERS[word] for word in command if word in ANSWERS), "")

    monkeypatch.setattr(sys, "platform", "darwin")
    for name in ("sched_getaffinity", "sched_setaffinity"):
        monkeypatch.delattr(os, name, raising=False)
    monkeypatch.setattr(probe, "MacOS", partial(macos.MacOS, run))
    monkeypatch.setattr(probe, "_py_cpuinfo", dict)
    for module in (noise, kernel_runner):
        monkeypatch.setattr(module, "Linux", partial(linux.Linux, tmp_path))
    monkeypatch.setattr(ctypes, "CDLL", library := mock.Mock())
    return library.return_value


def test_it_is_probed():
    found = probe.probe({"machine": platform.machine(), "versions": {}}, probe.allowed_cpus())
    assert (probe.host_name(), found.os, found.cpu.name) == ("studio", "macos", "Apple M2")
    assert (len(found.cores), found.environment["os"]) == (8, "macOS 15.1")


def test_noise_and_memory_are_watched():
    watch = noise.NoiseWatch(probe.allowed_cpus())
    assert watch.result([noise.CaseSigns([], noise.megahertz_of(0))]).megahertz is None
    assert kernel_runner.KernelRunner(None, None)._free_bytes()


@pytest.mark.parametrize(("efficiency", "quality"), [(False, 0x21), (True, 0x09)])
def test_threads_get_a_quality_of_service_for_a_cpu(mac, efficiency, quality):
    harness.Team(harness.Placement([0, 1], efficiency=efficiency)).close()
    harness.allow_cpus([0])
    keeper.adopt_orphans()
    assert mac.method_calls == [mock.call.pthread_set_qos_class_self_np(quality, 0)] * 2
