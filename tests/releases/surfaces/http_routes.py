"""The HTTP API's routes, their parameters, and the fields of what they take and return."""

from releases.promises import MayGrow, MayShrink

from benchfleet.orchestrator.store.database import Database
from support.serving import served


def observe():
    with Database() as database, served(database) as api:
        document = api.ask("GET", "/openapi.json")
    schemas = document["components"]["schemas"]
    return {
        f"{method.upper()} {path}": _describe(route, schemas)
        for path, methods in document["paths"].items()
        for method, route in methods.items()
    }


def _describe(route, schemas):
    parameters = route.get("parameters", ())
    successes = {
        code: answer for code, answer in route["responses"].items() if code.startswith("2")
    }
    return {
        "parameters": MayGrow(parameter["name"] for parameter in parameters),
        "required": MayShrink(
            parameter["name"] for parameter in parameters if parameter["required"]
        ),
        "takes": MayGrow(sorted(set(_fields(route.get("requestBody"), schemas)))),
        "returns": {
            code: MayGrow(sorted(set(_fields(answer, schemas))))
            for code, answer in successes.items()
        },
    }


def _fields(part, schemas, prefix=""):
    """Yield the dotted name of every field in a part of the document."""
    if isinstance(part, list):
        for item in part:
            yield from _fields(item, schemas, prefix)
    elif isinstance(part, dict) and "$ref" in part:
        yield from _fields(schemas[part["$ref"].rpartition("/")[2]], schemas, prefix)
    elif isinstance(part, dict) and "properties" in part:
        for name, item in part["properties"].items():
            yield prefix + name
            yield from _fields(item, schemas, f"{prefix}{name}.")
    elif isinstance(part, dict):
        yield from _fields(list(part.values()), schemas, prefix)
