"""Turns whatever is wrong with a file into its name, the place and the cause."""

import csv
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from benchfleet.agent.errors import BadInput, Forbidden


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in first["loc"])
        place = place.lstrip(".") or "the top"
        raise BadInput(f"{path}: at {place}: {first['msg'].lower()}") from None
    except json.JSONDecodeError as error:
        raise BadInput(f"{path}: line {error.lineno}, column {error.colno}: {error.msg}") from None
    except csv.Error as error:
        raise BadInput(f"{path}: its CSV is broken: {error}") from None
    except UnicodeError:
        advice = 'save it as that (in Excel, "CSV UTF-8")'
        raise BadInput(f"{path}: it is not UTF-8 text: {advice}") from None
    except RecursionError:
        raise BadInput(f"{path}: it is nested too deeply") from None
    except (EOFError, zlib.error):
        raise BadInput(f"{path}: its compressed data is broken or cut short") from None
    except OSError as error:
        raise BadInput(f"{error.filename or path}: {error.strerror or error}") from None
    except Forbidden as error:
        raise Forbidden(f"{path}: {error}") from None
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
