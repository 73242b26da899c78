"""Tells where a loaded benchmark is written, however it was inherited, imported or wrapped."""

from __future__ import annotations

import inspect
import os
import sys
from types import ModuleType
from typing import NamedTuple

_TREE = os.getcwd()  # noqa: PTH109 (A worker starts there, and a suite may then leave it.)


class Place(NamedTuple):
    file: str  # Relative to the tree, if it lies there.
    owner: str  # A class, as in "Outer.Inner". It is empty for the top of the file.
    name: str


def places_of(module: ModuleType, owner: type | None, name: str) -> list[Place]:
    """Return the places of a benchmark's function, of its classes, and last of its module."""
    places = []
    function = inspect.unwrap(getattr(owner or module, name, print))
    if hasattr(function, "__code__") and "<" not in function.__qualname__:  # Not a nested one.
        written_in, _, written_as = function.__qualname__.rpartition(".")
        places.append(Place(in_tree(function.__code__.co_filename), written_in, written_as))
    for ancestor in owner.__mro__ if owner else ():
        if file := getattr(sys.modules.get(ancestor.__module__), "__file__", None):
            places.append(Place(in_tree(file), ancestor.__qualname__, name))
    file = getattr(module, "__file__", None) or ""
    return [*places, Place(in_tree(file), "", "" if owner else name)]


def in_tree(file: str | os.PathLike[str]) -> str:
    return os.path.normpath(file).removeprefix(_TREE + os.sep)
