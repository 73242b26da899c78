"""Stores made-up latest results of built-in cases, as a measurement or an import leaves them."""

from datetime import UTC, datetime

from benchfleet.kernels import catalog
from benchfleet.orchestrator.records import BUILT_IN, Request
from benchfleet.orchestrator.store import leases, models, nodes, runs, series
from support.simulation import machine


def join(transaction, *names):
    """Put nodes in a fleet whose coordinator is alive."""
    leases.take(transaction, leases.FLEET, "made up", 600)
    for name in names:
        nodes.register(transaction, name, machine())
        nodes.join_fleet(transaction, name, {}, allow_projects=False)


def add(transaction, node, cases, speed=1.0, *, cores=4, units=None, bare=False, **fields):
    """Give a node a result for each case. On each thread it is `speed` times the usual.

    `units` limits the rates that are stored. A `bare` result has no rates, thread count or
    parameters, like one from a CSV file. Other keywords are the result's own fields.
    """
    project = runs.project_id(transaction, BUILT_IN)
    ids, now = nodes.register(transaction, node, machine()), datetime.now(UTC)
    request = runs.stored_form(Request())
    run = models.Run(
        project_id=project, kind="measure", state="done", request=request, created_at=now
    )
    transaction.add(run)
    transaction.flush()
    for name in cases:
        case = catalog.parse(name)
        spec = series.CaseSpec(name, case.suite, {} if bare else case.params)
        stored = series.stored_cases(transaction, project, [spec])[name].id
        own = series.series_ids(transaction, [stored], ids.node, ids.cpu)[stored]
        threads = cores if case.settings.threads == "all" else case.settings.threads
        work = catalog.cost(case, threads).work
        seconds = max(work.values()) / (1e10 * speed * threads)
        row = {"status": "ok", "value": seconds}
        if not bare:
            row["threads"] = threads
            for unit in units or work:
                row[models.RATE_COLUMNS[unit]] = work[unit] / seconds
        transaction.add(
            models.Result(series_id=own, run_id=run.id, measured_at=now, **row | fields)
        )
        transaction.flush()
        series.refresh_latest(transaction, [own])
