"""The GitHub Action and the example workflows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support import needs
from support.action import ACTION, Runner
from support.commands import BENCHFLEET
from support.projects import fixed

TOOLS = os.pathsep.join([os.environ["PATH"], str(needs.REPOSITORY / ".venv/tools/bin")])


def test_actionlint_accepts_the_workflows_and_their_use_of_the_action(repo):
    actionlint = shutil.which("actionlint", path=TOOLS)
    if not actionlint:  # Debian does not package it, so it is no failure in CI.
        pytest.skip("needs actionlint")
    found = [
        *needs.REPOSITORY.glob("examples/ci/*.yml"),
        *needs.REPOSITORY.glob(".github/workflows/*"),
    ]
    workflows = {
        f".github/workflows/{match.name}": match.read_text().replace(
            "your-org/benchfleet@main", "./"
        )
        for match in found
        if "gitlab" not in match.name
    }
    project = repo(workflows | {"action.yml": (needs.REPOSITORY / "action.yml").read_text()})
    # Its built-in list of the inputs of actions/checkout is older than v5.1, which added this.
    command = [actionlint, "-ignore", 'input "allow-unsafe-pr-checkout" is not defined']
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "") and len(workflows) >= 3


def example(name):
    return yaml.safe_load((needs.REPOSITORY / "examples/ci" / name).read_text())


@pytest.fixture
def pull_request(repo):
    """Return a project and its commits by name. Main has moved since the branch left it."""
    project = repo(fixed(a=1))
    commits = {"stale": project.first, "main": project.commit({"main.txt": "newer"})}
    project.git("update-ref", "refs/remotes/origin/main", "main")
    project.git("checkout", "--detach", project.first)
    commits["branch"] = project.commit({"branch.txt": "proposed"})
    project.git("merge", "--no-edit", commits["main"])
    commits["author's merge"] = project.git("rev-parse", "HEAD")
    project.git("checkout", "--detach", commits["main"])
    project.git("merge", "--no-edit", commits["branch"])
    commits["host's merge"] = project.git("rev-parse", "HEAD")
    return project, commits


@pytest.fixture
def echoing(tmp_path):
    """Return a `benchfleet` that only prints its arguments."""
    program = tmp_path / "bin/benchfleet"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\necho "$@"\n')
    program.chmod(0o755)
    return program


def event(commits, head):
    return {
        "github.event.pull_request.base.sha": commits["stale"],
        "github.event.pull_request.base.ref": "main",
        "github.event.pull_request.head.sha": commits[head],
        "github.event.repository.default_branch": "main",
    }


def fork_point(project, done):
    """Return the commit that the gate would measure, given the arguments that it printed."""
    assert done.returncode == 0, done.stdout + done.stderr
    return project.git("merge-base", re.search(r"--base (\S+)", done.stdout)[1], "HEAD")


@pytest.mark.parametrize(
    ("head", "checked_out", "origin", "given", "expected"),
    [
        ("branch", "host's merge", "main", None, "main"),
        ("branch", "host's merge", "stale", None, "main"),
        ("branch", "host's merge", "host's merge", None, "main"),
        ("branch", "host's merge", "main", "main~1", "stale"),
        ("branch", "branch", "main", None, "stale"),
        ("branch", "branch", "host's merge", None, "stale"),
        ("author's merge", "author's merge", "main", None, "main"),
    ],
)
def test_the_action_charges_a_pull_request_with_its_own_changes_only(
    pull_request, echoing, tmp_path, head, checked_out, origin, given, expected
):
    project, commits = pull_request
    project.git("checkout", "--detach", commits[checked_out])
    project.git("update-ref", "refs/remotes/origin/main", commits[origin])
    context = event(commits, head) | ({"inputs.base": given} if given else {})
    path = f"{echoing.parent}:{os.environ['PATH']}"
    done = Runner(tmp_path, project.folder, context, PATH=path).run("Gate")
    assert fork_point(project, done) == commits[expected]


def test_the_action_does_not_pass_a_pull_request_that_is_not_checked_out(pull_request, tmp_path):
    project, commits = pull_request
    project.git("checkout", "main")
    variables = {"GITHUB_EVENT_NAME": "pull_request_target", "GITHUB_SHA": commits["main"]}
    runner = Runner(tmp_path, project.folder, event(commits, "branch"), **variables)
    assert runner.run("Gate").returncode == 2 and runner.outputs["status"] == "2"


@pytest.mark.parametrize(
    ("checked_out", "target", "expected"),
    [("branch", None, "stale"), ("host's merge", "main", "main")],
    ids=["detached", "merged results or merge train"],
)
def test_gitlab_compares_with_the_commit_that_the_pipeline_builds_on(
    pull_request, echoing, checked_out, target, expected
):
    project, commits = pull_request
    project.git("checkout", "--detach", commits[checked_out])
    after_installing = "\n".join(example("gitlab-ci.yml")["performance"]["script"][2:])
    script = after_installing.replace("/opt/benchfleet/bin/benchfleet", str(echoing))
    variables = os.environ | {
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": commits["stale"],
        "CI_MERGE_REQUEST_TARGET_BRANCH_SHA": commits.get(target, ""),
    }
    done = subprocess.run(["sh", "-ec", script], env=variables, capture_output=True, text=True)
    assert fork_point(project, done) == commits[expected]


def test_the_lab_checks_out_a_fork_only_after_approval():
    job = example("lab.yml")["jobs"]["gate"]
    assert job["steps"][0]["with"]["allow-unsafe-pr-checkout"]
    assert "lab-approval" in job["environment"]


def test_no_gate_shares_a_workflow_with_a_schedule():
    """GitHub switches a whole scheduled workflow off in a quiet repository."""
    for file in needs.REPOSITORY.glob("examples/ci/*.yml"):
        triggers = example(file.name).get(True, {})  # YAML reads the key `on` as true.
        if "schedule" in triggers:
            assert list(triggers) == ["schedule"] and f"{file.name}/enable" in file.read_text()


@pytest.mark.full
def test_the_hosted_history_passes_from_one_job_to_the_next(repo, tmp_path):
    project, artifact = repo(fixed(a=1)), tmp_path / "artifact"
    artifact.mkdir()
    # This `gh` serves the artifact that the job before has left.
    (tmp_path / "gh").write_text(
        f'#!/bin/sh\nif [ "$1" = api ]; then ls {artifact}; else cp -r {artifact} "$7"; fi\n'
    )
    (tmp_path / "gh").chmod(0o755)
    steps = example("hosted.yml")["jobs"]["history"]["steps"]
    for number in (1, 2):
        project.commit(fixed(a=number))
        (temporary := tmp_path / f"job{number}").mkdir()
        variables = os.environ | {
            "PATH": f"{tmp_path}:{Path(BENCHFLEET).parent}:{os.environ['PATH']}",
            "RUNNER_TEMP": temporary,
            "BENCHFLEET_HOME": temporary / "home",
            "GITHUB_STEP_SUMMARY": temporary / "summary",
        }
        for script in (step["run"] for step in steps if "run" in step):
            command = ["bash", "-eo", "pipefail", "-c", script]
            subprocess.run(command, cwd=project.folder, env=variables, check=True)
        uploaded = steps[-1]["with"]["path"].replace("${{ runner.temp }}", str(temporary))
        saved = shutil.copy(uploaded, artifact)
    rows = project.json("results", "--all", "--db", f"sqlite:///{saved}")
    assert sorted(row["value"] for row in rows) == [1, 2]


def test_the_action_passes_on_every_line_of_its_arguments(pull_request, echoing, tmp_path):
    project, commits = pull_request
    echoing.write_text("#!/bin/sh\nprintf '%s\\n' \"$@\"\n")
    given = """--budget 5m \\\r\n\n  --allow "a/big (memory)"\n--allow='b c' asv/f('x') * $HOME\n"""
    context = event(commits, "branch") | {"inputs.arguments": given}
    path = f"{echoing.parent}:{os.environ['PATH']}"
    words = Runner(tmp_path, project.folder, context, PATH=path).run("Gate").stdout.splitlines()
    expected = ["--budget", "5m", "--allow", "a/big (memory)", "--allow=b c", "asv/f('x')", "*"]
    assert words[words.index("--json") + 2 :] == [*expected, "$HOME"]


def test_the_action_downloads_no_python_if_the_runner_has_one(tmp_path):
    (download,) = (step for step in ACTION["runs"]["steps"] if "uses" in step)
    assert download["if"] == "steps.installed.outputs.python-path == ''"
    (tmp_path / "ensurepip.py").write_text("raise SystemExit('this came from the checkout')")
    runner = Runner(tmp_path, tmp_path, {}, PATH=f"{Path(sys.executable).parent}:/usr/bin:/bin")
    done = runner.run("Look for Python")
    assert done.returncode == 0 and Path(runner.outputs["python-path"]).exists()
    runner = Runner(tmp_path, tmp_path, {"inputs.python": "no-such-python"})
    assert runner.run("Look for Python").returncode == 2


def test_shellcheck_accepts_the_steps_of_the_action():
    if not (shellcheck := shutil.which("shellcheck", path=TOOLS)):
        pytest.skip("needs shellcheck")
    for script in (step["run"] for step in ACTION["runs"]["steps"] if "run" in step):
        command = [shellcheck, "--shell=bash", "-"]
        done = subprocess.run(command, input=script, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, "")
