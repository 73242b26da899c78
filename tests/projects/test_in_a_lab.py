"""A gate on a real fleet of two architectures, from a CI job that has only a token."""

import random

import pytest

from support import needs
from support.commands import as_json, benchfleet
from support.lab import Lab
from support.projects import fixed


@pytest.mark.full
def test_a_gate_on_two_architectures_at_once(repo, tmp_path, home):
    needs.lab_rights()
    emulated = needs.emulated_python("neoverse-n1", tmp_path)
    project = repo(fixed(rest='[gate]\non = ["arch=x86_64", "arch=aarch64"]\n', a=1, b=1))
    (project.folder / "large.bin").write_bytes(random.Random(0).randbytes(40 << 20))
    project.commit({})
    project.write({"values.csv": fixed(a=2, b=1)["values.csv"]})
    with Lab(tmp_path, home / "cache") as lab:
        lab.serve()
        lab.join("x86", "--allow-projects")
        lab.join("arm", "--allow-projects", "--python", emulated)
        lab.join("closed")
        lab.wait_online("x86", "arm", "closed")
        token = as_json("token", "create", "ci", "--scope", "run", "--db", lab.url)["token"]
        # The API listens on the head's loopback, so the job runs there.
        variables = lab.head.environment(
            BENCHFLEET_URL="http://127.0.0.1:6391", BENCHFLEET_TOKEN=token
        )
        job = {"cwd": project.folder, "env": variables, "prefix": lab.head.prefix}
        cases = as_json("gate", "--base", "main", status=1, **job)["cases"]
        assert sorted((case["node"], case["case"], case["verdict"]) for case in cases) == [
            (node, *found)
            for node in ("arm", "x86")
            for found in (("fixed/a", "regressed"), ("fixed/b", "unchanged"))
        ]
        assert lab.query("SELECT name FROM leases") == [("fleet",)]
        benchfleet("run", "--revision", "main", "--on", "node=x86", **job)
