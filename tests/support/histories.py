"""Made-up histories, stored as an import would store them."""

import itertools
from datetime import UTC, datetime, timedelta

import numpy as np

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Entry, KnownCpu, Origin
from benchfleet.orchestrator.jobs.file_import import FileImport
from benchfleet.orchestrator.model.options import ImportOptions, ImportOrigin
from benchfleet.orchestrator.store import imports, runs
from support.simulation import AVX2, AVX512, lab_of

START = datetime(2026, 1, 1, tzinfo=UTC)
WIDE, PLAIN = KnownCpu("wide", "x86_64", "Wide", AVX512), KnownCpu("plain", "x86_64", "Plain", AVX2)
_numbers = itertools.count()


def noisy(count, seed=0, sigma=0.01, **steps):
    """`at20=0.1` is 10% more from point 20 on."""
    values = np.exp(np.random.default_rng(seed).normal(0, sigma, count))
    for name, size in steps.items():
        values[int(name.removeprefix("at")) :] *= 1 + size
    return values


def entries(case, node, values, first=0, cpu=PLAIN, environment=lambda day: {}, **fields):
    for day, value in enumerate(values, first):
        when, facts = START + timedelta(day), environment(day)
        origin = Origin("demo", node, when, f"r{day:03}", cpu=cpu, environment=facts)
        yield Entry(case, origin, float(value), **fields)


def store(database, *groups):
    with database.writing() as transaction:
        importing = imports.Import(transaction, str(next(_numbers)), ImportOptions())
        done = importing.store(itertools.chain(*groups), may_replace=False)
        if done.run:
            request = FileImport(file="made up", project="demo")
            runs.set_request(transaction, done.run, request.submission())
        return done


def import_file(database, path, branch=None, **origin):
    """Import one file as the command does, and raise if it is refused."""
    options = ImportOptions(branch=branch)
    done, refusals = lab_of(database).uploads.add([path], ImportOrigin(**origin), options)
    if refusals:
        raise BadInput(refusals[0])
    return done[0]
