"""A SQLite database on a network file system, on a full disk, and behind a long writer."""

import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchfleet.agent import file_systems
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.folders import cache_folder
from benchfleet.orchestrator.fleet import queue
from benchfleet.orchestrator.jobs import KernelRun
from benchfleet.orchestrator.store import leases, runs, schema, sqlite_file
from benchfleet.orchestrator.store.database import Database
from support import needs
from support.commands import BENCHFLEET, wait_until
from support.simulation import lab_of, read, submit

RELEASED = needs.REPOSITORY / "tests/releases/0.1.0.db"


@pytest.fixture
def file(tmp_path):
    Database(tmp_path / "test.db").close()
    return tmp_path / "test.db"


@pytest.fixture
def mount(monkeypatch):
    """Call it with a folder and a kind of file system, and the system says that it is mounted."""
    mounts = [SimpleNamespace(mountpoint="/", fstype="ext4")]
    monkeypatch.setattr(file_systems.psutil, "disk_partitions", lambda all: mounts)
    return lambda folder, kind: mounts.append(SimpleNamespace(mountpoint=str(folder), fstype=kind))


def journal_mode(file):
    with closing(sqlite3.connect(file)) as connection:
        return connection.execute("PRAGMA journal_mode").fetchone()[0]


@contextmanager
def another_writer(file):
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def test_the_nearest_and_latest_mount_decides(mount, tmp_path):
    mount("/home", "autofs")
    mount("/home", "nfs4")
    mount("/home/scratch", "xfs")
    (tmp_path / "link").symlink_to("/home/ann")
    paths = ["/homely", "/home/ann/db", "/home/scratch/db", tmp_path / "link"]
    assert [file_systems.is_local(Path(path)) for path in paths] == [True, False, True, False]


def test_on_nfs_a_database_leaves_wal_with_all_its_rows_and_never_goes_back(mount, file):
    with Database(file) as database:
        run = submit(database, KernelRun())
        (shared := file.with_name("shared")).mkdir()
        for suffix in ("", "-wal"):  # As a crash leaves them.
            shutil.copy(f"{file}{suffix}", shared)
    assert journal_mode(file) == "wal"
    for kind in ("nfs", "ext4"):  # A client opens it, and then the file server.
        mount(shared, kind)
        with Database(shared / file.name) as database:
            assert read(database, runs.get, run).state == "queued"
        assert journal_mode(shared / file.name) == "delete"


def test_on_nfs_a_database_that_is_open_in_wal_mode_is_refused(mount, file, monkeypatch):
    monkeypatch.setattr(sqlite_file, "_TRIES_TO_LEAVE_WAL", 1)
    mount(file.parent, "nfs")
    with another_writer(file), pytest.raises(BenchfleetError, match="stop that program"):
        Database(file)


def test_hosts_that_share_a_home_have_a_cache_each(mount, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHFLEET_HOME", str(tmp_path / "shared"))
    mount(tmp_path, "lustre")
    folders = set()
    for host in ("a", "b", "a"):
        monkeypatch.setattr("socket.gethostname", lambda host=host: host)
        folders.add(cache_folder())
    assert len(folders) == 2


@pytest.mark.parametrize("kind", ["ext4", "nfs"])
def test_leases_are_renewed_while_another_command_holds_the_write_lock(kind, mount, file):
    mount(file.parent, kind)
    with Database(file) as database:
        live, killed = (submit(database, KernelRun(), local=True) for _ in range(2))
        with database.writing() as transaction:
            for name in (leases.FLEET, leases.of_run(live), leases.of_run(killed)):
                leases.take(transaction, name, "holder", -1)
        lab = lab_of(database)
        with another_writer(file):
            assert not lab.monitoring.coordinator_is_up()
            leases.renew(database, leases.FLEET, "holder", 600)
            lab.runs.attend(live, "holder")
            lab.runs.attend(killed, "someone else")
            assert lab.monitoring.coordinator_is_up()
            assert [lab.runs.get(run).reason for run in (live, killed)] == [None, runs.KILLED]
        with database.writing() as transaction:
            assert not leases.take(transaction, leases.FLEET, "a second server", 600)
            leases.release(transaction, leases.FLEET, "holder")
        queue.cancel(database, live, "enough")
        assert not lab.monitoring.coordinator_is_up() and not list(file.parent.glob("*.lease-*"))


def test_an_upgrade_waits_for_a_lease_that_was_renewed(file, monkeypatch):
    with Database(file) as database:
        with database.writing() as transaction:
            leases.take(transaction, leases.FLEET, "the server", -1)
        leases.renew(database, leases.FLEET, "the server", 600)
    monkeypatch.setattr(schema, "HEAD", "9000")
    with pytest.raises(BenchfleetError, match="while the server uses it"):
        Database(file)
    assert not list(file.parent.glob("*.schema-*"))


def test_a_writer_waits_for_as_long_as_another_writes_and_says_so(file, monkeypatch, caplog):
    monkeypatch.setattr(sqlite_file, "_PATIENCE", 0)
    monkeypatch.setattr(sqlite_file, "_TRY_SECONDS", 0)
    with Database(file) as database:
        waiting = threading.Thread(target=submit, args=(database, KernelRun()))
        with another_writer(file):
            waiting.start()
            wait_until(lambda: "waiting for another command" in caplog.text)
        waiting.join()
        assert len(read(database, runs.list_open)) == 1


def test_an_interrupted_upgrade_leaves_the_database_and_no_backup(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    file = shutil.copyfile(RELEASED, tmp_path / "old.db")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(schema, "_migrate", interrupt)
        Database(file)
    assert not list(tmp_path.glob("*.schema-*"))
    Database(file).close()
    assert [path.name for path in tmp_path.glob("*.schema-*")] == ["old.db.schema-0001"]


@pytest.mark.full
@pytest.mark.parametrize(
    "command",
    [
        "cp {released} disk/old.db && {benchfleet} runs --db sqlite:///disk/old.db",
        "{benchfleet} db backup disk/copy.db",
        "{benchfleet} db export disk/copy.db",
        "TMPDIR=$PWD/disk {benchfleet} db restore {released}",
        "{benchfleet} db restore {released} --db sqlite:///disk/new.db",
        "{benchfleet} runs --format json > /dev/full",
    ],
)
def test_a_full_disk_gives_one_line_and_leaves_no_part_of_a_copy(command, tmp_path):
    needs.namespaces()
    Database().close()
    (tmp_path / "disk").mkdir()
    command = command.format(benchfleet=BENCHFLEET, released=RELEASED)
    script = f"mount -t tmpfs -o size=280k tmpfs disk && {command}; echo $?; ls disk"
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    status, *left = done.stdout.split()
    assert (status, done.stderr.count("\n")) == ("3", 1), done.stderr
    assert all(name.endswith(("old.db", "new.db", "-lock", "-wal", "-shm")) for name in left)
