"""Runs' progress on stderr: a bar for each node on a terminal, else a line for each change."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import typer

from benchfleet.orchestrator.cli.output import say
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.runs import PROFILE, RANK, Job, Run, RunState
from benchfleet.orchestrator.model.wording import printable

if TYPE_CHECKING:
    from rich.progress import TaskID

INTERRUPTED = 130  # The exit status, as shells give it.
# A log gets a gate's next count after this share of the time so far, and at least once a minute.
_PAUSE_SHARE, _LONGEST_PAUSE = 0.25, 60
_MOST_ANNOUNCED = 10  # Regressions on one node. The count of the others shows.


@dataclass
class _Shown:
    """What the user has seen of one job."""

    bar: "TaskID"
    status: str = ""
    first_count_at: float | None = None
    next_count_at: float = 0
    regressions: set[str] = field(default_factory=set)

    def is_count_due(self) -> bool:
        """Return whether a log is to get a gate's count now, and if so, start the next pause."""
        if (now := time.monotonic()) < self.next_count_at:
            return False
        self.first_count_at = now if self.first_count_at is None else self.first_count_at
        self.next_count_at = now + min(_PAUSE_SHARE * (now - self.first_count_at), _LONGEST_PAUSE)
        return True


class RunProgress:
    """Watches one run after another. Unless it only follows them, Ctrl-C has cancelled the last."""

    def __init__(self, *, following: bool = False) -> None:
        from rich import progress  # Only here, so that other commands start sooner.
        from rich.console import Console
        from rich.table import Column

        console = Console(stderr=True)
        self._bars = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=16),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[status]}", markup=False, table_column=Column()),
            console=console,
            transient=True,
            refresh_per_second=2,  # It may share a machine with the measurement.
            disable=not console.is_terminal,
            redirect_stdout=False,
        )
        self._shown: dict[int, _Shown] = {}
        self._run: Run | None = None
        self._following = following

    def __enter__(self) -> Self:
        if not self._bars.disable:
            self._bars.start()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()
        if kind is KeyboardInterrupt:
            if self._run and not self._following:
                usual = "rank" if self._run.kind == RANK else "results"
                command = f"{'gate' if self._run.has_verdicts else usual} --run {self._run.id}"
                kept = f" Finished rounds are kept (see: benchfleet {command})"
                say("Cancelled." if self._run.kind == PROFILE else f"Cancelled.{kept}")
            raise typer.Exit(INTERRUPTED) from None

    def __call__(self, run: Run) -> None:
        if not self._run or self._run.id != run.id:
            self._run = run
            while self._shown:
                self._bars.remove_task(self._shown.popitem()[1].bar)
            first = run.id == 1 and run.project == BUILT_IN
            slow = " Kernels are compiled on first use, which takes longer." if first else ""
            say(f"Run {run.id} is {run.state}{' on this machine' if run.local else ''}.{slow}")
        for job in run.jobs:
            if job.id not in self._shown:
                bar = self._bars.add_task(printable(job.node), total=None, status="")
                self._shown[job.id] = _Shown(bar)
            self._announce_regressions(job)
            self._show_status(run, job)

    def _announce_regressions(self, job: Job) -> None:
        announced = self._shown[job.id].regressions
        for regression in job.gate.worst if job.gate else ():
            if regression not in announced and len(announced) < _MOST_ANNOUNCED:
                announced.add(regression)
                say(printable(f"{job.node}: {regression}"))

    def _show_status(self, run: Run, job: Job) -> None:
        shown, is_running = self._shown[job.id], job.state == RunState.RUNNING
        status = "profiling" if is_running and run.kind == PROFILE else printable(job.progress)
        if status == shown.status:
            return
        if self._bars.disable:
            if is_running and job.gate and not job.reason and not shown.is_count_due():
                return
            say(f"{job.node}: {status}")
        shown.status, total = status, None if job.share_done is None else 1
        self._bars.update(shown.bar, completed=job.share_done, total=total, status=status)
