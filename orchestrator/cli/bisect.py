"""`bisect`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.agent.spans import seconds, share
from benchfleet.orchestrator.cli.gate import Budget, Threshold
from benchfleet.orchestrator.cli.options import (
    CaseTimeout,
    Db,
    Local,
    Selector,
    Style,
    say,
    show,
)
from benchfleet.orchestrator.cli.run import attend
from benchfleet.orchestrator.records import GateTerms, Request, State
from benchfleet.orchestrator.reports.sheet import Format

if TYPE_CHECKING:
    from benchfleet.orchestrator.history.judged import Judged
    from benchfleet.orchestrator.projects.checkout import Checkout
    from benchfleet.orchestrator.store.database import Database


def bisect(
    case: Annotated[str | None, typer.Argument(metavar="[CASE]")] = None,
    good: Annotated[str | None, typer.Option(metavar="REV", help="Before the change.")] = None,
    bad: Annotated[str | None, typer.Option(metavar="REV", help="After it.")] = None,
    alert: Annotated[
        int | None, typer.Option(metavar="ID", help="Take the case, the ends and the node from it.")
    ] = None,
    selector: Selector = "",
    threshold: Threshold = None,
    budget: Budget = None,
    local: Local = False,
    timeout: CaseTimeout = "3m",
    db: Db = None,
    style: Style = Format.TABLE,
) -> None:
    """Find the commit that changed a case. Run it in the project's repository."""
    from benchfleet.orchestrator.gate import asking, bisection
    from benchfleet.orchestrator.projects.checkout import Checkout
    from benchfleet.orchestrator.store import leases
    from benchfleet.orchestrator.store.database import Database
    from benchfleet.orchestrator.views.bisection import alert_to_bisect, finding_sheet

    with Database(db) as database:
        if alert is not None:
            with database.reading() as transaction:
                found, on_fleet = alert_to_bisect(transaction, alert), leases.is_fleet(transaction)
            case, good, bad = case or found.case, good or found.good, bad or found.bad
            selector = selector or (f"node={found.node}" if on_fleet else "")
            if local or not on_fleet:
                say(f"Alert {alert} is worst on {found.node}. This measures the machine at hand.")
        if not (case and good and bad):
            raise BadInput("give CASE --good REV --bad REV, or --alert ID")
        checkout = Checkout(Path.cwd())
        ends = checkout.repository.commit(good), checkout.repository.commit(bad)
        given = asking.Overrides(
            share(threshold) if threshold else None, seconds(budget) if budget else None
        )
        terms = asking.terms_of(checkout.pack(ends[1]), given)
        limit = terms.threshold_of(case) if given.threshold is None else given.threshold
        terms = GateTerms(on=(selector,) if selector else (), budget=terms.budget, bisecting=True)
        request = Request((case,), case_timeout=seconds(timeout), gate=terms)
        test = _Test(database, checkout, request, local=local)
        finding = bisection.bisect(checkout.repository, ends, limit, test, say)
    show(finding_sheet(checkout.repository, finding), style)


class _Test:
    """Each is a gate of one case. All are on the node of the first."""

    def __init__(
        self, database: "Database", checkout: "Checkout", request: Request, *, local: bool
    ) -> None:
        self._database, self._checkout = database, checkout
        self._request, self._local, self._first = request, local, True

    def __call__(self, base: str, head: str, threshold: float) -> "Judged | str":
        from benchfleet.orchestrator.gate import asking, verdicts

        database, request, first = self._database, self._request, self._first
        assert request.gate
        try:
            sides = self._checkout.pack(base), self._checkout.pack(head)
        except BadInput as error:
            if first:
                raise
            return str(error)
        say(f"Measuring {head[:12]} against {base[:12]}.")
        terms = replace(request.gate, threshold=threshold)
        request = asking.gate_request(
            database, self._checkout, request, sides, terms, local=self._local
        )
        run = attend(database, request, local=self._local, node=None)
        if run.state == State.FAILED:
            return str(run.reason)
        with database.reading() as transaction:
            comparison = verdicts.judge_gate(transaction, run)
        if first or run.state != State.DONE:
            verdicts.check_complete(run, comparison)
        cases = comparison.cases
        (name,) = request.patterns
        cases = [it for it in cases if it.case == name] or cases
        if first and len(cases) > 1 and sum(it.change is not None for it in cases) > 1:
            raise BadInput(f"{name} matches {len(cases)} cases: name one, such as {cases[0].case}")
        if not cases:
            return "it has no such case"
        found = max(cases, key=lambda it: it.change is not None)
        self._request = replace(request, patterns=(found.case,)) if first else request
        self._request = replace(self._request, only_nodes=(found.node,))
        self._first = False
        return found
