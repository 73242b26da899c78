"""Runs the shell steps of the GitHub Action as a runner would."""

import os
import re
import subprocess
from pathlib import Path

import yaml

from support import needs

ACTION = yaml.safe_load((needs.REPOSITORY / "action.yml").read_text())


class Runner:
    """One job. `context` holds the values of expressions, such as `inputs.arguments`."""

    def __init__(self, folder, workspace, context, **variables):
        self.workspace, self.context = workspace, dict(context)
        self.files = {
            name: folder / name for name in ("GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_ENV")
        }
        for file in self.files.values():
            file.write_text("")
        self.variables = {"RUNNER_TEMP": folder, "GITHUB_EVENT_NAME": "pull_request"} | variables
        for name, details in ACTION["inputs"].items():
            self.context.setdefault(f"inputs.{name}", self._expanded(details["default"]))

    def _expanded(self, text):
        def first_that_is_set(match):
            values = (self.context.get(name.strip()) for name in match[1].split("||"))
            return str(next(filter(None, values), ""))

        return re.sub(r"\$\{\{(.*?)\}\}", first_that_is_set, text)

    def _assignments(self, name):
        return dict(line.split("=", 1) for line in self.files[name].read_text().splitlines())

    @property
    def outputs(self):
        return self._assignments("GITHUB_OUTPUT")

    def run(self, step_name, **more):
        """Run one step, and return the finished process."""
        (step,) = (step for step in ACTION["runs"]["steps"] if step.get("name") == step_name)
        variables = (
            os.environ | self.variables | self.files | self._assignments("GITHUB_ENV") | more
        )
        variables |= {name: self._expanded(value) for name, value in step["env"].items()}
        added = self.files["GITHUB_PATH"].read_text().splitlines()
        variables["PATH"] = os.pathsep.join([*added, variables["PATH"]])
        script = Path(self.variables["RUNNER_TEMP"], "step.sh")
        script.write_text(step["run"])
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", script]
        return subprocess.run(
            command, cwd=self.workspace, env=variables, capture_output=True, text=True, timeout=900
        )
