"""Who can read the files that benchfleet keeps."""

import os
import shutil
import stat

import pytest

from benchfleet.agent.folders import cache_folder, data_folder
from benchfleet.orchestrator.model.nodes import Level
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.store import leases
from benchfleet.orchestrator.store.database import Database
from support import in_process, needs

RELEASED = needs.REPOSITORY / "tests/releases/0.1.0.db"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode) & 0o777


@pytest.fixture(autouse=True)
def usual_user(tmp_path, monkeypatch):
    """The default folders, and the umask that lets everybody read."""
    monkeypatch.delenv("BENCHFLEET_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    before = os.umask(0o022)
    yield
    os.umask(before)


def test_everything_new_is_private(tmp_path):
    with Database() as database:
        with database.writing() as transaction:
            leases.take(transaction, "a lease", "a holder", 1)
        leases.renew(database, "a lease", "a holder", 1)
        in_process.benchfleet("db", "backup", backup := tmp_path / "backup.db")
        files = list(data_folder().iterdir())
        assert data_folder() / "benchfleet.db-wal" in files
        assert {mode(file) for file in [*files, backup]} == {0o600}
    assert mode(data_folder()) == mode(cache_folder()) == 0o700


def test_what_an_earlier_release_made_becomes_private():
    folders = data_folder(), cache_folder()
    for name in ("benchfleet.db", "benchfleet.db.schema-0000"):
        shutil.copyfile(RELEASED, folders[0] / name)
    for folder in folders:
        folder.chmod(0o755)
    Database().close()
    assert {mode(file) for file in data_folder().iterdir()} == {0o600}
    assert mode(data_folder()) == mode(cache_folder()) == 0o700


@pytest.mark.parametrize(("before", "after"), [(0o664, 0o660), (0o660, 0o660), (0o640, 0o640)])
def test_a_group_keeps_the_rights_that_it_was_given(before, after, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHFLEET_HOME", str(lab := tmp_path / "lab"))
    lab.mkdir()
    shutil.copyfile(RELEASED, lab / "benchfleet.db").chmod(before)
    with Database() as database:
        leases.renew(database, "a lease", "a holder", 1)
        assert {mode(file) for file in lab.iterdir()} == {after}
    assert mode(lab) == 0o755


def test_a_new_database_in_a_setgid_folder_is_its_groups_too(tmp_path):
    os.umask(0o002)
    (lab := tmp_path / "lab").mkdir()
    lab.chmod(0o2775)
    Database(lab / "lab.db").close()
    assert mode(lab / "lab.db") == 0o660


def test_a_database_that_the_user_placed_keeps_its_rights_and_doctor_warns(tmp_path, monkeypatch):
    Database(file := tmp_path / "lab.db").close()
    file.chmod(0o644)
    monkeypatch.setattr(stat, "S_IXOTH", stat.S_IXUSR)  # As if others could enter pytest's folder.
    with Lab(f"sqlite:///{file}") as lab:
        warnings = [check for check in lab.doctor.of_the_lab() if check.level == Level.WARNING]
    assert mode(file) == 0o644
    assert any("chmod o=" in check.advice for check in warnings)
