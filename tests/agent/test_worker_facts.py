"""A node's description is quick to get again, and never out of date."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

from benchfleet.agent.measure.describe import describe
from benchfleet.agent.node import NodeSettings


@pytest.fixture
def node(tmp_path):
    """It has an interpreter with no library, and kernels that are only a few files."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (kernels := tmp_path / "kernels").mkdir()
    shutil.copy(Path(NodeSettings().source, "kernels/fingerprint.py"), kernels)
    (kernels / "entry.py").write_text("SIZE = 1")
    (tmp_path / "cache").mkdir()
    python, cache = tmp_path / "venv/bin/python", tmp_path / "cache"
    return NodeSettings(python=str(python), source=str(tmp_path), cache=str(cache))


def settled(node):
    """Return the node's facts, after checking that they need no worker any more."""
    describe(node)  # It may write bytecode, which changes a folder.
    found = describe(node)
    with mock.patch(f"{describe.__module__}.start_worker", side_effect=AssertionError):
        assert describe(node) == found
        assert len(describe(replace(node, cpus=node.cpus[:1])).cores) == 1
    return found.environment


def test_a_new_library_or_an_edited_kernel_shows_at_once(node, tmp_path):
    before = settled(node)
    assert "numpy" not in before
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "numpy.egg-info").mkdir()
    for version in ("1.0", "2.0"):
        (packages / "numpy.egg-info/PKG-INFO").write_text(f"Name: numpy\nVersion: {version}\n")
        assert settled(node)["numpy"] == version
    (tmp_path / "kernels/entry.py").write_text("SIZE = 2")
    assert describe(node).environment["kernels"] != before["kernels"]


def test_a_wrapper_is_asked_each_time(node, tmp_path):
    (wrapper := tmp_path / "python").write_text(
        f'#!/bin/sh\necho >> "$0.log"\nexec {node.python} "$@"'
    )
    wrapper.chmod(0o755)
    for _ in range(3):
        describe(replace(node, python=str(wrapper)))
    assert (tmp_path / "python.log").read_text() == "\n" * 3
