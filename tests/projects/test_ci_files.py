"""The GitHub Action and the example workflows."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from support import needs
from support.commands import BENCHFLEET
from support.projects import fixed


def test_actionlint_accepts_the_workflows_and_their_use_of_the_action(repo):
    actionlint = shutil.which("actionlint") or shutil.which(
        "actionlint", path=needs.REPOSITORY / ".venv/tools/bin"
    )
    if not actionlint:  # Debian does not package it, so it is no failure in CI.
        pytest.skip("needs actionlint")
    found = [
        *needs.REPOSITORY.glob("examples/ci/*.yml"),
        *needs.REPOSITORY.glob(".github/workflows/*"),
    ]
    workflows = {
        f".github/workflows/{it.name}": it.read_text().replace("your-org/benchfleet@main", "./")
        for it in found
        if "gitlab" not in it.name
    }
    project = repo(workflows | {"action.yml": (needs.REPOSITORY / "action.yml").read_text()})
    done = subprocess.run([actionlint], cwd=project.folder, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "") and len(workflows) >= 3


@pytest.mark.full
def test_the_actions_gate_step_reports_and_fails(repo, tmp_path):
    project = repo(fixed(a=1, b=1))
    project.write(fixed(a=2, b=2))
    step = yaml.safe_load((needs.REPOSITORY / "action.yml").read_text())["runs"]["steps"][-1]
    variables = {"BASE": "main", "ARGUMENTS": "--allow */b", "DB": "", "RUNNER_TEMP": str(tmp_path)}
    variables |= {"GITHUB_OUTPUT": str(tmp_path / "outputs")}
    variables["PATH"] = f"{Path(BENCHFLEET).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", step["run"]],
        cwd=project.folder,
        env=os.environ | variables,
    )
    assert done.returncode == 1 and "status=1" in (tmp_path / "outputs").read_text()
    assert "allowed" in (tmp_path / "benchfleet/reports/gate.md").read_text()
