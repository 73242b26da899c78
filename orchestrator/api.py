"""The Python API. docs/api.md has examples."""

import functools
import inspect
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.orchestrator.model.alerts import Alert
from benchfleet.orchestrator.model.checks import Finding
from benchfleet.orchestrator.model.explanations import Function
from benchfleet.orchestrator.model.nodes import NodeStatus
from benchfleet.orchestrator.model.options import (
    CheckOptions,
    Compared,
    CompareOptions,
    GateOptions,
    ImportOptions,
    ImportOrigin,
    JudgeOptions,
    Place,
    RankOptions,
    ResultQuery,
    Revisions,
    RunOptions,
)
from benchfleet.orchestrator.model.parameters import parameters, read_options, read_value
from benchfleet.orchestrator.model.public import field_names, to_data
from benchfleet.orchestrator.model.rankings import Ranked, Winner
from benchfleet.orchestrator.model.results import Imported, Result
from benchfleet.orchestrator.model.runs import Run as RunRecord
from benchfleet.orchestrator.model.values import Flag, Id, Lifetime, Text
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Comparison
from benchfleet.orchestrator.reports.csv import flatten
from benchfleet.orchestrator.services import following
from benchfleet.orchestrator.services.opening import open_lab

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["BadInput", "BenchfleetError", "Checked", "Client", "Ranks", "RunRecord", "Verdicts"]

P = ParamSpec("P")
T = TypeVar("T")
PathLike = str | os.PathLike[str]


def _checked(method: Callable[P, T]) -> Callable[P, T]:
    """Make a method raise BadInput, and not TypeError, for a missing or unknown argument."""
    signature = inspect.signature(method)

    @functools.wraps(method)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise BadInput(f"{method.__qualname__}: {error}") from None
        return method(*arguments, **keywords)

    return call


@dataclass(frozen=True, eq=False)
class Verdicts:
    """What a gate or a comparison found. It is true only if it has passed."""

    passed: bool
    verdict: str  # The worst case's.
    problem: str | None  # Why it has not passed, unless that is by a regression.
    run: int | None  # A gate's.
    cases: "DataFrame"  # The worst first.
    functions: "DataFrame"  # Those in the profiles of a gate's regressions.
    differences: Sequence[str]  # What else differs between the sides.
    left_out: Mapping[str, str]  # A suite or a case → the reason.

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True, eq=False)
class Ranks:
    """What `rank` found. It is true if all is ranked, and no chosen entry has lost."""

    passed: bool
    problem: str | None  # Why not all is ranked.
    run: int
    entries: "DataFrame"
    winners: "DataFrame"  # By group and cpu.

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True, eq=False)
class Checked:
    """What `check` found. It is true if some part could be judged, and none is faulty."""

    passed: bool
    problem: str | None  # Why some nodes were not checked, or nothing could be judged.
    run: int
    nodes: Mapping[str, str]  # Each one's verdict.
    parts: "DataFrame"

    def __bool__(self) -> bool:
        return self.passed


