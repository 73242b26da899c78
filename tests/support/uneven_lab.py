"""A small made-up lab in which hardly two machines, or two projects, are alike."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from hashlib import sha1

import pytest
from sqlalchemy import update

from benchfleet.agent.formats.entry import Entry, KnownDevice, Origin
from benchfleet.agent.machine.model import CoreType
from benchfleet.agent.metrics import metric_named
from benchfleet.kernels import catalog
from benchfleet.orchestrator.jobs import KernelRun
from benchfleet.orchestrator.model.nodes import NodeMode
from benchfleet.orchestrator.model.runs import RunState
from benchfleet.orchestrator.store import leases, nodes, runs, tables
from benchfleet.orchestrator.store.cases import refresh_latest
from benchfleet.orchestrator.store.database import Database
from benchfleet.orchestrator.store.writer import Writer
from support.latest_results import add, add_project
from support.projects import Repo, fixed
from support.simulation import AVX2, AVX512, NEON, machine

PEAKS = [f"matmul/peak/{dtype}" for dtype in ("f32", "f64", "s8")]
READS = [f"bandwidth/read/{size}" for size in ("16KiB", "256KiB", "8MiB", "256MiB")]
SIGMOID, GEMM = "unary/sigmoid/f32/3840", "matmul/gemm/f32/1024x1024x1024"
PRODUCTS = [GEMM, "matmul/blas/f32/1024x1024x1024"]
MAPS = [f"unary/{op}/f32/3840" for op in ("sigmoid", "tanh", "clamp")]
LONE_CASE = f"{SIGMOID}/threads=2"  # It is in no summary, which takes one thread or all.
GPU_PRODUCT = "matmul/torch/bf16/4096x4096x4096"
FORGE = "https://forge.invalid/codec"
FAILED_GATE, DAYS, WIDE = 1, 130, 320
REVISIONS = [sha1(b"%d" % day).hexdigest() for day in range(DAYS)]


def fill(url, folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BENCHFLEET_DB", url)
        patch.setenv("BENCHFLEET_HOME", str(folder / "home"))
        patch.setenv("BENCHFLEET_HOST_LOCK", str(folder / "host.lock"))
        repo = Repo(folder / "repo", fixed(parse=1, encode=2))
        repo.git("remote", "add", "origin", "https://forge.invalid/demo")
        repo.git("checkout", "-b", "change")
        repo.commit(fixed(parse=1.5, encode=2))
        repo.gate("--node", "ci", status=1)
        with Database(url) as database, database.writing() as transaction:
            _add_machines(transaction)
            _add_imports(transaction)
        repo.run("detect")


def _hardware(name, features, *core_types):
    plain = machine(name, features)
    return replace(plain, cpu=replace(plain.cpu, core_types=core_types))


def _add_machines(transaction):
    usual = _hardware("Twin", AVX2, CoreType("Twin", 4, caches={"l1d": 48 << 10, "l2": 2 << 20}))
    hybrid = _hardware("Hybrid", NEON, CoreType("Big", 2), CoreType("Little", 2, "efficiency"))
    for name in ("twin-a", "twin-b"):
        add(transaction, name, [*PEAKS, *READS, *PRODUCTS, *MAPS, LONE_CASE], 2, hardware=usual)
    for level, speed, rounds in (("scalar", 0.25, (1, 1.02, 0.99)), ("sse4.2", 1, ())):
        add(
            transaction,
            "twin-a",
            [f"{SIGMOID}/isa={level}"],
            speed,
            hardware=usual,
            round_values=rounds,
        )
    add(transaction, "twin-a", [SIGMOID], 2, hardware=usual, round_values=(1, 1.01, 0.98))
    add(transaction, "twin-slow", [*PEAKS, *PRODUCTS], 2, hardware=usual)
    add(transaction, "twin-slow", READS, 1, hardware=usual)
    most = [*PEAKS, *READS, *PRODUCTS]
    add(transaction, "hybrid", most, hardware=hybrid, warning="a busy neighbour")
    add(transaction, "retired", most, 9, hardware=machine("Old", AVX512))
    add(transaction, "swapped", [*PEAKS, *PRODUCTS], 20, hardware=machine("Before", AVX512))
    add(transaction, "swapped", [*PEAKS, *PRODUCTS], 0.5, hardware=machine("After"))
    add(transaction, "lone", [LONE_CASE], hardware=machine("Lone"))
    leases.take(transaction, leases.FLEET, "made up", 86_400)
    for name in ("twin-a", "twin-b", "twin-slow", "hybrid"):
        nodes.join_fleet(transaction, name, {}, allow_projects=False)
    nodes.mark_offline(transaction, ["hybrid"])
    nodes.set_mode(transaction, "hybrid", NodeMode.DRAINED)
    nodes.set_mode(transaction, "retired", NodeMode.RETIRED)


def add_unlike_machines(transaction):
    """Add machines that differ in their cores, microcode and revisions, and in what they get wrong.

    In `zip`, the second revision is four times as fast, and only the slower machine has run it.
    """
    quick = catalog.profile_patterns("quick")
    whole = machine("Server", AVX512, cores=8)
    limited = replace(whole, cores=whole.cores[:2])
    for name, hardware, microcode in (("whole", whole, "0x1"), ("limited", limited, "0x2")):
        cores, facts = len(hardware.cores), {"microcode": microcode}
        add(transaction, name, quick, 3, cores=cores, hardware=hardware, environment=facts)
    add(transaction, "limited", [*MAPS, *PRODUCTS], 2, hardware=limited)
    wrong = {"status": "wrong", "value": None, "rates": {}, "reason": "off by one"}
    add(transaction, "limited", ["bandwidth/copy/16KiB"], hardware=limited, **wrong)
    add(transaction, "wrecked", quick, hardware=machine("Wreck"), **wrong)
    on_gpu = ["bandwidth/copy/256MiB", "matmul/gemm/f32/2048x2048x2048", GPU_PRODUCT]
    for name, speed in zip(on_gpu, (200, 3000, 60_000), strict=True):
        card = KnownDevice("Example Card")
        add(transaction, "whole", [f"{name}/device=gpu"], speed, hardware=whole, device=card)
    add_project(transaction, "whole", "old", {"pack": 2, "unpack": 2})
    add_project(transaction, "limited", "old", {"pack": 3, "unpack": 3})
    add_project(transaction, "limited", "new", {"pack": 0.75, "unpack": 0.75})


def _add_imports(transaction):
    """In `codec`, `parse` gets 50% slower early on. Later, the throughput of `stream` halves."""
    run = runs.submit(transaction, KernelRun().submission())
    runs.end(transaction, run, RunState.DONE)
    memory, entries = metric_named("peak_memory", "B", "lower"), []
    throughput = metric_named("throughput", "MB/s", "higher")
    for day, revision in enumerate(REVISIONS):
        when, noise = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day), 1 + day % 3 / 200
        origin = Origin("codec", "laptop", when, revision, committed=when)
        seconds = noise * (1.5 if day > 14 else 1)
        entries += [
            Entry("parse", origin, seconds, samples=[seconds, 1.1 * seconds]),
            Entry("parse", origin, 1e6, memory),
            Entry("steady", origin, noise),
            Entry("stream", origin, noise * (50 if day > 99 else 100), throughput),
        ]
    entries.append(Entry("parse", replace(origin, node="desktop", revision="elsewhere"), 1))
    wide = replace(origin, project="wide", node="desktop", revision=None)
    entries += [Entry(f"case-{number}", wide, 1) for number in range(WIDE)]
    (writer := Writer(transaction, run)).add(entries)
    refresh_latest(transaction, writer.series)
    transaction.execute(update(tables.Project).filter_by(name="codec").values(web_address=FORGE))
