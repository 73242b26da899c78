"""`init`."""

from pathlib import Path

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.cli.options import say


def init() -> None:
    """Write a benchfleet.toml that fits the benchmarks in this git repository."""
    from benchfleet.agent.projects.config import FILE, parse
    from benchfleet.orchestrator.projects.git import Repository
    from benchfleet.orchestrator.projects.starter import starter

    repository = Repository.around(Path.cwd())
    text, kinds = starter(repository)
    try:
        with (repository.root / FILE).open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise BadInput(f"cannot write {repository.root / FILE}: {error.strerror}") from None
    found = f"with suites of kind {', '.join(dict.fromkeys(kinds))}"
    say(f"Wrote {FILE}, {found if kinds else 'but found no benchmarks: it says how to add one'}.")
    say(f"Next: benchfleet cases, and then benchfleet gate --base {parse(text).branch}")
