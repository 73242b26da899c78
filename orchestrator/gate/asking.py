"""From what a user asks of the gate to a request."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from benchfleet.agent.errors import NothingToCompare
from benchfleet.agent.projects import config
from benchfleet.orchestrator.projects.checkout import Checkout, Packed
from benchfleet.orchestrator.records import GateTerms, Request
from benchfleet.orchestrator.store import leases
from benchfleet.orchestrator.store.database import Database


@dataclass(frozen=True)
class Overrides:
    """What the command line sets, over `[gate]`."""

    threshold: float | None = None
    budget: float | None = None
    on: Sequence[str] = ()
    allow: Sequence[str] = ()
    shard: tuple[int, int] = (1, 1)
    strict: bool = False


def pack_sides(checkout: Checkout, base: str, head: str | None) -> tuple[Packed, Packed]:
    repository = checkout.repository
    head_commit = repository.commit(head) if head else None
    fork = repository.merge_base(base, head_commit or repository.commit("HEAD"))
    newer = checkout.pack(head_commit)
    # A head that borrowed its own file has nothing to lend.
    return checkout.pack(fork, None if newer.borrowed_config else head_commit), newer


def terms_of(base: Packed, given: Overrides) -> GateTerms:
    """`[gate]` is base's, so that a change cannot loosen its own check."""
    table = config.parse(base.source.config).gate
    return GateTerms(
        table.threshold if given.threshold is None else given.threshold,
        tuple(table.thresholds.items()),
        tuple(given.on or table.on),
        (*table.allow, *given.allow),
        given.budget or table.budget,
        given.shard,
        strict=given.strict,
    )


def gate_request(
    database: Database,
    checkout: Checkout,
    request: Request,
    sides: tuple[Packed, Packed],
    terms: GateTerms,
    *,
    local: bool,
) -> Request:
    with database.reading() as transaction:
        if terms.on and not local and not leases.is_fleet(transaction):
            raise NothingToCompare(
                f"the gate is to run on {' and '.join(terms.on)}, and this database has no fleet: "
                "give the fleet's with --db, or measure this machine alone with --local"
            )
    terms = replace(terms, on=()) if local else terms
    return checkout.request(database, replace(request, gate=terms), sides)
