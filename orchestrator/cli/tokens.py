"""The commands `token` and `audit`."""

from typing import Annotated

import typer

from benchfleet.agent.spans import seconds
from benchfleet.orchestrator.cli import commands
from benchfleet.orchestrator.cli.options import Db, Style, option
from benchfleet.orchestrator.cli.output import say, show
from benchfleet.orchestrator.model.access import TOKEN_VARIABLE, Action, Scope, Token
from benchfleet.orchestrator.model.wording import moment
from benchfleet.orchestrator.reports.table import Column, Format, Table, field
from benchfleet.orchestrator.services import new_tokens

Name = Annotated[str, typer.Argument(metavar="NAME")]
Projects = Annotated[list[str] | None, option("NAME", "Only this project. It may be repeated.")]


def list_(lab: Db, style: Style = Format.TABLE) -> None:
    """List tokens. Their secrets are not stored."""
    columns: list[Column[Token]] = [
        *(field("name"), field("state"), field("scope")),
        Column("projects", lambda token: ", ".join(token.projects) or "all"),
        Column("created (UTC)", lambda token: moment(token.created_at)),
        Column("expires", lambda token: moment(token.expires_at)),
    ]
    nothing = "No tokens yet. Create one with: benchfleet token create ci --scope run"
    show(Table(lab.tokens.every(), columns, Token), style, nothing)


def create(
    name: Name,
    scope: Annotated[Scope, option(None, "Each includes those before it.", "--scope")],
    lab: Db,
    project: Projects = None,
    expires: Annotated[str | None, option("TIME", "Such as 90d. Default: never.")] = None,
    style: Style = Format.TABLE,
) -> None:
    """Create a token, and print it this once. With the scope run, it can run code on nodes."""
    token = new_tokens.create(
        lab, name, scope, project or (), seconds(expires) if expires else None
    )
    if style == Format.TABLE:
        print(token.secret)
        say(f"Keep it now, as {TOKEN_VARIABLE}: it cannot be shown again.")
    else:
        show(
            Table([token], [field("name"), field("secret", "token")], Token, document=token), style
        )


def revoke(name: Name, lab: Db) -> None:
    """Make a token useless, at once. Its runs go on."""
    lab.tokens.revoke(name)
    say(f"Revoked: {name}")


def audit(
    lab: Db,
    limit: Annotated[int, option(None, "How many of the newest.", min=1, max=10**6)] = 50,
    style: Style = Format.TABLE,
) -> None:
    """Show who changed what, with a token or a login, newest first."""
    columns = [Column("time (UTC)", lambda action: moment(action.time)), field("actor", "who")]
    columns.append(field("summary", "what", wraps=True))
    show(Table(lab.tokens.audit(limit), columns, Action), style, "Nothing is recorded yet.")


app = commands.family("Create, list and revoke the HTTP API's tokens.", list_, create, revoke)
