"""Keeps a Slurm job, which runs an agent, for each Slurm node that work waits for.

Its jobs are known by their names, so a new server takes over those of the last.
"""

import hashlib
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.folders import data_folder
from benchfleet.orchestrator.fleet.enrolling import slurm
from benchfleet.orchestrator.fleet.enrolling.slurm import SlurmJob, SlurmNode
from benchfleet.orchestrator.model.enrolments import Absence, Enrolment, Head
from benchfleet.orchestrator.store import enrolments
from benchfleet.orchestrator.store.database import Database

_log = logging.getLogger(__name__)
IDLE_SECONDS = 30  # After which an agent leaves. The next run may come before that.
_ASK_EVERY, _RETRY_AFTER = 5, 60  # Seconds. Slurm's controller is shared with a whole site.


class SlurmAgents:
    def __init__(self, database: Database, head: Head) -> None:
        self._database, self._head = database, head
        self._prefix = f"benchfleet-{hashlib.sha256(head.address.encode()).hexdigest()[:6]}-"
        self._logs = data_folder() / "slurm"
        self._has_jobs: bool | None = None  # Not known at first.
        self._seen_ended: set[str] = set()  # Jobs' ids.
        self._failures: dict[str, tuple[float, str]] = {}  # By node: when, and why.
        self._last: tuple[float, object] = (0, None)  # When Slurm was asked, and for what work.

    def tend(self) -> None:
        with self._database.reading() as transaction:
            enrolled = {
                name: how for name, how in enrolments.every(transaction).items() if how.partition
            }
            if not (enrolled or self._has_jobs):
                return
            wanted = enrolments.with_work(transaction) & enrolled.keys()
            called_off = enrolments.last_job_was_cancelled(transaction) - wanted
            online, old = enrolments.online(transaction), enrolments.absences(transaction)
        self._failures = {
            name: self._failures[name] for name in self._failures.keys() & wanted - online
        }
        asked_at, asked_for = self._last
        is_settled = wanted <= online and (bool(wanted) or self._has_jobs is False)
        if asked_for == (wanted, online) and (
            is_settled or time.monotonic() < asked_at + _ASK_EVERY
        ):
            return
        self._last = time.monotonic(), (wanted, online)
        try:
            live = self._live_jobs(wanted - online)
            for name, job in live.items():
                is_idle = name in online and name in enrolled and name not in called_off
                if name not in wanted and not is_idle:  # An idle agent leaves by itself.
                    slurm.cancel(job)
            new = self._ask_for({name: enrolled[name] for name in wanted - online}, live)
        except BenchfleetError as error:
            new = dict.fromkeys(wanted - online, Absence(str(error), expected=False))
        if new != old:
            with self._database.writing() as transaction:
                enrolments.set_absences(transaction, new)

    def _live_jobs(self, awaited: set[str]) -> dict[str, SlurmJob]:
        """Return this lab's jobs by node, and note those that have failed since the last look."""
        ours = [job for job in slurm.own_jobs() if job.name.startswith(self._prefix)]
        by_node = {job.name.removeprefix(self._prefix): job for job in ours}  # The latest.
        for name, job in by_node.items():
            is_news = job.id not in self._seen_ended and self._has_jobs is not None
            if job.has_failed and is_news and name in awaited:
                self._fail(name, f"its Slurm job {job.id} failed: {self._last_words(name)}")
        self._seen_ended = {job.id for job in ours if job.has_failed}
        self._has_jobs = any(job.is_live for job in ours)
        return {name: job for name, job in by_node.items() if job.is_live}

    def _ask_for(
        self, awaited: Mapping[str, Enrolment], live: Mapping[str, SlurmJob]
    ) -> dict[str, Absence]:
        """See that each node has a job, and return why it is not online yet."""
        known = {node.name: node for node in slurm.nodes()} if awaited else {}
        for name, how in awaited.items():
            failed_at, _ = self._failures.get(name, (-_RETRY_AFTER, ""))
            if name not in live and time.monotonic() >= failed_at + _RETRY_AFTER:
                self._submit(name, how)
        return {name: self._absence(name, known.get(name), live.get(name)) for name in awaited}

    def _absence(self, name: str, node: SlurmNode | None, job: SlurmJob | None) -> Absence:
        if not (node and node.is_in_service):
            return Absence(f"Slurm has it as {node.state if node else 'unknown'}", expected=False)
        if name in self._failures:
            return Absence(self._failures[name][1], expected=False)
        if job and job.state == "PENDING" and job.reason != "None":
            return Absence(f"its Slurm job {job.id} is pending ({job.reason})")
        return Absence("its Slurm job is starting")

    def _submit(self, name: str, how: Enrolment) -> None:
        self._logs.mkdir(exist_ok=True)
        log = str(self._logs / f"{name}.log").replace("%", "%%")
        options = [*how.sbatch, f"--job-name={self._prefix}{name}", f"--output={log}"]
        try:
            slurm.submit(name, [*options, "--open-mode=truncate"], self._command(name, how))
        except BenchfleetError as error:
            self._fail(name, str(error))
        else:
            self._has_jobs = True
            _log.info("asked Slurm for %s", name)

    def _command(self, name: str, how: Enrolment) -> Sequence[str]:
        words = [how.program or self._head.program, "agent", f"--join={self._head.address}"]
        words += [f"--token-file={self._head.token_file}", f"--name={name}"]
        words += [f"--label={key}={value}" for key, value in how.labels.items()]
        words += ["--allow-projects"] * how.allow_projects + [f"--tls={how.tls}"] * bool(how.tls)
        return [*words, f"--leave-after={IDLE_SECONDS}s"]

    def _fail(self, name: str, why: str) -> None:
        _log.info("%s: %s", name, why)
        self._failures[name] = time.monotonic(), why

    def _last_words(self, name: str) -> str:
        with suppress(OSError, IndexError):
            return (self._logs / f"{name}.log").read_text(errors="replace").splitlines()[-1]
        return f"it wrote nothing to {self._logs}, which the node must share with the server"
