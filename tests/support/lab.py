"""A real fleet on one machine: each host is a network namespace, and none has a route out.

It needs root. The hosts share a bridge, which is in a namespace of its own too.
"""

import itertools
import os
import secrets
import signal
import subprocess
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from benchfleet.agent.cluster.addresses import DEFAULT_PORT
from benchfleet.orchestrator.store.database import Database
from support.commands import BENCHFLEET, alive, command_line, wait_until
from support.postgres import Postgres

WORKER = "workers/start.py"


def ip(*arguments):
    return subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True).stdout


class Host:
    def __init__(self, lab, name, number):
        self.name, self.address, self._link = name, f"10.77.0.{number}", f"v{number}"
        self.namespace, self._switch = f"{lab.switch}-{name}", lab.switch
        self.prefix = ["ip", "netns", "exec", self.namespace]
        self.folder = lab.folder / name
        self.folder.mkdir()
        (self.folder / "cache").symlink_to(lab.cache)
        self.service, self.program = None, lab.program
        ip("netns", "add", self.namespace)
        ip(
            "-n",
            lab.switch,
            "link",
            "add",
            self._link,
            "type",
            "veth",
            "peer",
            "eth0",
            "netns",
            self.namespace,
        )
        ip("-n", self.namespace, "address", "add", f"{self.address}/24", "dev", "eth0")
        for link in ("lo", "eth0"):
            ip("-n", self.namespace, "link", "set", link, "up")
        self.plug()

    def plug(self):
        ip("-n", self._switch, "link", "set", self._link, "master", "bridge0", "up")

    def unplug(self):
        """Packets vanish without a word, as in a real partition."""
        ip("-n", self._switch, "link", "set", self._link, "nomaster")

    def environment(self, **more):
        of_host = {
            "BENCHFLEET_HOME": str(self.folder),
            "BENCHFLEET_HOST_LOCK": str(self.folder / "lock"),
        }
        return os.environ | of_host | more

    def start(self, *arguments, **variables):
        """Start this host's one service; with no arguments, again, with any more variables."""
        self._command = (arguments, variables) if arguments else self._command
        with (self.folder / "log").open("a") as log:
            command = [*self.prefix, self.program, *map(str, self._command[0])]
            self.service = subprocess.Popen(
                command,
                stdout=log,
                stderr=log,
                cwd=self.folder,  # Ray puts it on the workers' import path.
                env=self.environment(**self._command[1] | variables),
            )

    def stop(self, how=signal.SIGTERM):
        self.service.send_signal(how)
        return self.service.wait(60)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def processes(self, containing=""):
        found = []
        for pid in ip("netns", "pids", self.namespace).split():
            with suppress(psutil.NoSuchProcess):
                found.append(psutil.Process(int(pid)))
        return [process for process in alive(found) if containing in command_line(process)]


class Lab:
    """PostgreSQL on one host and `serve` on another. Clients use the database's socket."""

    def __init__(self, folder, cache, database_disk="/tmp", program=BENCHFLEET):
        self._database_disk, self.program = database_disk, program
        self.folder, self.cache, self.hosts = folder, cache, {}
        self.switch, self._numbers = f"bf{secrets.token_hex(3)}", itertools.count(1)
        self.postgres = self.database = None
        self.token = folder / "token"

    def __enter__(self):
        ip("netns", "add", self.switch)
        try:
            ip("-n", self.switch, "link", "add", "bridge0", "up", "type", "bridge")
            store = self.host("db")
            self.postgres = Postgres(
                store.address, store.prefix, durable=True, under=self._database_disk
            )
            self.url = self.postgres.new_database()
            self._name = urlsplit(self.url).path[1:]
            if self.program == BENCHFLEET:  # Another version makes its own schema.
                self.database = Database(self.url)
            self.network_url = f"postgresql://postgres@{store.address}/{self._name}"
            self.head = self.host("head")
            self.address = f"{self.head.address}:{DEFAULT_PORT}"
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for host in self.hosts.values():
            if host.service and host.service.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    host.stop()
        if self.database:
            self.database.close()
        if self.postgres:
            self.postgres.close()
        for host in self.hosts.values():
            for process in host.processes():  # All that is in the namespace was started here.
                process.kill()
            ip("netns", "delete", host.namespace)
        ip("netns", "delete", self.switch)

    def host(self, name):
        self.hosts[name] = Host(self, name, next(self._numbers))
        return self.hosts[name]

    def serve(self, *options, **variables):
        self.head.start(
            "serve",
            "--host",
            self.head.address,
            "--token-file",
            self.token,
            *options,
            BENCHFLEET_DB=self.network_url,
            **variables,
        )
        wait_until(lambda: "agent --join" in self.head.log or self.head.service.poll())
        assert self.head.service.poll() is None, self.head.log

    def join(self, name, *options):
        host = self.host(name)
        host.start(
            "agent", "--join", self.address, "--token-file", self.token, "--name", name, *options
        )
        return host

    def wait_online(self, *names, seconds=180):
        def online():
            served = "SELECT 1 FROM leases WHERE name = 'fleet' AND expires_at > now()"
            rows = self.query(f"SELECT name FROM nodes WHERE online AND EXISTS ({served})")
            return {name for (name,) in rows}

        wait_until(lambda: online() >= set(names), seconds, every=0.3)

    def accept_any_noise(self):
        """These hosts disturb each other, so their work could be put off for minutes."""
        self.query("""UPDATE rounds SET noise = '{"load": 1, "steal": 1, "jitter": 99}'""")

    def query(self, statement):
        return self.postgres.execute(statement, self._name)


class WorkerWatch(threading.Thread):
    """Notes the most workers that any one host has had at once."""

    def __init__(self):
        super().__init__(daemon=True)
        self.most, self.done = Counter(), threading.Event()
        self.start()

    def run(self):
        while not self.done.wait(0.2):
            # Those that measure; a probe has no target.
            seen = []
            for process in psutil.process_iter():
                with suppress(OSError):
                    if (
                        WORKER in command_line(process)
                        and os.getsid(process.pid) == process.pid  # Its keeper.
                        and "NUMBA_CPU_NAME" in Path(f"/proc/{process.pid}/environ").read_text()
                    ):
                        seen.append((process, Path(f"/proc/{process.pid}/ns/net").stat().st_ino))
            self.most |= Counter(namespace for process, namespace in seen if alive([process]))

    def most_on(self, host):
        return self.most[Path("/run/netns", host.namespace).stat().st_ino]
