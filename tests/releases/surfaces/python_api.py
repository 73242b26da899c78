"""The Python API: its names and signatures, and what its methods return and raise."""

import inspect
import json

from releases import databases
from releases.promises import INTERVALS, PROSE, MayGrow, MayShrink

from benchfleet.orchestrator import api
from support.in_process import as_json

VARYING = PROSE | INTERVALS
CASE = "unary/sigmoid/f32/3840"
METHODS = ("__init__", "submit", "wait", "run", "cancel", "results", "nodes")
RUN_OPTIONS = {
    "on": "rack=a",
    "profile": "full",
    "threads": [1, "all"],
    "isa": "avx2",
    "one_per_cpu": True,
    "timeout": 30,
    "offline_wait": 60,
}


def observe():
    return {
        "names": MayGrow(name for name in api.__all__ if hasattr(api, name)),
        "BadInput is a BenchfleetError": issubclass(api.BadInput, api.BenchfleetError),
        "signatures": {name: _signature(getattr(api.Client, name)) for name in METHODS},
        **_stored_data(),
        **_queued_run(),
    }


def _signature(method):
    """`**options` is left out, because `_queued_run` passes each option that it stands for."""
    described, required = {}, MayShrink()
    _self, *parameters = inspect.signature(method).parameters.values()
    for position, parameter in enumerate(parameters, 1):
        if parameter.kind == parameter.VAR_POSITIONAL:
            described["*"] = {"position": position}
        elif parameter.kind != parameter.VAR_KEYWORD:
            facts = {"by name": parameter.kind != parameter.POSITIONAL_ONLY}
            if parameter.kind != parameter.KEYWORD_ONLY:
                facts["position"] = position
            if parameter.default is parameter.empty:
                required.append(parameter.name)
            else:
                facts["default"] = parameter.default
            described[parameter.name] = facts
    return {**described, "required": required}


def _stored_data():
    databases.use_first_release()
    with api.Client() as client:
        return {
            "results of a case": _rows(client.results(CASE, on="rack=a", run=1)),
            "number of all results": len(client.results(all=True)),
            "columns of no results": MayGrow(client.results(run=4).columns),
            "columns of nodes": MayGrow(client.nodes().columns),
            "wait for a finished run": _run_fields(client.wait(1)),
            "wait for an unknown run raises": _raised(client.wait, 99),
        }


def _queued_run():
    databases.use_fleet(nodes=2, days=2, cases=[CASE])
    with api.Client() as client:
        with_defaults = client.submit(CASE)
        with_options = client.submit(CASE, **RUN_OPTIONS)
        return {
            "submit returns": with_options,
            "request with the defaults": as_json("runs", "show", with_defaults)["request"],
            "request with every option": as_json("runs", "show", with_options)["request"],
            "wait past its timeout raises": _raised(client.wait, with_options, timeout=0),
            "cancel, twice": [client.cancel(with_options), client.cancel(with_options)],
            "wait for a cancelled run": _run_fields(client.wait(with_options)),
            "run with every option and no matching node raises": _raised(
                client.run, CASE, **RUN_OPTIONS | {"on": "cores>99999"}
            ),
        }


def _rows(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15))


def _run_fields(run):
    assert isinstance(run, api.RunRecord)
    job_fields = ("id", "run", "node", "state", "reason", "rounds_done", "rounds_total")
    jobs = [{name: getattr(job, name) for name in job_fields} for job in run.jobs]
    return {"id": run.id, "state": run.state, "reason": run.reason, "jobs": jobs}


def _raised(method, *arguments, **options):
    """Return the name of the public exception that catches the call's failure, or None."""
    try:
        method(*arguments, **options)
    except api.BadInput:
        return "BadInput"
    except TimeoutError:
        return "TimeoutError"
    except api.BenchfleetError:
        return "BenchfleetError"
    return None
