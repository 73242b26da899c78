"""Lengths of time and percentages, as people write them."""

import re

from benchfleet.agent.errors import BadInput

_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds(text: str) -> float:
    if not (match := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([smhd]?)", text.strip().lower())):
        raise BadInput(f'"{text}" is not a length of time: use one like 90s, 10m or 2h')
    return float(match[1]) * _SECONDS_IN[match[2]]


def share(text: str) -> float:
    if not (match := re.fullmatch(r"([0-9]{1,4}(?:[.,][0-9]{1,2}|\.[0-9]+)?) ?%", text.strip())):
        raise BadInput(f'"{text}" is not a percentage like 2%')
    return float(match[1].replace(",", ".")) / 100
