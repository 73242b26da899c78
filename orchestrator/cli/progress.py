"""A run's progress on stderr: a bar for each node on a terminal, else a line for each change."""

from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn

from benchfleet.orchestrator.cli.options import say
from benchfleet.orchestrator.records import RunRecord
from benchfleet.orchestrator.reports.sheet import printable
from benchfleet.orchestrator.views.fleet import job_status


class RunProgress:
    def __init__(self) -> None:
        console = Console(stderr=True)
        self._bars = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=24),
            TimeElapsedColumn(),
            TextColumn("{task.fields[status]}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=2,  # It may share a machine with the measurement.
            disable=not console.is_terminal,
            redirect_stdout=False,
        )
        self._tasks: dict[int, TaskID] = {}
        self._shown: dict[int, str] = {}
        self.run: int | None = None

    def __enter__(self) -> Self:
        if not self._bars.disable:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def __call__(self, run: RunRecord) -> None:
        if self.run is None:
            self.run = run.id
            first = " Kernels are compiled on first use, which takes longer." * (
                run.id == 1 and not run.request.sources
            )
            say(f"Run {run.id} is {run.state}{' on this machine' * run.local}.{first}")
        for job in run.jobs:
            status = printable(job_status(job))
            if self._shown.get(job.id) == status:
                continue
            self._shown[job.id] = status
            if job.id not in self._tasks:
                self._tasks[job.id] = self._bars.add_task(
                    printable(job.node), total=None, status=""
                )
            done, total = job.rounds_done, job.rounds_total
            self._bars.update(self._tasks[job.id], completed=done, total=total, status=status)
            if self._bars.disable:
                say(f"{job.node}: {status}")
