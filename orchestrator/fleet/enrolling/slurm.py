"""Slurm's commands."""

import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from benchfleet.agent.cluster.access import inherited_environment
from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.orchestrator.model.checks import most_drained

_SECONDS = 60
_OUT_OF_SERVICE = ("down", "drain", "fail", "future", "inval", "unknown")
_LIVE = ("PENDING", "CONFIGURING", "RUNNING", "SUSPENDED", "STOPPED", "REQUEUED", "RESIZING")
_BY_A_CHECK = "benchfleet check: "  # It begins the reason of a drain.
_FAILED = ("FAILED", "OUT_OF_MEMORY", "BOOT_FAIL")


@dataclass(frozen=True)
class SlurmNode:
    name: str
    state: str
    features: str

    @property
    def is_in_service(self) -> bool:
        return not (self.state.startswith(_OUT_OF_SERVICE) or self.state.endswith("*"))


@dataclass(frozen=True)
class SlurmJob:
    id: str
    state: str
    reason: str
    name: str

    @property
    def is_live(self) -> bool:
        return self.state in _LIVE

    @property
    def has_failed(self) -> bool:
        return self.state in _FAILED


def nodes(partition: str | None = None) -> list[SlurmNode]:
    chosen = f"--partition={partition}" if partition else "--all"
    listed = _run("sinfo", "--Node", "--noheader", chosen, "--format=%N|%T|%f")
    return [SlurmNode(*line.split("|", 2)) for line in listed.splitlines()]


def own_jobs() -> list[SlurmJob]:
    """Return this user's jobs, oldest first, with those that have ended in the last minutes."""
    options = "--me", "--all", "--states=all", "--noheader", "--sort=i", "--format=%i|%T|%r|%j"
    rows = (line.split("|", 3) for line in _run("squeue", *options).splitlines())
    return [SlurmJob(*row) for row in rows if len(row) == 4]


def submit(node: str, options: Sequence[str], command: Sequence[str]) -> None:
    """Queue a job that has the node to itself."""
    whole = f"--nodelist={node}", "--nodes=1", "--ntasks=1", "--exclusive", "--no-requeue"
    _run("sbatch", *options, *whole, "--chdir=/", script=f"#!/bin/sh\nexec {shlex.join(command)}\n")


def usable(partition: str, options: Sequence[str]) -> list[SlurmNode]:
    """Return the partition's nodes for which Slurm takes a job with these options."""
    if not (listed := nodes(partition)):
        known = ", ".join(_run("sinfo", "--noheader", "--format=%R").split())
        raise BadInput(f'Slurm has no partition "{partition}" with nodes; it has {known}')
    refusals = {}
    # One node speaks for all that have its features. Slurm refuses any that is out of service.
    for features, node in {node.features: node for node in listed if node.is_in_service}.items():
        try:
            submit(node.name, [*options, "--test-only"], ["true"])
        except BenchfleetError as error:
            refusals[features] = error
    if not (fitting := [node for node in listed if node.features not in refusals]):
        raise BadInput(f"Slurm takes no such job in {partition}: {next(iter(refusals.values()))}")
    return fitting


def drain(node: str, fault: str) -> bool:
    """Drain a node, unless checks have drained as many as they may. Return whether it is drained.

    Every node's health check may be doing this at once, so one that was too late steps back.
    """

    def by_checks() -> list[str]:
        listed = _run("sinfo", "--Node", "--noheader", "--all", "--format=%H|%N|%E").splitlines()
        rows = sorted({tuple(line.split("|", 2)) for line in listed})  # The earliest first.
        return [name for _, name, reason in rows if reason.startswith(_BY_A_CHECK)]

    known = {one.name: one for one in nodes()}
    if node in known and not known[node].is_in_service:  # Its present reason stays.
        return True
    if len(by_checks()) >= (most := most_drained(len(known))):
        return False
    _run("scontrol", "update", f"NodeName={node}", "State=DRAIN", f"Reason={_BY_A_CHECK}{fault}")
    if node in by_checks()[most:]:
        _run("scontrol", "update", f"NodeName={node}", "State=RESUME")
        return False
    return True


def cancel(job: SlurmJob) -> None:
    _run("scancel", job.id)


def _run(*command: str, script: str = "") -> str:
    """A job inherits the environment, so that must lack passwords, and the user's own filters."""
    environment = {
        name: value
        for name, value in inherited_environment().items()
        if not name.startswith(("SINFO_", "SQUEUE_", "SCANCEL_", "BENCHFLEET_WEBHOOK"))
    }
    try:
        done = subprocess.run(
            command, input=script, env=environment, capture_output=True, text=True, timeout=_SECONDS
        )
    except FileNotFoundError:
        raise BenchfleetError(f"Slurm's {command[0]} is not installed on this machine") from None
    except subprocess.TimeoutExpired:
        raise BenchfleetError(f"{command[0]} gave no answer within {_SECONDS} s") from None
    if done.returncode:
        raise BenchfleetError(" ".join(done.stderr.split()) or f"{command[0]} failed")
    return done.stdout
