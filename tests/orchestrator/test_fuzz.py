"""Damaged case names, patterns and benchfleet.toml give a result or a clear error."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from benchfleet.agent.errors import BadInput
from benchfleet.agent.projects import config
from benchfleet.kernels import catalog
from benchfleet.kernels.case import BadCase
from support import needs

NAMES = [str(case) for case in catalog.select(catalog.profile_patterns("full", 1), 4, gpus=2)[::9]]
FILES = [file.read_text() for file in sorted(needs.REPOSITORY.glob("examples/*/benchfleet.toml"))]
FILES.append((needs.REPOSITORY / "benchfleet.toml").read_text())
WORDS = ["/", "=", "x", "0", "9" * 30, "+", "*", "[", "]", '"', "\n", "\0", "٣", "/device=", "all"]
VALUES = ["1", "-1", "nan", "true", '""', "[]", "{}", '["("]', '"\\u0000"', '"\'"', "2001-01-01"]


@st.composite
def damaged(draw, samples):
    text = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(0, 3))):
        place = draw(st.integers(0, len(text)))
        piece = draw(st.sampled_from(WORDS) | st.text(max_size=3))
        text = text[:place] + piece + text[place + draw(st.integers(0, 6)) :]
    return text


@settings(max_examples=500)
@given(damaged(NAMES))
def test_a_name(name):
    with suppress(BadCase):
        for case in catalog.select([name], 4)[:5]:
            assert catalog.parse(str(case)) == case
            assert min(catalog.cost(case, 2).work.values()) > 0


@settings(max_examples=500)
@given(damaged(FILES), st.data())
def test_a_configuration(text, data):
    lines = text.splitlines() or [""]
    place = data.draw(st.integers(0, len(lines) - 1))
    lines[place] = lines[place].partition("=")[0] + "= " + data.draw(st.sampled_from(VALUES))
    for variant in (text, "\n".join(lines)):
        try:
            assert config.parse(variant).project
        except BadInput as error:
            assert "benchfleet.toml" in str(error)
