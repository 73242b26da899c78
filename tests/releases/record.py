"""Records the public interface of the installed benchfleet, for every later release to keep.

    PYTHONPATH=tests python -m releases.record

It writes a folder that is named after the version, and refuses to change one that exists.
"""

import json
import os
import socket
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from releases.comparison import find_breaks
from releases.promises import promised
from releases.surfaces import SURFACES, views

from support.postgres import Postgres

LINE_WIDTH = 100


def observe_everything(scratch):
    """Yield each record's name, its observation, and the fields of it that vary."""
    os.environ["BENCHFLEET_HOME"] = str(scratch / "home")
    os.environ["BENCHFLEET_HOST_LOCK"] = str(scratch / "host.lock")
    for name, surface in SURFACES.items():
        (scratch / name).mkdir()
        yield name, surface.observe(scratch / name), surface.varying
    server = Postgres()
    try:
        for url in (f"sqlite:///{scratch}/views.db", server.new_database()):
            yield views.record_name(url), views.observe(url), views.VARYING
    finally:
        server.close()


def lay_out(value, indent=""):
    """Return JSON in which a short value, or a row of a list, takes one line."""
    line = json.dumps(value, ensure_ascii=False)
    if len(indent + line) <= LINE_WIDTH or not isinstance(value, dict | list):
        return line
    inner = indent + "  "
    if isinstance(value, dict):
        lines = [f"{inner}{json.dumps(name)}: {lay_out(value[name], inner)}" for name in value]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if not isinstance(value[0], dict):
        return line
    lines = [inner + json.dumps(row, ensure_ascii=False) for row in value]
    return "[\n" + ",\n".join(lines) + f"\n{indent}]"


def main():
    folder = Path(__file__).with_name(version("benchfleet"))
    if folder.exists():
        sys.exit(f"{folder} exists, and the record of a release must not change.")
    texts = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, observed, varying in observe_everything(Path(scratch)):
            record = promised(observed, varying)
            if breaks := find_breaks(record, observed, name):
                sys.exit("A placeholder has the wrong type:\n" + "\n".join(breaks))
            texts[name] = lay_out(record) + "\n"
            for private in (scratch, sys.prefix, f'"{socket.gethostname().partition(".")[0]}"'):
                if private in texts[name]:
                    sys.exit(f"The record of {name} would hold {private}, from this machine.")
    folder.mkdir()
    for name, text in texts.items():
        (folder / f"{name}.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
