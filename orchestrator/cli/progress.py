"""Runs' progress on stderr: a bar for each node on a terminal, else a line for each change."""

from typing import Self

import typer

from benchfleet.orchestrator.cli.output import say
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.runs import PROFILE, Run, RunState
from benchfleet.orchestrator.model.wording import printable

INTERRUPTED = 130  # The exit status, as shells give it.


class RunProgress:
    """Watches one run after another. Unless it only follows them, Ctrl-C has cancelled the last."""

    def __init__(self, *, following: bool = False) -> None:
        from rich import progress  # Only here, so that other commands start sooner.
        from rich.console import Console

        console = Console(stderr=True)
        self._bars = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=24),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[status]}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=2,  # It may share a machine with the measurement.
            disable=not console.is_terminal,
            redirect_stdout=False,
        )
        self._shown: dict[int, tuple[progress.TaskID, str]] = {}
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
                command = f"{'gate' if self._run.has_verdicts else 'results'} --run {self._run.id}"
                kept = f" Finished rounds are kept (see: benchfleet {command})"
                say("Cancelled." if self._run.kind == PROFILE else f"Cancelled.{kept}")
            raise typer.Exit(INTERRUPTED) from None

    def __call__(self, run: Run) -> None:
        if not self._run or self._run.id != run.id:
            self._run = run
            while self._shown:
                self._bars.remove_task(self._shown.popitem()[1][0])
            first = run.id == 1 and run.project == BUILT_IN
            slow = " Kernels are compiled on first use, which takes longer." if first else ""
            say(f"Run {run.id} is {run.state}{' on this machine' if run.local else ''}.{slow}")
        for job in run.jobs:
            if job.id not in self._shown:
                task = self._bars.add_task(printable(job.node), total=None, status="")
                self._shown[job.id] = task, ""
            profiling = run.kind == PROFILE and job.state == RunState.RUNNING
            (task, before) = self._shown[job.id]
            status = "profiling" if profiling else printable(job.progress)
            if status != before:
                self._shown[job.id] = task, status
                done, total = job.rounds_done, job.rounds_total
                self._bars.update(task, completed=done, total=total, status=status)
                if self._bars.disable:
                    say(f"{job.node}: {status}")
