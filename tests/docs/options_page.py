"""Writes docs/options.md from the commands themselves.

python tests/docs/options_page.py
"""

import re
from pathlib import Path

import typer.main

from benchfleet.orchestrator.cli.main import app

PAGE = Path(__file__).parents[2] / "docs/options.md"
_PYTHON_TYPE = re.compile(r" <list\[\w+\]>")
_HEAD = """# Every command and option

This page is generated from the commands, and says what `benchfleet COMMAND --help` says.
[commands.md](commands.md) explains patterns, selectors, JSON and exit statuses.
"""


def commands(name="benchfleet", command=None):
    """Yield each command that does something, with its whole name."""
    command = command or typer.main.get_command(app)
    members = getattr(command, "commands", {})
    if not members:
        yield name, command
    for member_name, member in members.items():
        if not member.hidden:
            yield from commands(f"{name} {member_name}", member)


def _rows(name, command):
    context = command.make_context(name, [], resilient_parsing=True)
    usage = " ".join([name, *command.collect_usage_pieces(context)])
    usage = re.sub(r"\[(\[\S+?\](?:\.\.\.)?)\](?:\.\.\.)?", r"\1", usage)  # Typer doubles brackets.
    records = (parameter.get_help_record(context) for parameter in command.params)
    cells = (
        (f"`{_PYTHON_TYPE.sub('', spelling)}`", text) for spelling, text in filter(None, records)
    )
    return usage, [
        tuple(" ".join(cell.split()).replace("|", "\\|") for cell in row) for row in cells
    ]


def _table(rows):
    return [
        "| argument or option | meaning |",
        "| --- | --- |",
        *(f"| {' | '.join(row)} |" for row in rows),
        "",
    ]


def text():
    every = {name: (command, *_rows(name, command)) for name, command in commands()}
    rows = [row for _, _, its_rows in every.values() for row in its_rows]
    common = [row for row in dict.fromkeys(rows) if rows.count(row) > len(every) / 3]
    lines = [_HEAD, "Many commands take these options:", "", *_table(common)]
    for name, (command, usage, its_rows) in every.items():
        lines += [
            f"## {name}",
            "",
            " ".join(command.help.split()),
            "",
            f"```text\n{usage}\n```",
            "",
        ]
        if particular := [row for row in its_rows if row not in common]:
            lines += _table(particular)
        if shared := [row[0].split()[0].strip("`") for row in its_rows if row in common]:
            lines += [f"It {'also ' * bool(particular)}takes `{'` and `'.join(shared)}`.", ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(text())
