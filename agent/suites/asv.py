"""`kind = "asv"`: a folder of airspeed velocity's benchmarks."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any

import json5

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.formats.asv import metric_in
from benchfleet.agent.formats.units import conversion
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import MEMORY, TIME, Metric
from benchfleet.agent.profilers.stacks import Profile
from benchfleet.agent.profilers.tools import empty_folder
from benchfleet.agent.projects.changes import Changes
from benchfleet.agent.projects.config import AsvSuite
from benchfleet.agent.projects.python_module import Definition
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.suites.interpreted import Interpreted
from benchfleet.agent.suites.runner import Found

_KEPT = ("kind", "unit", "timeout", "cache", "cache_timeout")  # Of what the worker lists.
_BENCHMARK = r"(time|timeraw|mem|peakmem|track)_\w|(Time|Timeraw|Mem|PeakMem|Track)[A-Z_]"
_SETTINGS = ("asv.conf.json", "asv.conf.jsonc")


class Asv(Interpreted[AsvSuite]):
    _kind, _as_call = "time", False  # Of the case that is being measured.
    _used_by_caches: Sequence[Mapping[str, Any]] = ()  # What their making ran, while covering.

    def program(self) -> list[str]:
        specs = filter(None, map(find_spec, ("pympler", "asv_runner")))
        packages = [str(Path(spec.origin or "").parent) for spec in specs]
        return ["asv_benchmarks", self.tree.recipe.checkout, self.suite.path, *packages]

    def tool_variables(self) -> dict[str, str]:
        tree, (folder, settings) = self.tree, self._settings
        variables = {
            "ASV": "true",
            "ASV_PROJECT": str(settings.get("project") or tree.recipe.project),
            "ASV_CONF_DIR": str(folder),
            "ASV_BUILD_DIR": str(tree.folder),
            "ASV_BUILD_CACHE_DIR": str(tree.lasting),
            "ASV_ENV_TYPE": "virtualenv" if tree.recipe.install else "existing",
        }
        return variables | ({"ASV_COMMIT": commit} if (commit := tree.recipe.commit) else {})

    @cached_property
    def _settings(self) -> tuple[Path, dict[str, Any]]:
        """The folder and the content of the asv.conf.json that is nearest to the benchmarks."""
        files = [file for file in self.tree.snapshot_files() if Path(file).name in _SETTINGS]
        for folder in PurePosixPath(self.suite.path, "file").parents:
            for file in sorted(files, key=len):
                if PurePosixPath(file).is_relative_to(folder):
                    path = self.tree.folder / file
                    with suppress(ValueError, TypeError):  # Then asv could not use it either.
                        return path.parent, dict(json5.loads(path.read_text(encoding="utf-8")))
        return self.tree.folder, {}

    def cases(self) -> list[SuiteCase]:
        if not (self.tree.folder / self.suite.path).is_dir():
            raise Refused(Status.FAILED, f'there is no folder "{self.suite.path}"')
        reply, found, others = self.worker.ask("list", self.timeout), {}, []
        for listed in reply["cases"]:
            if not listed.get("labels"):
                reason = (
                    "a parameter has no value" if "labels" in listed else "it is marked to skip"
                )
                others.append(self.skipped(listed["name"], reason))
                continue
            code, (first, _) = self.sources.code(listed["places"]), metric_in(listed["unit"])
            for label in listed["labels"]:
                where = " ".join([listed["module"], listed["owner"], listed["attribute"], label])
                address, name = json.dumps([where, *map(listed.get, _KEPT)]), listed["name"] + label
                body = code.body(listed["kind"] + label)
                found[name, listed["identity"]] = Found(
                    "", name, address, code.sources, first, body
                )
        output = self.close() if any(module["failure"] for module in reply["modules"]) else ""
        for module in reply["modules"]:
            if module["failure"]:
                name = module["name"].partition(".")[2] or module["name"]
                others.append(
                    self.unlisted(name, Refused(Status.FAILED, module["failure"]), output)
                )
        passed_over = self._passed_over(reply)
        if not (found or others):
            hint = "".join(f"; {case.name}: {case.reason}" for case in passed_over[:1])
            raise Refused(Status.FAILED, f'asv finds no benchmark in "{self.suite.path}"{hint}')
        return [*self.named(list(found.values())), *others, *passed_over]

    def _passed_over(self, reply: dict[str, Any]) -> list[SuiteCase]:
        """Return the benchmarks in the source tree that asv's discovery did not find."""
        imported = {module["path"] for module in reply["modules"]}
        broken = [module["path"] for module in reply["modules"] if module["failure"]]

        def why_not(file: str, function: Definition) -> str | None:
            if not re.match(_BENCHMARK, function.name):
                return None
            if str(_module_path(file)) not in imported:
                return "asv does not import its file: each folder needs an __init__.py"
            if function.owner:
                return "asv passes over its class, which is private, abstract or nested"
            return "asv takes only plain functions, and its name holds none"

        files = self.census.matching(rf"def ({_BENCHMARK})")
        listed, found = (place for case in reply["cases"] for place in case["places"]), []
        for missed in self.census.missed(files, listed, why_not):
            if any(map(_module_path(missed.file).is_relative_to, broken)):
                continue
            module = _module_path(missed.file).relative_to(self.suite.path).parts
            name = ".".join((*module, *missed.names)) + (" (replaced)" * missed.replaced)
            found.append(self.skipped(name, missed.reason))
        return found

    def watches_mean(self, case: SuiteCase) -> bool:
        return bool(case.address) and _facts(case)["kind"] == "time"

    def turns_for(self, metric: Metric) -> int:
        return super().turns_for(metric) if self._kind.startswith("time") else 1

    def prepare(self, case: SuiteCase, metric: Metric) -> None:
        self._begin(case, as_call=not metric.is_first)
        if self._kind == "peakmem":  # It is the peak of the whole process.
            self.close()
        super().prepare(case, metric)

    def _begin(self, case: SuiteCase, *, as_call: bool) -> None:
        facts = _facts(case)
        self._kind, self._as_call = facts["kind"], as_call
        usual = self.suite.timeout or self.tree.recipe.case_timeout
        self.timeout = facts["timeout"] or usual
        if facts["cache"] and not (folder := self._folder(case)).with_suffix(".done").exists():
            self.close()
            what = {"case": facts["where"], "folder": str(empty_folder(folder))}
            self.worker.ask(
                "fill_cache", facts["cache_timeout"] or max(self.timeout, usual), **what
            )
            if self.covering:
                used = self.worker.ask("covered", self.timeout)
                self._used_by_caches = [*self._used_by_caches, used]
            self.close()
            folder.with_suffix(".done").touch()

    def _folder(self, case: SuiteCase) -> Path:
        """Return where a case runs: as in asv, with the files that its `setup_cache` wrote."""
        cache = _facts(case)["cache"]
        visit = self.board.visit if self.board else ""  # A target keeps it only for a round.
        name = f"asv-{digest(f'{self.suite.model_dump_json()} {cache} {self.isa}{visit}'.encode())}"
        if cache and self.covering:  # It is made anew, to see what that runs.
            return self.scratch / "covered" / name
        return (self.tree.scratch if cache else self.scratch) / name

    def request_for(self, case: SuiteCase) -> dict[str, Any]:
        facts, folder = _facts(case), self._folder(case)
        folder = folder if facts["cache"] else empty_folder(folder)
        return {"case": facts["where"], "folder": str(folder), "as_call": self._as_call}

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        if self._as_call or self._kind == "time":
            return super().sample(case, metric)
        tracked, scale = metric_in(_facts(case)["unit"])
        scale *= conversion(tracked.unit, metric.unit) or 1
        return [value * scale for value in self._prepared.call(1, singly=True)["seconds"]]

    def reaches(self, case: SuiteCase, changes: Changes) -> bool:
        if _facts(case)["cache"]:  # What that ran may be long over.
            return True
        self._begin(case, as_call=False)
        return super().reaches(case, changes)

    def run_once(self, case: SuiteCase) -> Mapping[str, Any]:
        if not self.covering:
            empty_folder(self.scratch / "covered")
        self.covering = True
        self._used_by_caches = []
        self._begin(case, as_call=False)
        used = dict(super().run_once(case))
        for of_cache in self._used_by_caches:
            used = {key: used[key] + of_cache[key] for key in used}  # Lists, and flags.
        return used

    def profile(self, case: SuiteCase, metric: Metric, seconds: float) -> Profile:
        kind = _facts(case)["kind"]
        if kind == "timeraw" or (kind == "track" and metric.is_first):
            raise Refused(Status.SKIPPED, f"a {kind}_ benchmark's figure is not of its own call")
        timeout = self.timeout
        self._begin(case, as_call=True)
        self.timeout = min(self.timeout, timeout)
        return super().profile(
            case, MEMORY if metric.is_first and metric != TIME else metric, seconds
        )


def _module_path(file: str) -> PurePosixPath:
    """Return a module's file without its suffix, or a package's folder."""
    path = PurePosixPath(file)
    return path.parent if path.name == "__init__.py" else path.with_suffix("")


def _facts(case: SuiteCase) -> dict[str, Any]:
    return dict(zip(("where", *_KEPT), json.loads(case.address), strict=True))
