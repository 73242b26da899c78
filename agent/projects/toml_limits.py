"""Refuses TOML that would take gigabytes to parse, since a server reads what its clients send."""

import re

from benchfleet.agent.errors import BadInput

_MOST_VALUES = 50_000
# tomllib's memory grows with the square of the number of a key's parts.
_LONG_DOTTED_KEY = re.compile(r"""(?:\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){32}""")


def check_size(text: str, where: str) -> None:
    if sum(map(text.count, ",.[{=")) > _MOST_VALUES:
        raise BadInput(f"{where} has over {_MOST_VALUES:,} keys and values")
    if _LONG_DOTTED_KEY.search(text):
        raise BadInput(f"{where} has a key with too many dots")
