"""Listing cases, and setting a project up."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchfleet.agent.builds.environment import warn_of_withheld
from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.agent.measure.describe import describe
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects import config
from benchfleet.agent.projects.listing import build_and_list
from benchfleet.agent.projects.messages import Experiment
from benchfleet.orchestrator.jobs import KernelRun, ProjectRun
from benchfleet.orchestrator.jobs.kernel_run import GPU_PACKAGES
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.options import (
    OnNodes,
    Profile,
    is_wanted,
    no_match,
    unmatched,
)
from benchfleet.orchestrator.model.results import CaseList, ListedCase
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.services.sources.checkout import Checkout
from benchfleet.orchestrator.services.sources.git import Repository
from benchfleet.orchestrator.services.sources.project_file import means_project
from benchfleet.orchestrator.services.starter import starter


class Projects(Service):
    def cases(self, asked: OnNodes, folder: Path | None, revision: str | None) -> CaseList:
        """List the built-in cases; or a project's, which takes a build on this machine."""
        if not (folder and (revision or means_project(folder, asked.patterns))):
            cores = {"performance": max(5, os.cpu_count() or 1)}  # Enough for 2, 3 and 4 threads.
            run = KernelRun.of(asked, profile=Profile.FULL)
            run.check()
            levels = run.levels_on(describe(NodeSettings()).cpu) if asked.isa else [""]
            chosen = run.cases(cores, numa_nodes=1, gpus=1, installed=GPU_PACKAGES, levels=levels)
            return CaseList([ListedCase(str(case), case.suite, case.params) for case in chosen])
        listed = _build_and_list(Checkout(folder), asked, revision)
        wanted = partial(is_wanted, asked.patterns)
        found = [case for case in listed if case.may_hide_cases or wanted(case.name)]
        if asked.patterns and not found:
            raise no_match(unmatched(asked.patterns, [case.name for case in listed]))
        failed = (case for case in found if case.status.broken)
        broken = "".join(f"{case.name}: {case.reason}\n{case.output}" for case in failed)
        return CaseList(
            [ListedCase(case.name, case.suite, {}) for case in found if case.status == "ok"],
            {case.name: case.reason for case in found if case.status == "skipped"},
            BenchfleetError(f"cannot list {broken}".rstrip()) if broken else None,
        )

    def init(self, folder: Path) -> tuple[list[str], str | None]:
        """Write a first benchfleet.toml. Return the kinds of suite found, and the main branch."""
        repository = Repository.around(folder)
        (text, kinds), path = starter(repository), repository.root / config.FILE
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise BadInput(f"cannot write {path}: {error.strerror}") from None
        return list(dict.fromkeys(kinds)), config.parse(text).branch


def _build_and_list(
    checkout: Checkout, asked: OnNodes, revision: str | None
) -> tuple[SuiteCase, ...]:
    packed = checkout.pack(checkout.repository.commit(revision) if revision else None)
    request = ProjectRun.of(asked, sources=(packed.source,), checkout=str(checkout.repository.root))
    node = NodeSettings()
    warn_of_withheld(node.variables)
    request.check()
    recipe = request.recipe(packed.source, here := Node.of(node.name, describe(node)))
    listing = build_and_list(node, Experiment((replace(recipe, archive=packed.archive),))).content
    if listing.failure:
        raise BenchfleetError(listing.failure)
    return tuple(request.asked_for(listing, here)[0])
