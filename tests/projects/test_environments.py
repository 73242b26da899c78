"""A Python environment for each revision, and what `init` asks to have in it."""

import venv
import zipfile

import pytest

from benchfleet.agent.projects import config
from support.rounds import Rounds

# A build back end that needs nothing from an index, and takes its version from git.
BACKEND = """
import pathlib, subprocess, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    version = subprocess.check_output(["git", "describe"], text=True).strip()[1:]
    name, info = f"demo-{version}-py3-none-any.whl", f"demo-{version}.dist-info"
    files = {
        "demo/__init__.py": pathlib.Path("src/demo/__init__.py").read_text(),
        "demo/built.py": f"MINOR = {version[2:]}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\\nName: demo\\nVersion: {version}\\n"
        "Requires-Dist: helper",
        f"{info}/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any",
    }
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
        wheel.writestr(f"{info}/RECORD", "".join(f"{path},,\\n" for path in files))
    return name
"""
PYPROJECT = """[build-system]
requires = []
build-backend = "backend"  # It calls git describe.
backend-path = ["."]
"""


def write_helper(folder, version, module="helper.py"):
    info = f"helper-{version}.dist-info"
    with zipfile.ZipFile(folder / f"helper-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(module, f"VERSION = {version}")
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: helper\nVersion: {version}"
        )
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any"
        )
        wheel.writestr(f"{info}/RECORD", f"{module},,")


def test_each_revision_is_installed_with_its_version_and_the_same_libraries(repo, tmp_path):
    (wheels := tmp_path / "wheels").mkdir()
    write_helper(wheels, 1)
    (tmp_path / "uv.toml").write_text(f'no-index = true\nfind-links = ["{wheels}"]')
    suite = "import demo, demo.built, helper\ndef track_it():\n"
    suite += "    return demo.SIZE + 10 * demo.built.MINOR + helper.VERSION"
    files = {
        "backend.py": BACKEND,
        "pyproject.toml": PYPROJECT,
        "src/demo/__init__.py": "SIZE = 100",
    }
    project = repo(
        files | {"asv.conf.json": "{}", "benchmarks/__init__.py": "", "benchmarks/a.py": suite}
    )
    project.git("tag", "v1.7")
    project.run("init")
    project.edit(
        config.FILE, "install = ", f'env = {{ UV_CONFIG_FILE = "{tmp_path}/uv.toml" }}\ninstall = '
    )
    project.commit({})
    assert Rounds(project).pairs("first", "asv/a.track_it") == [[171, 171]]
    write_helper(wheels, 2)
    project.write({"src/demo/__init__.py": "SIZE = 200"})
    assert Rounds(project).pairs("first", "asv/a.track_it") == [[171, 271]]


def test_a_release_of_the_project_from_an_index_is_refused(repo, tmp_path):
    write_helper(tmp_path, 1, "helper/__init__.py")
    settings = 'project = "demo"\ninstall = ["helper"]\n'
    settings += f'env = {{ UV_FIND_LINKS = "{tmp_path}", UV_OFFLINE = "1" }}\n'
    files = {
        config.FILE: settings + '[[suite]]\nname = "py"\nkind = "python"',
        "lib/helper/__init__.py": "",
    }
    project = repo(
        files | {"benchmarks/bench_a.py": "import helper\ndef bench_a():\n    return int"}
    )
    assert "not from the revision" in project.run("cases", status=3).stderr


def test_a_command_does_not_run_the_installed_checkout(repo, tmp_path, monkeypatch):
    suite = '[[suite]]\nname = "r"\nkind = "report"\ncommand = "$PYTHON -m demo"'
    main = "print('case,value,unit\\na,1,s')"
    project = repo(
        {
            config.FILE: f'project = "demo"\n{suite}',
            "lib/demo/__init__.py": "",
            "lib/demo/__main__.py": main,
        }
    )
    venv.create(tmp_path / "venv", symlinks=True)
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    (site / "demo.pth").write_text(f"{project.folder}/lib")
    (site / "demo-1.dist-info").mkdir()
    (site / "demo-1.dist-info/direct_url.json").write_text(
        f'{{"url": "{project.folder.as_uri()}"}}'
    )
    monkeypatch.setenv("BENCHFLEET_PYTHON", f"{tmp_path}/venv/bin/python")
    project.edit("lib/demo/__main__.py", "a,1", "a,2")
    assert Rounds(project).pairs("time", "r/a") == [[1, 2]]


TEST = "import pytest_codspeed, fast_json\ndef test_it(benchmark): pass"
PROJECT = '[project]\nname = "demo"\n'


@pytest.mark.parametrize(
    ("files", "install"),
    [
        ({"asv.conf.json": '{"project": "x", "repo": "https://x", "repo_subdir": "py"}'}, ["./py"]),
        ({"pyproject.toml": PROJECT, "bench/bench_a.py": "def bench_a(): pass"}, []),
        (
            {
                "pyproject.toml": PROJECT
                + '[project.optional-dependencies]\njson = ["fast-json>1"]\n'
                + 'docs = ["x"]\n[dependency-groups]\ntest = ["y"]',
                "tests/test_a.py": TEST,
            },
            [".[json]", "--group test", "pytest", "pytest-codspeed"],
        ),
        (
            {
                "requirements.txt": "fast_json",
                "requirements/test.txt": "y",
                "tests/test_a.py": TEST,
            },
            ["-r requirements/test.txt", "-r requirements.txt", "pytest", "pytest-codspeed"],
        ),
        (
            {
                "setup.py": "",
                "asv.conf.json": '{"matrix": {"numpy": ["2.2"], "pip+x": [], "y": [null]}}',
            },
            [".", "numpy==2.2.*", "x"],
        ),
        (
            {"asv.conf.json": '{"pythons": ["2.7", "3.7"], "matrix": {"numpy": ["1.16"]}}'},
            ["numpy"],
        ),
        (
            {"asv.conf.json": '{"pythons": ["3.7", "3.11"], "matrix": {"numpy": ["1.26"]}}'},
            ["numpy==1.26.*"],
        ),
    ],
)
def test_init_finds_what_the_benchmarks_need(repo, files, install):
    (project := repo(files)).run("init")
    assert config.parse((project.folder / config.FILE).read_text()).install == install
