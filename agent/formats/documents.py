"""Parses JSON, of which a file may hold several documents, as after `cat` or in JSON Lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

_GAP = re.compile(r"[\s\ufeff]*")
_TEXT = re.compile(r"[^][{},\"\d]")  # What cannot be a document, or the broken rest of one.
_ENDS_EARLY = "the JSON ends too early: was the program that wrote it stopped?"


class Parser:
    def __init__(self) -> None:
        self.overwritten: dict[str, None] = {}  # Keys that an object has twice, with two values.
        self.rest = ""  # Any text after the documents, with an empty line for each of theirs.
        self._decoder = json.JSONDecoder(object_pairs_hook=self._object, parse_int=_integer)

    def documents(self, text: str) -> Iterator[Any]:
        position = _after_gap(text, 0)
        while position < len(text):
            try:
                document, position = self._decoder.raw_decode(text, position)
            except json.JSONDecodeError as error:
                if _after_gap(text, error.pos) == len(text):
                    raise json.JSONDecodeError(_ENDS_EARLY, text, error.pos) from None
                raise
            yield document
            if _TEXT.match(text, position := _after_gap(text, position)):
                self.rest = "\n" * text.count("\n", 0, position) + text[position:]
                return

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            self.overwritten |= {key: None for key, value in pairs if found[key] != value}
        return found


def _after_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _integer(digits: str) -> int | float:
    """Read one that is too long for any count as a float, which may be infinite."""
    return int(digits) if len(digits) < 100 else float(digits)
