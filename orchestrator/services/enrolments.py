"""Adds machines to the fleet, upgrades them and removes them. It runs on the server."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from benchfleet.agent.cluster.access import Access
from benchfleet.agent.cluster.addresses import LOOPBACK
from benchfleet.agent.cluster.settings import NAME, AgentSettings, check_name
from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.agent.ssh import SshHost
from benchfleet.orchestrator.fleet import server
from benchfleet.orchestrator.fleet.enrolling import hosts, slurm
from benchfleet.orchestrator.fleet.enrolling.hosts import Survey
from benchfleet.orchestrator.fleet.enrolling.packages import Say
from benchfleet.orchestrator.fleet.lease import Lease
from benchfleet.orchestrator.model.enrolments import SLURM, Changes, Enrolment, Head
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.store import enrolments, leases, nodes
from benchfleet.orchestrator.store.database import Transaction, now

T = TypeVar("T")
_AT_ONCE = 16  # Hosts.
_ONLINE_SECONDS = 180  # From joining, for a slow machine to describe itself.


class Enrolments(Service):
    def add(self, addresses: Sequence[str], how: Enrolment, name: str | None, say: Say) -> Changes:
        """Enrol machines, each ssh://HOST or slurm:PARTITION, with the settings in `how`."""
        addresses = list(dict.fromkeys(map(_normalised, addresses)))
        partitions = [address for address in addresses if address.startswith(SLURM)]
        over_ssh = [address for address in addresses if address not in partitions]
        _check_options(how, name, partitions, over_ssh)
        head, failures = self._head(), list[str]()
        if head.has_own_tls != bool(how.tls):
            raise BadInput("give --tls, with a folder on the nodes, if and only if `serve` has it")

        def enrol(address: str, say: Say) -> list[str]:
            return self._add_partition(replace(how, address=address), say)

        added = _on_each(partitions, enrol, say, failures)
        surveys = _on_each(
            over_ssh, lambda address, _: _survey(head, replace(how, address=address)), say, failures
        )
        names = self._names(surveys, name)

        def install(address: str, say: Say) -> list[str]:
            wanted = replace(how, address=address)
            self._enrol(names[address], wanted)
            self._install(head, names[address], wanted, surveys[address], say)
            return [names[address]]

        added |= _on_each(list(surveys), install, say, failures)
        return Changes([name for names in added.values() for name in names], failures)

    def upgrade(self, chosen: Sequence[str], say: Say) -> Changes:
        """Give nodes, by default all that were added over ssh, this server's version and token."""
        head, enrolled, failures = self._head(), self._chosen(chosen), list[str]()

        def upgrade(name: str, say: Say) -> None:
            self._install(head, name, enrolled[name], _survey(head, enrolled[name]), say)

        over_ssh = [name for name, how in enrolled.items() if not how.partition]
        if enrolled.keys() - over_ssh:
            say("Slurm's nodes need no upgrade: each job runs the benchfleet that is there then.")
        return Changes(list(_on_each(over_ssh, upgrade, say, failures)), failures)

    def remove(self, chosen: Sequence[str], say: Say) -> Changes:
        enrolled, failures = self._chosen(chosen), list[str]()

        def remove(name: str, say: Say) -> None:
            if not enrolled[name].partition:
                hosts.remove(SshHost.parse(enrolled[name].address), name)
            with self._database.writing() as transaction:
                enrolments.remove(transaction, name)
            say("removed and retired; its results stay")

        return Changes(list(_on_each(list(enrolled), remove, say, failures)), failures)

    def _head(self) -> Head:
        with self._database.reading() as transaction:
            head = enrolments.head(transaction)
        if not head:
            raise BenchfleetError("no server uses this database: start `benchfleet serve` first")
        if head.version != server.INSTALLED:
            raise BadInput(
                f"the server has {head.version}, and this command has {server.INSTALLED}"
            )
        return head

    def _chosen(self, words: Sequence[str]) -> dict[str, Enrolment]:
        """Return the enrolled nodes with those names or addresses, or all."""
        with self._database.reading() as transaction:
            enrolled = enrolments.every(transaction)
        chosen = {} if words else enrolled
        for word in (_normalised(word) if ":" in word else word for word in words):
            if not (
                found := {
                    name: how for name, how in enrolled.items() if word in (name, how.address)
                }
            ):
                raise BadInput(
                    f'"{word}" was not added with `nodes add`. To leave a node out whose agent '
                    "you started yourself, use `nodes retire`"
                )
            chosen |= found
        return chosen

    def _names(self, surveys: Mapping[str, Survey], given: str | None) -> dict[str, str]:
        """Name each host as before, else as it calls itself, or by its address if others do too."""
        enrolled = self._chosen(())
        known = {how.address: name for name, how in enrolled.items()}
        uses = Counter([*enrolled, *(found.host_name for found in surveys.values())])
        names = {}
        for address, found in surveys.items():
            name = found.host_name
            is_fit = (
                uses[name] == 1 and NAME.fullmatch(name) and name.lower() not in nodes.STOCK_NAMES
            )
            names[address] = (
                given or known.get(address) or (name if is_fit else SshHost.parse(address).name)
            )
        return names

    def _enrol(self, name: str, how: Enrolment) -> None:
        check_name(name)
        with self._database.writing() as transaction:
            for other, old in enrolments.every(transaction).items():
                if (other == name) != (old.address == how.address):
                    raise BenchfleetError(
                        f"{old.address} is the node {other} already: remove that one first"
                    )
            enrolments.add(transaction, name, how)

    def _add_partition(self, how: Enrolment, say: Say) -> list[str]:
        assert how.partition
        how = replace(how, sbatch=[*how.sbatch, f"--partition={how.partition}"])
        names = [node.name for node in slurm.usable(str(how.partition), how.sbatch)]
        with self._database.writing() as transaction:
            enrolled = enrolments.every(transaction)
            for name in names:
                check_name(name)
                if name in enrolled and not enrolled[name].partition:
                    raise BenchfleetError(f"{name} was added over ssh: remove it first")
                labels = {"partition": str(how.partition), **how.labels}
                enrolments.add(transaction, name, replace(how, labels=labels))
        say(f"added {len(names)}; each is asked of Slurm when work waits for it")
        return names

    def _install(self, head: Head, name: str, how: Enrolment, found: Survey, say: Say) -> None:
        host, archives = SshHost.parse(how.address), hosts.archives(found, how.extra, say)
        settings = AgentSettings(
            head.address, "", name, dict(how.labels), how.allow_projects, how.tls
        )
        with self._paused(name, say):  # Copying would disturb a measurement too.
            with self._database.reading() as transaction:
                since = now(transaction)
            folder = hosts.copy(host, found, *archives, say)
            say("starting its agent")
            started = hosts.start(
                host, folder, settings, Access(Path(head.token_file)).token().decode()
            )

            def is_online(transaction: Transaction) -> bool:
                node = nodes.get(transaction, name)
                return node.online and not (started.restarted and (node.seen_at or since) <= since)

            if not self._wait(is_online, _ONLINE_SECONDS):
                raise BenchfleetError(
                    "its agent has joined, but takes no work: see the server's log"
                )
        say(f"online as {name}" + ("" if started.restarted else ", unchanged"))
        if started.caveat:
            say(f"its agent will not start at boot, since {started.caveat}")

    @contextmanager
    def _paused(self, name: str, say: Say) -> Iterator[None]:
        """Let a node end its round, and keep it from the next. That ends if this command dies."""
        lease = Lease(self._database, leases.of_node(name))
        with self._database.writing() as transaction:
            if not lease.take(transaction):
                raise BenchfleetError("another command is installing it")

        def is_free(transaction: Transaction) -> bool:
            is_online = nodes.get(transaction, name).online
            return not is_online or enrolments.is_between_rounds(transaction, name)

        with lease:
            if not self._wait(is_free, 1):
                say("waiting for its round to end")
                self._wait(is_free, float("inf"))
            yield

    def _wait(self, holds: Callable[[Transaction], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with self._database.reading() as transaction:
                if holds(transaction):
                    return True
            time.sleep(0.2)
        return False


def _normalised(address: str) -> str:
    if address.startswith(SLURM):
        if not NAME.fullmatch(address.removeprefix(SLURM)):
            raise BadInput(f'"{address}" is not slurm:PARTITION, with one partition')
        return address
    return str(SshHost.parse(address))


def _check_options(
    how: Enrolment, name: str | None, partitions: Sequence[str], over_ssh: Sequence[str]
) -> None:
    if name and (partitions or len(over_ssh) > 1):
        raise BadInput("--name is for a single ssh host")
    if (how.sbatch or how.program) and not partitions:
        raise BadInput("--account, --qos, --constraint, --sbatch and --program are for Slurm")
    if (how.python or how.extra) and not over_ssh:
        raise BadInput("--python and --extra are for ssh hosts; with Slurm, give --program")


def _survey(head: Head, how: Enrolment) -> Survey:
    host = SshHost.parse(how.address)
    if head.address.startswith(LOOPBACK) and host.host not in (LOOPBACK, "localhost"):
        raise BenchfleetError("the server listens on loopback only: start `serve` with --host")
    Access(Path(head.token_file)).check()
    return hosts.survey(host, how.python)


def _on_each(
    items: Sequence[str], act: Callable[[str, Say], T], say: Say, failures: list[str]
) -> dict[str, T]:
    """Act on several machines at once, and return the results. One's failure stops no other."""
    results = {}

    def attempt(item: str) -> None:
        try:
            results[item] = act(item, lambda text: say(f"{item}: {text}"))
        except (BenchfleetError, OSError) as error:
            say(f"{item}: failed")
            failures.append(f"{item}: {error}")

    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        list(pool.map(attempt, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return {item: results[item] for item in items if item in results}
