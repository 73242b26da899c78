"""benchfleet as it is installed, far from this checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator.store.database import Database
from support import browser, needs
from support.action import Runner
from support.in_process import RealNode
from support.projects import Repo, fixed
from support.serving import served

PACKAGES = ("agent", "dashboard", "kernels", "migrations", "orchestrator")
CASE = "bandwidth/read/16KiB"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert not done.returncode, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    skipped = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build")
    return shutil.copytree(needs.REPOSITORY, tmp_path / "source", ignore=skipped)


@pytest.fixture
def wheel(source, tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source)
    return next(tmp_path.glob("*.whl"))


def lend_dependencies(environment):
    """Link into an environment what its benchfleet requires, and nothing else that is here."""
    (site,) = environment.glob("lib/*/site-packages")
    (installed,) = metadata.distributions(name="benchfleet", path=[str(site)])
    pending, seen = [(installed, "")], set()
    while pending:
        requirer, extra = pending.pop()
        for requirement in map(Requirement, requirer.requires or ()):
            if requirement in seen:
                continue
            if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
                continue
            seen.add(requirement)
            lent = metadata.distribution(requirement.name)
            assert requirement.specifier.contains(lent.version, prereleases=True), requirement
            pending += [(lent, name) for name in ("", *requirement.extras)]
            for name in {file.parts[0] for file in lent.files} - {"..", "__pycache__"}:
                if not (site / name).exists():
                    (site / name).symlink_to(lent.locate_file(name))


def assert_it_works(environment):
    program, url = environment / "bin/benchfleet", f"sqlite:///{environment}/new.db"
    code = "import benchfleet.kernels as it; print(it.__file__)"
    assert str(environment) in run(environment / "bin/python", "-c", code, cwd=environment)
    (row,) = json.loads(run(program, "run", CASE, "--db", url, "--format", "json", cwd=environment))
    assert row["status"] == "ok"
    with browser.dashboard(url, program) as (address, _), browser.chromium() as chromium:
        (tab := chromium.new_page()).goto(f"{address}/machine")
        tab.get_by_role("link", name=CASE).wait_for(timeout=90_000)


def test_the_wheel_is_whole_and_works(source, wheel, tmp_path):
    """To be quick, it borrows the dependencies that it declares from this environment."""
    files = (path for name in PACKAGES for path in (source / name).rglob("*") if path.is_file())
    packed = {member for member in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in member}
    assert packed == {f"benchfleet/{path.relative_to(source)}" for path in files}
    run(sys.executable, "-m", "venv", "--without-pip", environment := tmp_path / "new")
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        environment / "bin/python",
        "install",
        "--no-deps",
        wheel,
    )
    lend_dependencies(environment)
    assert_it_works(environment)


def python_that_cannot_find_its_library(folder):
    """Return an interpreter that needs LD_LIBRARY_PATH, as setup-python's does when self-hosted.

    Where this Python has no shared library, that cannot be shown, and it is returned itself.
    """
    if sys.platform != "linux" or not sysconfig.get_config_var("Py_ENABLE_SHARED"):
        return sys.executable
    name = sysconfig.get_config_var("INSTSONAME")
    unknown_name = name.replace("python", "PYTHON")
    standard_library = Path(sysconfig.get_path("stdlib"))
    (folder / "lib").mkdir(parents=True)
    (folder / "lib" / standard_library.name).symlink_to(standard_library)
    (folder / "lib" / unknown_name).symlink_to(Path(sys.base_prefix, "lib", name))
    (folder / "bin").mkdir()
    python = folder / "bin/python"
    program = Path(sys.executable).read_bytes()
    python.write_bytes(program.replace(name.encode(), unknown_name.encode()))
    python.chmod(0o755)
    return python


@pytest.mark.full
def test_the_action_installs_benchfleet_and_fails_a_slowdown(source, tmp_path):
    project = Repo(tmp_path / "project", fixed(a=1, b=1))
    project.write(fixed(a=2, b=2))
    context = {
        "steps.python.outputs.python-path": python_that_cannot_find_its_library(tmp_path / "tool"),
        "github.event.repository.default_branch": "main",
        "inputs.arguments": "--allow */b",
    }
    runner = Runner(tmp_path, project.folder, context, GITHUB_ACTION_PATH=source)
    # With these, pip downloads nothing, and builds with this environment's setuptools.
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_IGNORE_INSTALLED": "1"}
    offline |= {"PIP_NO_BUILD_ISOLATION": "0", "PYTHONPATH": sysconfig.get_path("purelib")}
    installing = runner.run("Install benchfleet", **offline)
    assert installing.returncode == 0, installing.stderr
    assert "LD_LIBRARY_PATH" not in runner.files["GITHUB_ENV"].read_text()
    lend_dependencies(tmp_path / "benchfleet/venv")

    done = runner.run("Gate", BENCHFLEET_PYTHON=sys.executable)
    assert (done.returncode, runner.outputs["status"]) == (1, "1"), done.stdout + done.stderr
    reports = Path(runner.outputs["reports"])
    assert {file.name for file in reports.iterdir()} == {"gate.json", "gate.md", "gate.xml"}
    assert "allowed" in (reports / "gate.md").read_text()


@pytest.mark.full
def test_the_action_gates_through_a_server_with_no_ray_installed(source, tmp_path):
    project = Repo(tmp_path / "project", fixed(a=1))
    project.write(fixed(a=2))
    with (
        Database(f"sqlite:///{tmp_path}/lab.db") as database,
        served(database, builder=RealNode(NodeSettings("builder"))) as api,
        api.coordinating(),
    ):
        context = {"inputs.url": api.address, "inputs.token": (token := api.token("run"))}
        context |= {"steps.python.outputs.python-path": sys.executable, "inputs.base": "main"}
        runner = Runner(tmp_path, project.folder, context, GITHUB_ACTION_PATH=source)
        installing = runner.run("Install benchfleet")
        assert installing.returncode == 0, installing.stderr
        (site,) = tmp_path.glob("benchfleet/venv/lib/*/site-packages")
        assert not [name for name in ("ray", "numba", "streamlit") if (site / name).exists()]
        done = runner.run("Gate")
        assert runner.outputs["status"] == "1", done.stdout + done.stderr
        (results := tmp_path / "results.csv").write_text("case,value,unit\na,1,s\n")
        variables = os.environ | {"BENCHFLEET_URL": api.address, "BENCHFLEET_TOKEN": token}
        for words in (["import", results], ["results"], ["nodes"], ["doctor"], ["alerts"]):
            run(tmp_path / "benchfleet/bin/benchfleet", *words, env=variables)


@pytest.mark.full
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_installs_into_a_new_environment(origin, source, tmp_path, request):
    given = (
        f"git+{Repo(source).folder.as_uri()}"
        if origin == "git"
        else request.getfixturevalue(origin)
    )
    run(sys.executable, "-m", "venv", environment := tmp_path / "new")
    run(environment / "bin/pip", "install", given)
    assert_it_works(environment)


@pytest.mark.full
@pytest.mark.parametrize("python", ["3.11", "3.14"])
@pytest.mark.parametrize(
    "platforms",
    [
        ["macosx_14_0_arm64"],
        ["manylinux2014_aarch64", *(f"manylinux_2_{minor}_aarch64" for minor in range(17, 36))],
    ],
    ids=["macos", "linux"],
)
def test_the_dependencies_have_wheels_for_arm(platforms, python, tmp_path):
    project = tomllib.loads((needs.REPOSITORY / "pyproject.toml").read_text())["project"]
    wanted = [*project["dependencies"], *project["optional-dependencies"]["gpu"]]
    # pip judges a marker by this machine, whichever platform it is asked for.
    wanted = [line for line in wanted if "platform_machine == 'x86_64'" not in line]
    target = [f"--python-version={python}", *(f"--platform={platform}" for platform in platforms)]
    pinned = [
        "-c",
        needs.REPOSITORY / "constraints.txt",
        "--only-binary=:all:",
        "--target",
        tmp_path,
    ]
    assert "ray-" in run(
        sys.executable, "-m", "pip", "install", "--dry-run", *target, *pinned, *wanted
    )
