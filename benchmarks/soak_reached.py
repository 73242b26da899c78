"""The part of soak.py in which a board and Slurm's nodes work under faults."""

import sys
import time
from collections import Counter
from contextlib import suppress

import psutil

from support import sshd
from support.boards import Armv7Board
from support.commands import as_json, benchfleet, command_line, wait_until
from support.slurm import Slurm

CASES = ("bandwidth/read/16KiB", "bandwidth/copy/16KiB")
SLURM_NODES = ("n1", "n2", "n3")
_OPEN = "SELECT DISTINCT name FROM jobs JOIN nodes ON nodes.id = node_id "
_OPEN += "WHERE state IN ('queued', 'running')"


class Faults:
    """Each method returns the node that it has hit."""

    def __init__(self, lab, board, slurm, chance):
        self._lab, self._board, self._slurm, self._chance = lab, board, slurm, chance

    def cut_the_connection(self):
        if self._chance.random() < 0.25:  # Without a word, and for longer than ssh waits.
            self._lab.hosts["board"].unplug()
            time.sleep(25)
            self._lab.hosts["board"].plug()
        else:
            for process in wait_until(lambda: self._lab.hosts["driver"].processes("BatchMode")):
                with suppress(psutil.Error):
                    process.kill()
        return "board"

    def reboot_the_board(self):
        self._board.reboot()
        return "board"

    def cancel_a_slurm_job(self):
        jobs = wait_until(lambda: self._slurm.jobs("RUNNING"), every=0.5)
        self._slurm.run("scancel", jobs[node := self._chance.choice(sorted(jobs))])
        return node


def soak(lab, count, chance):
    """Return what was left behind. The caller checks the database."""
    driver, of_board = lab.host("driver"), lab.host("board")
    path = sshd.client(lab.folder, driver.prefix)
    slurm = Slurm(lab, **dict.fromkeys(SLURM_NODES, "any"))
    lab.head.stop()
    lab.head.start(**slurm.variables)
    with Armv7Board(lab.folder, of_board.prefix, of_board.address) as board:
        joining = "--join", lab.address, "--token-file", lab.token, "--name", "board"
        driver.start("agent", *joining, "--target", board.url, PATH=path)
        lab.wait_online("board")
        there = {"prefix": lab.head.prefix, "env": lab.head.environment(**slurm.variables)}
        benchfleet("nodes", "add", "slurm:bench", "--db", lab.url, **there)
        _inflict(lab, Faults(lab, board, slurm, chance), count, chance)
        wait_until(lambda: lab.accept_any_noise() or not lab.query(_OPEN), 900, every=1)
        wait_until(lambda: not slurm.jobs(), every=1)
        driver.stop()
        time.sleep(35)  # A runner whose connection was cut without a word ends after 30 s.
        on_board = board.shell("ps | grep [b]enchfleet; find /tmp -type f").splitlines()
    hosts = (driver, *slurm.hosts)
    processes = (command_line(process) for host in hosts for process in host.processes())
    kept = ("/store/", "/program-", "/benchfleet.lock")  # What is copied only once, and the lock.
    return {
        "left on the board": [
            line for line in on_board if not (line.startswith("/") and any(map(line.count, kept)))
        ],
        "processes left on hosts": [line for line in processes if "slurmd" not in line],
    }


def _inflict(lab, faults, count, chance):
    def keep_busy():
        lab.accept_any_noise()
        for node in {"board", *SLURM_NODES} - {name for (name,) in lab.query(_OPEN)}:
            as_json(
                "run", "--built-in", *CASES, "--on", f"node={node}", "--no-wait", "--db", lab.url
            )

    def rounds_of(node):
        keep_busy()
        return lab.query(
            f"SELECT count(*) FROM rounds JOIN nodes ON nodes.id = node_id WHERE name = '{node}'"
        )

    names, done = [name for name in vars(Faults) if name[0] != "_"], Counter()
    for _ in range(count):
        keep_busy()
        time.sleep(chance.uniform(0, 3))
        node = getattr(faults, name := chance.choice(names))()
        done[name] += 1
        print(done.total(), name, file=sys.stderr)
        if done.total() % 3 == 0 or node == "board":  # Five losses in a row would fail a job.
            before = rounds_of(node)
            wait_until(lambda node=node, before=before: rounds_of(node) > before, 600, every=1)
    print(
        dict(done),
        "rounds run again:",
        lab.query("SELECT count(*) FROM jobs, regexp_matches(log, 'was lost', 'g')")[0][0],
    )
