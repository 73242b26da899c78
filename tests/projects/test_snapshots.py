"""What travels from a working tree, what a build makes of it, and what it inherits."""

import io
import os
import subprocess
import sys
import sysconfig
import tarfile
import time
from pathlib import Path

import pytest

from benchfleet.agent.builds import archive, build_products, environment
from benchfleet.agent.projects import omissions
from benchfleet.orchestrator.services.sources.checkout import Checkout
from benchfleet.orchestrator.store.database import Database
from support import needs
from support.projects import fixed

ELF = "\x7fELF and so on"
# In parts, so that no scanner takes this file for one with secrets.
PRIVATE_KEY = "-----BEGIN " + "RSA PRIVATE KEY-----\nabc\n"
GITHUB_TOKEN = "ghp" + "_" + "a1" * 18

SECRETS = {
    ".env": "A=1",
    "deploy/.env.production": "A=1",
    "id_ed25519": "",
    ".aws/config": "",
    "gcp-credentials.json": "{}",
    "innocent.dat": PRIVATE_KEY,
    "upload.py": f'log_in("{GITHUB_TOKEN}")',
    "local_settings.py": 'API_KEY = "0a1b2c3d4e5f6a7b8c9d"',
    "src/config.py": 'DB_PASSWORD = "hunter22"',
    "account.json": '{"user": "me", "password": "hunter22", "port": 1}',
    "setenv.sh": "export DEPLOY_TOKEN=0a1b2c3d4e5f6a7b8c9d\n",
    "app.yaml": "database:\n  password: hunter22\n",
    "app.ini": "url = postgresql://me:hunter2@db/x",
    "long.ini": "AUTH_TOKEN=" + "a1" * 400,
    "#.env#": "A=1",
    "terraform.tfstate.backup": "{}",
    ".bash_history": "ls",
    "punctuated.ini": "password = !hunter22",
    "spaced.yaml": 'password: "correct horse"',
    "connection.cfg": "main=Server=x;Password=hunter22;",
    "server.config": "<password>hunter22</password>",
    "django_local.py": "SECRET_KEY = 'a#(b$c9!x_y2z@k1m^n3p'",
    "argument.py": "Client(api_key='0a1b2c3d4e5f6a7b8c9d')",
    "annotated.py": "API_KEY: str = '0a1b2c3d4e5f6a7b8c9d'",
    "item.py": "environ['API_KEY'] = '0a1b2c3d4e5f6a7b8c9d'",
    "address.py": "connect('postgresql://me:0a1b2c3d4e5f6a7b8c9d@db/x')",
    "call.sh": "curl -H 'Authorization: Bearer 0a1b2c3d4e5f6a7b8c9d'",
    "trial.ipynb": r'["api_key = \"0a1b2c3d4e5f6a7b8c9d\"\n"]',
}
PRODUCTS = {
    "tool": ELF,
    "src/main.o": "",
    "version.h": "",
    "out/CMakeCache.txt": "",
    "out/generated.c": "",
    "CMakeFiles/x.make": "",
    ".ninja_log": "",
    "target/CACHEDIR.TAG": "",
    "target/release/a.d": "",
    "build/lib/deleted.py": "",
    "x.egg-info/SOURCES.txt": "",
    "env/pyvenv.cfg": "",
    "env/lib/a.py": "",
    ".hypothesis/examples/a": "",
}
UNUSED = {"gate.md": "", "gate.xml": "", "notes.txt": "", "src/TODO.md": "", "ci-out/a.json": ""}
SOURCES = {
    "src/secrets.py": "token = lexer.next_token()\npassword = arguments.password\n",
    "src/bench_hash.py": 'PASSWORD = "correct-horse"',
    "src/key.c": 'const char *key = "0123456789abcdef0123";',
    "src/vocabulary.json": '{\n"unk_token": "<unk>",\n"key": "0123456789abcdef0123"\n}',
    "internal/build/build.go": "",
    "sub/CMakeLists.txt": "",
    "input.txt": "",
    "corpus/one.json": "",
    "corpus/two.md": "",
    "table.tsv": "",
    "src/pem.py": 'HEADER = "-----BEGIN ' + 'PRIVATE KEY-----"',
    "ci.yaml": 'password: ${{ secrets.DB }}\nother_password: "$PASSWORD"',
}


def names_in(packed):
    return set(tarfile.open(fileobj=io.BytesIO(packed.archive)).getnames())


@pytest.fixture
def project(repo):
    tracked = {
        "Makefile": "version.h:\n\tdate > version.h\nsrc/key.c: src/key.h\n",
        "src/main.py": 'open("input.txt"); glob("corpus/*"); glob("*.tsv")',
        ".github/workflows/ci.yml": "run: benchfleet gate --markdown gate.md",
    }
    return repo(fixed(a=1) | tracked)


