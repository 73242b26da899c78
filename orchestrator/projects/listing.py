"""The cases of the project in a folder. Listing them takes a build, on this machine."""

from dataclasses import replace
from pathlib import Path

from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.agent.measure.bench import describe
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects.messages import Listed, ProjectRound
from benchfleet.agent.projects.round import build_and_list
from benchfleet.orchestrator.projects import recipes
from benchfleet.orchestrator.projects.checkout import Checkout
from benchfleet.orchestrator.records import NodeRecord, Request
from benchfleet.orchestrator.store.results import wanted


def list_cases(folder: Path, patterns: tuple[str, ...], revision: str | None) -> list[Listed]:
    """Those that match, and whatever could not be listed."""
    checkout, settings = Checkout(folder), NodeSettings()
    packed = checkout.pack(checkout.repository.commit(revision) if revision else None)
    request = Request(patterns, checkout=str(checkout.repository.root))
    recipe = recipes.recipe(
        packed.source, request, NodeRecord.of(settings.name, describe(settings))
    )
    listing = build_and_list(settings, ProjectRound((replace(recipe, archive=packed.archive),)))
    if listing.failure:
        raise BenchfleetError(listing.failure)
    found = [it for it in listing.sides[0] if it.status.broken or wanted(patterns, it.name)]
    if patterns and not found:
        raise BadInput(f"no case matches {' '.join(patterns)} (see: benchfleet cases)")
    return found