class Client:
    """Does what the commands do, through one database or one server.

    A method's `options` are those of its command, with underscores, such as time_limit="3m".
    """

    @_checked
    def __init__(self, db: str | None = None, *, token: str | None = None) -> None:
        """Open a database's URL, or a server's with a token, which is by default BENCHFLEET_TOKEN.

        Without a URL: BENCHFLEET_URL, else BENCHFLEET_DB, else SQLite in the data folder.
        """
        if not isinstance(db, str | None):  # The value is not shown: it may hold a password.
            raise BadInput("db must be a string: sqlite:///FILE or postgresql://USER@HOST/NAME")
        if not isinstance(token, str | None):
            raise BadInput("token must be a string")
        self._lab = open_lab(db, token)
        if self._lab.is_remote:
            self._lab.runs.on_fleet()  # So that a wrong address or token shows here.
        else:
            self._lab.maintenance.open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lab.__exit__()

    def submit(self, *patterns: str, folder: PathLike | None = None, **options: Any) -> int:
        """Queue a run on the fleet, and return its id. With `folder`, it is of that project."""
        return self._run(patterns, folder, options, watch=None).id

    def run(
        self, *patterns: str, local: bool = False, folder: PathLike | None = None, **options: Any
    ) -> RunRecord:
        """Submit and wait; with no fleet, or with `local`, measure this machine."""
        return self._run(patterns, folder, options | {"local": local}, _ignore)

    def _run(
        self,
        patterns: Sequence[str],
        folder: PathLike | None,
        options: dict[str, Any],
        watch: Callable[[RunRecord], None] | None,
    ) -> RunRecord:
        asked, revisions, place = _read(patterns, options, RunOptions, Revisions, Place)
        if ".." in (revisions.revision or ""):
            raise BadInput("revision must name one commit: start a run for each")
        project = None if folder is None else _project_folder(folder)
        (run,) = self._lab.measuring.run(asked, project, revisions, place, watch)
        return run

    @_checked
    def wait(self, run: int, timeout: float | str | timedelta | None = None) -> RunRecord:
        """Return the run once it has ended, in whatever state. TimeoutError leaves it running."""
        is_endless = timeout is None or (isinstance(timeout, float) and timeout == math.inf)
        limit = math.inf if is_endless else read_value(Lifetime, "timeout", timeout)
        return following.follow(self._lab, read_value(Id, "run", run), _ignore, limit)

    @_checked
    def cancel(self, run: int) -> bool:
        """Stop a run. Return False if it had already ended."""
        return self._lab.runs.cancel(read_value(Id, "run", run))

    @_checked
    def results(
        self,
        *patterns: str,
        on: str = "",
        run: int | None = None,
        all: bool = False,
        metric: str | None = None,
        **options: Any,
    ) -> "DataFrame":
        """Return a row for each result, with the columns of `benchfleet results --format csv`."""
        options |= {"on": on, "run": run, "all": all, "metric": metric or None}
        (asked,) = _read(patterns, options, ResultQuery)
        return _frame(Result, self._lab.results.find(asked).rows)

    @_checked
    def samples(self, *patterns: str, **options: Any) -> "DataFrame":
        """Return a row for each raw sample of the results that `results` would return."""
        import pandas as pd

        (asked,) = _read(patterns, options | {"samples": True}, ResultQuery)
        rows = (
            (row.id, row.case, row.node, row.run, row.metric.short_name, row.unit, number, value)
            for row in self._lab.results.find(asked).rows
            for number, values in enumerate(row.samples or ())
            for value in values
        )
        columns = ["id", "case", "node", "run", "metric", "unit", "round", "value"]
        return pd.DataFrame(rows, columns=columns)

    @_checked
    def nodes(self) -> "DataFrame":
        """Return a row for each node, with the columns of `benchfleet nodes --format csv`."""
        return _frame(NodeStatus, sorted(self._lab.nodes.listing(), key=lambda node: node.name))

    @_checked
    def gate(
        self,
        *patterns: str,
        base: str,
        head: str | None = None,
        folder: PathLike = ".",
        **options: Any,
    ) -> Verdicts:
        """Measure head, or the working tree, against its merge base with `base`."""
        asked, place = _read(patterns, options, GateOptions, Place)
        ends = read_value(Text, "base", base), read_value(Text | None, "head", head)
        project = _project_folder(folder)
        return _verdicts(self._lab.measuring.gate(project, ends, asked, place, _ignore, _ignore))

    @_checked
    def judge(self, run: int, *patterns: str, **options: Any) -> Verdicts:
        """Return a stored gate's verdicts, or another run's against its history."""
        (asked,) = _read(patterns, options, JudgeOptions)
        return _verdicts(self._lab.gates.judge(read_value(Id, "run", run), asked))

    @_checked
    def rank(
        self,
        pattern: str,
        *,
        folder: PathLike | None = None,
        revision: str | None = None,
        **options: Any,
    ) -> Ranks:
        """Rank competitors on each CPU: built-in cases, or with `folder` that project's."""
        asked, place = _read((), options, RankOptions, Place)
        asked = replace(asked, competitors=read_value(Text, "pattern", pattern))
        project = None if folder is None else _project_folder(folder)
        commit = read_value(Text | None, "revision", revision)
        found = self._lab.measuring.rank(asked, project, commit, place, _ignore)
        problem = str(found.error) if found.error else None
        tables = _frame(Ranked, found.entries), _frame(Winner, found.winners)
        return Ranks(found.passed, problem, found.run, *tables)

    @_checked
    def check(self, *, spec: PathLike | None = None, **options: Any) -> Checked:
        """Test each part of each node; with no fleet, or with `local`, of this machine."""
        asked, place = _read((), options, CheckOptions, Place)
        file = None if spec is None else read_value(Path, "spec", spec)
        found = self._lab.measuring.check(asked, file, place, _ignore)
        verdicts = {node: str(summary.verdict) for node, summary in found.nodes.items()}
        problem = str(found.error) if found.error else None
        return Checked(found.passed, problem, found.run, verdicts, _frame(Finding, found.findings))

    @_checked
    def compare(self, what: str, a: object, b: object, *patterns: str, **options: Any) -> Verdicts:
        """Compare two "nodes", "revisions", "runs", "dates" or "environments"."""
        (asked,), kind = (
            _read(patterns, options, CompareOptions),
            read_value(Compared, "what", what),
        )
        first, second = (
            read_value(Text, "a side", str(getattr(side, "id", side))) for side in (a, b)
        )
        return _verdicts(self._lab.comparisons.compare(kind, (first, second), asked))

    @_checked
    def alerts(self, *, all: bool = False) -> "DataFrame":
        """Return a row for each open or acknowledged alert, or for `all`, the worst first."""
        return _frame(Alert, self._lab.alerts.ranked(every=read_value(Flag, "all", all)).alerts)

    @_checked
    def import_file(
        self, path: PathLike, *, repository: PathLike | None = None, **options: Any
    ) -> Imported:
        """Store another tool's file or folder of results, whole or not at all."""
        origin, corrections = _read((), options, ImportOrigin, ImportOptions)
        clone = read_value(Path | None, "repository", repository)
        files = [read_value(Path, "path", path)]
        done, refusals = self._lab.uploads.add(files, origin, corrections, clone)
        if refusals:
            raise BadInput("\n".join(refusals))
        return done[0]