def test_new_sources_travel_and_all_else_is_named_as_left_out(project, caplog):
    clean = Checkout(project.folder).on_branch(None, None)
    project.write(SECRETS | PRODUCTS | UNUSED)
    Database(f"sqlite:///{project.folder}/history").close()
    project.git("init", "cloned")
    assert Checkout(project.folder).on_branch(None, None) == clean and clean.source.feeds_history
    assert Checkout(project.folder).pack(project.first).archive == clean.archive
    for name in [*SECRETS, *PRODUCTS, *UNUSED, "data: history", "cloned", "git add"]:
        assert name in caplog.text

    caplog.clear()
    project.write(SOURCES)
    packed = Checkout(project.folder).on_branch(None, None)
    assert names_in(packed) - names_in(clean) == SOURCES.keys()
    assert packed.source.dirty and not packed.source.feeds_history
    assert all(name in caplog.messages[0] for name in SOURCES)
    assert "will not join the history" in caplog.messages[-1]

    project.git("add", ".env", "tool")
    assert {".env", "tool"} <= names_in(Checkout(project.folder).pack(None))


def test_a_submodule_is_searched_as_its_parent_is(project, repo):
    project.git("submodule", "add", repo({"a.py": ""}, "inner").folder, "inner")
    project.commit({})
    project.write({"inner/.env": "A=1"})
    assert not Checkout(project.folder).pack(None).source.dirty
    project.write({"inner/b.py": ""})
    packed = Checkout(project.folder).pack(None)
    assert packed.source.dirty and {"inner/a.py", "inner/b.py"} <= names_in(packed)
    assert "inner/.env" not in names_in(packed)


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_status_hides_is_a_change(project, mark):
    project.git("update-index", mark, "src/main.py")
    assert not Checkout(project.folder).pack(None).source.dirty
    project.write({"src/main.py": "other"})
    assert Checkout(project.folder).pack(None).source.dirty


@pytest.mark.parametrize("stale", ["table.h", "table.bin"])
@pytest.mark.parametrize("state", ["untracked", "tracked", "committed", "added with the edit"])
def test_make_does_not_take_an_old_product_for_a_new_one(repo, tmp_path, state, stale):
    rules = "all: table.h table.bin\n%.h: %.def\n\tcp $< $@\n%.bin: %.def\n\tcp $< $@\n"
    project = repo(fixed(a=1) | {"Makefile": rules, "table.def": "old"})
    product = {stale: ELF if stale == "table.bin" else "old"}
    if state in ("tracked", "committed"):
        project.commit(product)
    project.write({"table.def": "new"})
    project.write(product)  # So even in the checkout it looks up to date.
    commit = project.commit({}) if state in ("committed", "added with the edit") else None
    archive.unpack(Checkout(project.folder).pack(commit).archive, tree := tmp_path / "tree")
    subprocess.run([needs.program("make", "make"), "-s"], cwd=tree, check=True)
    assert (tree / stale).read_text() == "new"


def test_sources_are_newer_than_anything_built_before(project, tmp_path):
    project.commit({"src/later.py": ""})
    packed = Checkout(project.folder).pack(None)
    (earlier := tmp_path / "in a shared cache").touch()
    archive.unpack(packed.archive, tree := tmp_path / "tree")
    times = [(tree / name).stat().st_mtime_ns for name in names_in(packed)]
    assert earlier.stat().st_mtime_ns <= min(times) < max(times) <= time.time_ns()


def test_a_committed_cmake_cache_is_not_used(repo):
    project = repo({"CMakeLists.txt": "", "build/CMakeCache.txt": "", "build/CMakeFiles/a": ""})
    removed = build_products.forget_configuration(project.folder.resolve())
    assert removed == ["build/CMakeCache.txt", "build/CMakeFiles"]
    assert not list((project.folder / "build").iterdir())


POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({".gitattributes": "large export-ignore\n", "large/a.py": ""}, "export-ignore (large)"),
        ({"a/.gitattributes": "*.py -text export-ignore\n"}, "a/.gitattributes"),
        ({"data.bin": POINTER}, "data.bin, which is in Git LFS"),
        ({}, "inner/, which is a submodule"),
        ({".gitattributes": "/.github export-ignore\n# a export-ignore\nb -export-ignore\n"}, ""),
    ],
)
def test_what_git_archive_leaves_out_is_noticed(repo, tmp_path, files, expected):
    project = repo(fixed(a=1) | files)
    if not files:
        project.git("submodule", "add", repo({"a.py": ""}, "inner").folder, "inner")
        project.commit({})

    def lacking(name, snapshot):
        archive.unpack(snapshot, tmp_path / name)
        return "; ".join(omissions.of_git_archive(snapshot, tmp_path / name))

    def output(command):
        return subprocess.check_output(command, shell=True, cwd=project.folder)

    for revision in ("HEAD", "HEAD^{tree}"):
        found = lacking(revision, output(f"git archive --format=tar.gz '{revision}'"))
        assert expected in found and bool(found) == bool(expected)
    assert not lacking("ours", Checkout(project.folder).pack(None).archive)
    listed = output("git ls-files -z --recurse-submodules | tar -czf - --null -T -")
    assert not lacking("listed", listed)


SETTINGS = {
    "GOPRIVATE": "example.com/*",
    "GONOSUMDB": "example.com/*",
    "GOFLAGS": "-mod=mod",
    "TOKENIZERS_PARALLELISM": "false",
    "MAX_TOKENS": "4096",
    "NUM_KEYS": "1000000",
    "KEY_TYPE": "ed25519",
    "PGO_PROFILE": "/a/b",
    "INPUT_SIZE": "large",
    "RAY_USAGE_STATS_ENABLED": "0",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
    "GIT_CONFIG_KEY_0": "url.ssh://git@example.com/.insteadOf",
    "GIT_SSH_COMMAND": "ssh -F /a",
    "LD_LIBRARY_PATH": "/a:" * 10_000,
}
SECRET_VARIABLES = {
    "NPM_TOKEN": "hush",
    "TOKEN_FOR_UPLOADS": "hush",
    "PGPASSWORD": "123456",
    "AWS_SECRET_ACCESS_KEY": "hush",
    "SSH_AUTH_SOCK": "/a",
    "PLAIN": GITHUB_TOKEN,
    "SIGNING": PRIVATE_KEY,
    "HUGE": "a" * 100_000,
}


def test_only_secrets_are_withheld_and_each_is_named(monkeypatch):
    addresses = {
        "UV_DEFAULT_INDEX": "https://me:hush@index.example.com/simple",
        "GOPROXY": "https://hush@a.example.com,https://b.example.com",
    }
    others = {"GIT_DIR": "/a", "BENCHFLEET_DB": "hush", "GITHUB_ENV": "/a", "WANTED_TOKEN": "t"}
    given = SETTINGS | SECRET_VARIABLES | addresses | others | {environment.KEEP: "WANTED_TOKEN"}
    monkeypatch.setattr(os, "environ", given)
    passed = environment.without_secrets()
    said = environment.what_is_withheld(passed)
    del passed["BENCHFLEET_WITHHELD"]
    assert passed == SETTINGS | {
        "UV_DEFAULT_INDEX": "https://index.example.com/simple",
        "GOPROXY": "https://a.example.com,https://b.example.com",
        "WANTED_TOKEN": "t",
    }
    assert all(name in said for name in [*SECRET_VARIABLES, *addresses, "GITHUB_*"])


@pytest.fixture
def debians_python():
    """Return the interpreter of Debian 12 and Raspberry Pi OS, which lacks what 3.11.4 gained."""
    python, asking = Path("/usr/bin/python3.11"), "import sys; print(sys.version_info < (3, 11, 4))"
    is_early = python.exists() and b"True" in subprocess.check_output([python, "-c", asking])
    if not is_early or sys.version_info[:2] != (3, 11):
        pytest.skip("needs Debian 12's python3, and libraries for Python 3.11")
    return python


@pytest.fixture
def on_debians_python(debians_python, tmp_path):
    """Return the `python` of an environment of that interpreter, which borrows our libraries."""
    subprocess.run([debians_python, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    borrowing = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
    (tmp_path / "env/lib/python3.11/site-packages/borrowed.pth").write_text(borrowing)
    return tmp_path / "env/bin/python"


def test_a_gate_and_an_upload_work_on_debians_own_python(repo, on_debians_python):
    project = repo(fixed(a=1))
    project.write(fixed(a=2))
    script = """if True:
        import pathlib, sys, tempfile
        from benchfleet.orchestrator.cli.main import main
        from benchfleet.orchestrator.services import uploads
        with tempfile.TemporaryDirectory() as folder:
            packed = uploads._pack(pathlib.Path("values.csv"))
            assert uploads.unpack(*packed, pathlib.Path(folder)).is_file()
        main()
    """
    command = [on_debians_python, "-c", script, "gate", "--base", "main", "--explain", "0"]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert done.returncode == 1 and "regressed" in done.stdout, done.stdout + done.stderr
