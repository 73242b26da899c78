"""The templates of all HTML. Whatever they are given is shown as text, unless it is `Markup`."""

import re
from functools import cache
from importlib import resources
from typing import TYPE_CHECKING

from markupsafe import Markup

from benchfleet.orchestrator.model import wording

if TYPE_CHECKING:
    from jinja2 import Environment


def _source(name: str) -> str:
    """Return a template without its line breaks and indents, which would show as spaces."""
    return re.sub(r"\n\s*", "", resources.files(__package__).joinpath(name).read_text("utf-8"))


def _shown(value: object) -> object:
    return value if isinstance(value, Markup) else wording.printable(value)


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, FunctionLoader, StrictUndefined  # Late: few commands need it.

    loader = FunctionLoader(_source)
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, finalize=_shown
    )
    templates.filters["lines"] = lambda text: Markup.escape(wording.printable_lines(text))
    return templates


def render(name: str, /, **values: object) -> Markup:
    return Markup(_templates().get_template(name).render(values))
