"""benchfleet as it is installed, far from this checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile

import pytest

from support import browser, needs
from support.projects import Repo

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
    """It borrows this environment's dependencies, to be quick."""
    files = (it for name in PACKAGES for it in (source / name).rglob("*") if it.is_file())
    packed = {it for it in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in it}
    assert packed == {f"benchfleet/{it.relative_to(source)}" for it in files}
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
    (site,) = environment.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert_it_works(environment)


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
        ["manylinux2014_aarch64", *(f"manylinux_2_{it}_aarch64" for it in range(17, 36))],
    ],
    ids=["macos", "linux"],
)
def test_the_dependencies_have_wheels_for_arm(platforms, python, tmp_path):
    project = tomllib.loads((needs.REPOSITORY / "pyproject.toml").read_text())["project"]
    wanted = [*project["dependencies"], *project["optional-dependencies"]["gpu"]]
    target = [f"--python-version={python}", *(f"--platform={it}" for it in platforms)]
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