def _read(patterns: Sequence[str], options: Mapping[str, Any], *kinds: type) -> list[Any]:
    """Return options of each kind, from a method's patterns and its keyword arguments."""
    declared = [parameter for kind in kinds for parameter in parameters(kind)]
    offered = [parameter.name for parameter in declared if not parameter.option.positional]
    if unknown := [name for name in options if name not in offered]:
        raise BadInput(f'unknown option "{unknown[0]}": use {", ".join(offered)}')
    given = {**options, "pattern": patterns}
    return [
        read_options(kind, {option.name: given.get(option.name) for option in parameters(kind)})
        for kind in kinds
    ]


def _project_folder(folder: object) -> Path:
    from benchfleet.orchestrator.services.sources.project_file import find_config

    path: Path = read_value(Path, "folder", folder).resolve()
    if not (path.is_dir() and find_config(path)):
        raise BadInput(f"{path} is not in a project with a benchfleet.toml (see: benchfleet init)")
    return path


def _ignore(_: object) -> None:
    pass


def _verdicts(found: Comparison) -> Verdicts:
    import pandas as pd

    functions = [
        {"case": why.case, "node": why.node, "unit": why.unit, **to_data(function)}
        for why in found.explanations
        for function in why.functions
    ]
    return Verdicts(
        passed=found.passed,
        verdict=found.verdict.value,
        problem=str(found.error) if found.error else None,
        run=found.run,
        cases=_frame(CaseVerdict, found.cases),
        functions=pd.DataFrame(functions, columns=["case", "node", "unit", *field_names(Function)]),
        differences=list(found.differences),
        left_out={part.name: part.reason for part in found.omissions},
    )


def _frame(kind: type, rows: Sequence[object]) -> "DataFrame":
    import pandas as pd  # Only here, since it takes half a second.

    records = [flatten(to_data(row, kind)) for row in rows]
    return pd.DataFrame(records, columns=None if rows else field_names(kind))
