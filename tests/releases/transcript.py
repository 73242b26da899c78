"""Runs commands, and keeps each one's exit status and the data that it printed."""

import csv
import io
import json
import shlex

from releases.promises import MayGrow

from support.in_process import benchfleet

# A hash is text, even when it happens to look like a number.
HASH_COLUMNS = ("cpu", "key", "revision")


class Transcript:
    """`steps` maps each command line to what it did. Each method asserts the exit status."""

    def __init__(self):
        self.steps = {}
        self.aliases = {}  # Maps text that differs each time, such as a hash, to a fixed name.

    def exits(self, command, status=0):
        """Run a command, and keep only its exit status."""
        self._run(command, status)

    def json(self, command, status=0, *, more_rows=False):
        """Run a command with `--format json`. With `more_rows`, later releases may add rows."""
        self._keep(f"{command} --format json", status, json.loads, more_rows)

    def json_and_csv(self, command, status=0, *, more_rows=False):
        """Run a command twice, once for each format."""
        self.json(command, status, more_rows=more_rows)
        self.csv(command, status, more_rows=more_rows)

    def csv(self, command, status=0, *, more_rows=False):
        """Run a command with `--format csv`."""
        self._keep(f"{command} --format csv", status, read_csv, more_rows)

    def _keep(self, command, status, read, more_rows):
        data = read(self._run(command, status))
        self.steps[command]["prints"] = MayGrow(data) if more_rows else data

    def _run(self, command, status):
        assert command not in self.steps, f"`{command}` would overwrite an earlier step"
        try:
            printed = benchfleet(*shlex.split(command), status=status).stdout
        except AssertionError as error:
            error.add_note(f"`benchfleet {command}` must exit {status}.")
            raise
        self.steps[command] = {"exits": status}
        for text, alias in self.aliases.items():
            printed = printed.replace(text, alias)
        return printed


def read_csv(text):
    """Return each row as a dictionary, in which numbers are numbers and empty cells are None."""
    return [
        {column: _read_cell(column, cell) for column, cell in row.items()}
        for row in csv.DictReader(io.StringIO(text))
    ]


def _read_cell(column, cell):
    if not cell:
        return None
    if column in HASH_COLUMNS:
        return cell
    if cell.startswith('{"'):
        # A list of objects is written as JSON objects with spaces between them.
        return json.loads("[" + cell.replace('} {"', '}, {"') + "]")
    try:
        return json.loads(cell)
    except ValueError:
        return cell
