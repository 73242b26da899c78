"""A made-up lab with a history, for tests and benchmarks of the dashboard.

Three things are planted in it: the code made `SLOWED` slower on every node, at two thirds of the
history; a new microcode slowed one node's memory at half; and the last node is offline.
"""

import math
import random
from datetime import UTC, datetime, timedelta
from hashlib import sha1

from sqlalchemy import insert, text, update

from benchfleet.agent.formats.entry import LEAST, Entry
from benchfleet.kernels import catalog
from benchfleet.orchestrator.jobs import KernelRun
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.store import leases, nodes, runs, series, tables
from benchfleet.orchestrator.store.cases import refresh_latest, series_ids, stored_metrics
from support.simulation import AVX2, AVX512, NEON, lab_of, machine

SLOWED, WORN = "unary/sigmoid/f32/3840", "bandwidth/read/256MiB"
AWKWARD = ["<b>x</b>", "*x*", "a|b", "=1+1", ":red[é] $x$ & 100%"]
# Name, features, cores, and the speed of its arithmetic and of its memory.
KINDS = [
    ("Example Xeon", AVX512, 32, 1.6, 0.8),
    ("Example Ryzen", AVX2, 8, 1.0, 1.2),
    ("Example Neoverse", NEON, 64, 0.5, 1.0),
    ("Example M", (*NEON, "i8mm"), 10, 0.9, 3.0),
]
FASTEST_AT_MATMUL = "node-04"


def case_names(count):
    quick = catalog.profile_patterns("quick")
    levels = [f"{SLOWED}/isa=scalar", "bandwidth/latency/16KiB", "bandwidth/latency/64MiB"]
    rest = list(map(str, catalog.select(catalog.profile_patterns("full"), cores=4)))
    return list(dict.fromkeys([*quick, *levels, *random.Random(0).sample(rest, len(rest))]))[:count]


def _seconds(case, kind, threads):
    cost, (_, _, _, arithmetic, memory) = catalog.cost(case, threads), kind
    per_thread = cost.footprint / threads
    if case.op == "latency":
        return 1e-9 * max(1, per_thread / 32e3) ** 0.55 / memory
    rate = (
        2e11 * arithmetic
        if per_thread <= 32 << 10
        else 8e10
        if per_thread <= 1 << 20
        else 1.5e10 * memory
    )
    moving = cost.footprint / rate / (threads if per_thread <= 1 << 20 else math.sqrt(threads))
    operations = (
        cost.work.get("flop/s") or cost.work.get("op/s") or 6 * cost.work.get("elements/s", 0)
    )
    slowness = (1 if case.op == "peak" else 1.2) * (8 if case.settings.isa else 1)
    return max(moving, slowness * operations / (8e10 * arithmetic * threads))


# Each result is its series' level, times noise from a hash of the series and run, times its step.
_RESULTS = """
INSERT INTO results (series_id, run_id, revision_id, environment_id, in_history, measured_at,
                     status, value, spread, doubtful_rounds, threads,
                     bytes_per_s, elements_per_s, flop_per_s)
SELECT series, run, run, environment, true, created_at, 'ok', value, 0.01, 0, threads,
       bytes / value, elements / value, flop / value
FROM (SELECT levels.*, runs.id AS run, created_at,
             CASE WHEN runs.id > :half THEN later ELSE earlier END AS environment,
             level * CASE WHEN runs.id > step_at THEN step ELSE 1 END * (0.98 + 0.00002 * (
                 (seed * runs.id % 9973) * (seed + runs.id) % 997
                 + (seed * runs.id % 7919) * (seed + 3 * runs.id) % 1009)) AS value
      FROM runs, levels) AS made
ORDER BY run, series
"""
_LEVELS = {
    **dict.fromkeys(("series", "seed", "threads", "earlier", "later", "step_at"), "bigint"),
    **dict.fromkeys(("level", "step", "bytes", "elements", "flop"), "double precision"),
}


