"""The templates of all HTML. Whatever they are given is shown as text, unless it is `Markup`."""

import re
from importlib import resources

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup

from benchfleet.orchestrator.model import wording


def _source(name: str) -> str:
    """Return a template without its line breaks and indents, which would show as spaces."""
    return re.sub(r"\n\s*", "", resources.files(__package__).joinpath(name).read_text("utf-8"))


def _shown(value: object) -> object:
    return value if isinstance(value, Markup) else wording.printable(value)


_TEMPLATES = Environment(
    loader=FunctionLoader(_source), autoescape=True, undefined=StrictUndefined, finalize=_shown
)
_TEMPLATES.filters["lines"] = lambda text: Markup.escape(wording.printable_lines(text))


def render(name: str, /, **values: object) -> Markup:
    return Markup(_TEMPLATES.get_template(name).render(values))
