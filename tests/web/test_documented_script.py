"""The script in docs/http.md that gates a change with curl."""

import os
import re
import subprocess

import pytest

from support import needs
from support.projects import Repo, fixed, values


@pytest.mark.full
@pytest.mark.parametrize(("value", "status"), [(1, 0), (2, 1)])
def test_the_script_sends_what_git_archive_would_leave_out(api, tmp_path, value, status):
    for program in ("curl", "jq"):
        needs.program(program, program)
    (script,) = re.findall(
        r"```bash\n(.*?)```", (needs.REPOSITORY / "docs/http.md").read_text(), re.S
    )
    files = fixed('build = "test -f inner/needed"', a=1) | {".gitattributes": "*.csv export-ignore"}
    project = Repo(tmp_path / "project", files)
    project.git("submodule", "add", Repo(tmp_path / "inner", {"needed": ""}).folder, "inner")
    project.commit({})
    project.git("checkout", "-b", "change")
    project.commit({"values.csv": values(a=value), "other": ""})
    variables = {"BENCHFLEET_URL": api.address, "BENCHFLEET_TOKEN": api.token("run")}
    variables = os.environ | variables | {"CI_JOB_ID": "1", "GIT_ALLOW_PROTOCOL": "file"}
    with api.coordinating():
        done = subprocess.run(["bash", "-c", script], cwd=project.folder, env=variables)
    assert done.returncode == status
    assert api.ask("GET", "/v1/gates/1", variables["BENCHFLEET_TOKEN"])["cases"]
    assert len(project.git("worktree", "list").splitlines()) == 1
