"""What a revision's benchfleet.toml comes to on one node."""

import re
from collections.abc import Sequence
from dataclasses import replace

from benchfleet.agent.errors import BadInput
from benchfleet.agent.projects import config
from benchfleet.agent.projects.config import Config, Suite
from benchfleet.agent.projects.messages import Recipe
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.records import NodeRecord, Request, Source
from benchfleet.orchestrator.store import nodes, snapshots
from benchfleet.orchestrator.store.database import Transaction
from benchfleet.orchestrator.store.jobs import Work


def read(text: str, where: str = config.FILE) -> Config:
    """With its selectors checked too."""
    found = config.parse(text, where)
    selectors = [
        *((f'build."{it}"', it) for it in found.build),
        *((f"suite[{at}].on", it.on) for at, it in enumerate(found.suite, 1)),
        *(("gate.on", it) for it in found.gate.on),
    ]
    for key, one in selectors:
        try:
            selector.parse(one)
        except BadInput as error:
            raise BadInput(f"{where}: {key}: {error}") from None
    return found


def recipe(source: Source, request: Request, node: NodeRecord) -> Recipe:
    def fits(text: str) -> bool:
        return all(term.holds(node) for term in selector.parse(text))

    found = config.parse(source.config)
    build = next((command for it, command in found.build.items() if fits(it)), None)
    if found.build and not build:
        raise BadInput(f"in {config.FILE} of {source.title}, no selector of build fits {node.name}")
    suites = tuple(it for it in found.suite if fits(it.on) and may_match(it, request.patterns))
    what = (found.project, source.title, source.snapshot, build, found.build_timeout, found.env)
    return Recipe(*what, suites, request.case_timeout, request.checkout)


def may_match(suite: Suite, patterns: Sequence[str]) -> bool:
    """Listing a suite can take as long as running it."""
    beginnings = (re.split(r"[*?\[]", pattern)[0] for pattern in patterns)
    prefix = f"{suite.name}/"
    fitting = any(prefix.startswith(it) or it.startswith(prefix) for it in beginnings)
    return not patterns or suite.kind == "built-in" or fitting


def for_job(transaction: Transaction, work: Work, *, with_sources: bool) -> tuple[Recipe, ...]:
    node = nodes.get(transaction, work.node)
    made = (recipe(source, work.request, node) for source in work.request.sources)
    return tuple(
        replace(it, archive=snapshots.get(transaction, it.snapshot)) if with_sources else it
        for it in made
    )
