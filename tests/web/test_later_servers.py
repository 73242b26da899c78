"""A client works with any later server."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated

import pytest

from benchfleet.agent.metrics import INSTRUCTIONS, VALGRIND
from benchfleet.orchestrator.model import public
from benchfleet.orchestrator.model.options import RunOptions
from benchfleet.orchestrator.model.parameters import Option, as_query, parameters, read_options
from benchfleet.orchestrator.model.values import TIME, Seconds
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Comparison, Verdict
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.web import server
from support import needs
from support.projects import Repo, fixed

FIRST_LASTING_CLIENT = "d396983"


def test_a_client_passes_over_new_fields_and_takes_the_servers_word_for_a_pass():
    case = CaseVerdict("a", "s", INSTRUCTIONS.taken_from(VALGRIND), Verdict.UNCHANGED, change=0.0)
    sent = Comparison([case], Verdict.UNCHANGED, [], None, None)
    answer = json.loads(public.to_json(sent))
    assert public.from_json(Comparison, json.dumps(answer)).passed
    answer["cases"][0] |= {"p_value": "now public, and a text", "phase": "warm"}
    later = public.from_json(Comparison, json.dumps(answer | {"passed": False, "rule": "new"}))
    assert later.cases == [case] and not later.passed
    assert not later.copy_with(explanations=[]).passed and not public.to_data(later)["passed"]


def test_an_option_is_one_field_and_is_sent_only_if_it_is_used():
    @dataclass(frozen=True, kw_only=True)
    class WithWarmUp(RunOptions):
        warm_up: Annotated[Seconds, Option("Warm up for this long.", TIME)] = 60

    added = parameters(WithWarmUp)[-1]
    assert (added.flag, added.metavar, added.default) == ("--warm-up", "TIME", "1m")
    assert as_query(WithWarmUp()) == {}
    given = {"warm_up": "90s", "timeout": "5m", "precision": "0.5%", "threads": "1,all"}
    options = read_options(WithWarmUp, given)
    assert (options.warm_up, options.case_timeout, options.precision) == (90, 300, 0.005)
    assert as_query(options) == given


@pytest.fixture
def pinned_client(tmp_path):
    """Return a function that runs the command of the first version that promised this."""
    archive = subprocess.run(
        ["git", "archive", FIRST_LASTING_CLIENT, "agent", "kernels", "orchestrator"],
        cwd=needs.REPOSITORY,
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip(f"this clone lacks the commit {FIRST_LASTING_CLIENT}")
    (folder := tmp_path / "pinned/benchfleet").mkdir(parents=True)
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    program = f"""import sys; sys.path.insert(0, {str(folder.parent)!r})
sys.modules.update(scipy=None, sqlalchemy=None, numpy=None)
from benchfleet.orchestrator.cli import main
assert main.__file__.startswith(sys.path[0])
main.main()"""

    def run(*arguments, status=0, cwd=tmp_path):
        command = [sys.executable, "-c", program, *map(str, arguments)]
        variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
        done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_pinned_client_works_with_this_server(api, through, pinned_client, tmp_path):
    through("admin")
    repo = Repo(tmp_path / "repo", fixed(a=1, b=1))
    repo.write(fixed(a=2, b=1))
    rows = (f"parse,{1 + (day > 9)},s,2026-01-{day:02}\n" for day in range(1, 20))
    (tmp_path / "old.csv").write_text("case,value,unit,time\n" + "".join(rows))
    with api.coordinating():
        gate = "gate", "--base", "main", "--on", "node=builder"
        assert "fixed/a  regressed" in pinned_client(*gate, status=1, cwd=repo.folder)
        assert "unary/abs" in pinned_client("run", "unary/abs/f32/3840", "--on", "node=a")
    for command, shown in {
        "import old.csv": "19",
        "alerts": "parse +100.0%",
        "alerts show 1": "regression",
        "results": "parse",
        "compare dates 2026-01-09 now": "regressed",
        "runs": "failed: regressed",
        "nodes": "builder",
        "schedule add nightly --cron @daily": "nightly",
    }.items():
        assert shown in pinned_client(*command.split())


def test_no_enum_in_an_answer_has_gained_a_value():
    """A client cannot read an answer that has a value which it does not know."""
    schemas = server.application(Lab()).openapi()["components"]["schemas"]
    enums = {name: len(schema["enum"]) for name, schema in schemas.items() if "enum" in schema}
    only_in_requests = {"Profile", "Compared"}
    assert {name: enums[name] for name in enums.keys() - only_in_requests} == {
        "Basis": 3,
        "CheckVerdict": 3,
        "Level": 3,
        "NodeMode": 3,
        "Outcome": 6,
        "RunState": 5,
        "Scope": 4,
        "Status": 5,
        "Verdict": 8,
    }