def make_fleet(database, count=50, days=365, cases=12, a_day=1):
    """Detection runs on the planted cases only, which is much quicker."""
    total, names = days * a_day, [f"node-{at:02}" for at in range(count)]
    names[5:10] = AWKWARD[: len(names[5:10])]
    parsed = [
        catalog.parse(name) for name in (case_names(cases) if isinstance(cases, int) else cases)
    ]
    with database.writing() as transaction:
        project, times = _add_runs(transaction, total, a_day)
        entries = [Entry(str(case), suite=case.suite, params=case.params) for case in parsed]
        metrics = stored_metrics(transaction, transaction.get_one(tables.Project, project), entries)
        stored = {key[0]: metric for key, metric in metrics.items()}
        levels = []
        for at, name in enumerate(names):
            kind, worn = KINDS[at % len(KINDS)], at == 1
            (_, old), (cpu, new) = (
                nodes.register(transaction, name, machine(*kind[:3], microcode=version))
                for version in ("0x1", "0x2" if worn else "0x1")
            )
            nodes.join_fleet(transaction, name, {"rack": "abc"[at % 3]}, allow_projects=True)
            node = nodes.get(transaction, name).id
            _add_jobs(transaction, times, node, old, new)
            ids = series_ids(transaction, list(stored.values()), (node, cpu, None), LEAST)
            for case in parsed:
                threads = kind[2] if case.settings.threads == "all" else case.settings.threads
                work, series_id = catalog.cost(case, threads).work, ids[stored[str(case)].id]
                edge = 0.95 if name == FASTEST_AT_MATMUL else 1 + at / 2000
                step = (
                    (total // 2, 1.3)
                    if worn and case.suite == "bandwidth" and case.shape[0] > 4 << 20
                    else (0, 1)
                )
                step = (2 * total // 3, 1.15) if str(case) == SLOWED else step
                row = (series_id, 1000 + 37 * series_id, threads, old, new, step[0])
                row += (edge * _seconds(case, kind, threads), step[1])
                rates = map(work.get, ("bytes/s", "elements/s", "flop/s"))
                levels.append(dict(zip(_LEVELS, (*row, *rates), strict=True)))
        _add_results(transaction, levels, total)
        nodes.mark_offline(transaction, names[-1:])
        leases.take(transaction, leases.FLEET, "made up", 86_400)
        planted = [found.series for found in series.find(transaction, [SLOWED, WORN])]
    lab_of(database).detection.in_series(planted)
    return names


def _add_runs(transaction, total, a_day):
    project, now = runs.project_id(transaction, BUILT_IN), datetime.now(UTC)
    transaction.execute(update(tables.Project).values(web_address="https://example.invalid/lab"))
    times = [now - timedelta(days=(total - at) / a_day) for at in range(total)]
    revisions = [
        {"name": sha1(b"%d" % at).hexdigest(), "position": at + 1, "first_measured_at": time}
        for at, time in enumerate(times)
    ]
    transaction.execute(insert(tables.Revision).values(project_id=project), revisions)
    common = {"kind": "measure", "state": "done", "request": KernelRun().submission().request}
    transaction.execute(
        insert(tables.Run).values(project_id=project, schedule="nightly", **common),
        [{"created_at": time, "revision_id": at} for at, time in enumerate(times, 1)],
    )
    return project, times


def _add_jobs(transaction, times, node, old, new):
    common = {"node_id": node, "state": "done", "rounds_done": 1, "rounds_total": 1}
    jobs = [
        {"run_id": at, "served_at": time, "log": "round 1: made up\n", **common}
        | {"environment_id": new if at > len(times) // 2 else old}
        for at, time in enumerate(times, 1)
    ]
    transaction.execute(insert(tables.Job.__table__), jobs)


def _add_results(transaction, levels, total):
    columns = ", ".join(f"{name} {kind}" for name, kind in _LEVELS.items())
    transaction.execute(text(f"CREATE TEMPORARY TABLE levels ({columns})"))
    transaction.execute(text(f"INSERT INTO levels VALUES (:{', :'.join(_LEVELS)})"), levels)
    transaction.execute(text(_RESULTS), {"half": total // 2})
    transaction.execute(text("DROP TABLE levels"))
    transaction.execute(text("ANALYZE"))
    refresh_latest(transaction, [level["series"] for level in levels])
    noise = """'{"load": 0.01, "steal": 0, "jitter": 0.012}'"""
    transaction.execute(
        text(
            "INSERT INTO rounds (job_id, number, node_id, started_at, seconds, stored_at, noise) "
            f"SELECT id, 0, node_id, served_at, 15, served_at, {noise} FROM jobs"
        )
    )
