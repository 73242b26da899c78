"""The manual agrees with the product, and with itself."""

import re
import shlex

import pytest

from docs import options_page
from support import needs

PAGES = sorted([*needs.REPOSITORY.glob("*.md"), *needs.REPOSITORY.glob("docs/**/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
_CODE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", _CODE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_page_of_options_is_current():
    assert options_page.PAGE.read_text() == options_page.text(), "run tests/docs/options_page.py"


@each_page
def test_links_lead_somewhere_inside_the_repository(page):
    text = _CODE.sub("", page.read_text())
    assert "../shared" not in page.read_text()
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = (page.parent / file).resolve() if file else page
        assert target.exists() and target.is_relative_to(needs.REPOSITORY), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@each_page
def test_the_commands_shown_have_the_options_shown(page):
    known = dict(options_page.commands())
    blocks = (code for kind, code in _CODE.findall(page.read_text()) if kind in ("sh", "console"))
    for line in re.findall(r"^(?:\$ )?(benchfleet [a-z].*)", "\n".join(blocks), re.MULTILINE):
        words = shlex.split(re.split(" && | [|>] ", line)[0], comments=True)
        names = (" ".join(words[:3]), " ".join(words[:2]), f"benchfleet {words[1]} list")
        command = next((known[name] for name in names if name in known), None)
        assert command, line
        offered = {
            name
            for parameter in command.params
            for name in (*parameter.opts, *parameter.secondary_opts)
        }
        assert {word for word in words if word.startswith("--")} <= offered, line
