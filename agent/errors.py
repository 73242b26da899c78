"""The errors that a command reports in one line, each with its exit status."""


class BenchfleetError(Exception):
    """Something broke: a benchmark, the database, the cluster."""

    exit_status = 3


class BadInput(BenchfleetError):
    """The command was used wrongly, or its input is not valid."""

    exit_status = 2


class NothingToCompare(BenchfleetError):
    exit_status = 4


class NotFound(BadInput):
    """There is no run or alert with that number."""


class Forbidden(BadInput):
    """A token, or a person who has logged in, lacks the right to do that."""


class Unavailable(BenchfleetError):
    """The database or the server is away, so the same request may work later."""
