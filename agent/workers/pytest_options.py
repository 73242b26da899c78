"""A pytest plugin that stands in for the options of pytest-benchmark and pytest-codspeed.

The real plugins are never loaded, since they would do the timing. They need not be installed.
PYTEST_DONT_REWRITE: this module is imported before pytest starts.
"""

from __future__ import annotations

import argparse
import math
import pkgutil
import re
import shlex
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import pytest
from _pytest.config.findpaths import load_config_dict_from_file

from .timing import Timing

# Each plugin's package, and the names under which pytest knows the plugin.
_PLUGINS = {
    "pytest_benchmark": ("benchmark", "pytest-benchmark"),
    "pytest_codspeed": ("codspeed",),
}
_REQUIRED = re.compile(r"pytest[-_.](benchmark|codspeed)(?![\w.-])", re.IGNORECASE)


def _wants_warm_up(word: str) -> bool:
    auto = word.lower() == "auto" and sys.implementation.name == "pypy"
    return auto or word.lower() in ("on", "true", "yes", "")


_SWITCH: dict[str, Any] = {"action": "store_true", "default": False}
_OPTIONS: dict[str, dict[str, Any]] = {
    # A conftest.py may skip the benchmarks unless these two say that they are what is being run.
    "benchmark-only": {**_SWITCH, "default": True},
    "benchmark-enable": {**_SWITCH, "default": True},
    "benchmark-skip": _SWITCH,
    "benchmark-disable": _SWITCH,
    "benchmark-disable-gc": _SWITCH,
    "benchmark-timer": {"default": "time.perf_counter"},
    "benchmark-warmup": {"nargs": "?", "type": _wants_warm_up, "const": True, "default": "auto"},
    "benchmark-warmup-iterations": {"type": int, "default": 100_000},
    "benchmark-max-time": {"default": "1.0"},
    "benchmark-min-time": {"default": "0.000005"},
    "benchmark-min-rounds": {"type": int, "default": 5},
    "benchmark-calibration-precision": {"type": int, "default": 10},
    "benchmark-precision": {"type": float},
    "benchmark-confidence": {"type": float, "default": 0.99},
    "benchmark-save": {},
    "benchmark-autosave": {**_SWITCH, "default": None},
    "benchmark-save-data": _SWITCH,
    "benchmark-json": {},
    "benchmark-compare": {"nargs": "?", "const": True, "default": []},
    "benchmark-compare-fail": {"nargs": "+"},
    "benchmark-cprofile": {},
    "benchmark-cprofile-loops": {"default": 1},
    "benchmark-cprofile-top": {"type": int, "default": 25},
    "benchmark-cprofile-dump": {"nargs": "?", "action": "append", "default": []},
    "benchmark-storage": {"default": "file://./.benchmarks"},
    "benchmark-netrc": {"nargs": "?", "default": ""},
    "benchmark-verbose": _SWITCH,
    "benchmark-quiet": _SWITCH,
    "benchmark-sort": {"default": "min"},
    "benchmark-group-by": {"default": "group"},
    "benchmark-columns": {},
    "benchmark-name": {"default": "normal"},
    "benchmark-time-unit": {},
    "benchmark-histogram": {"nargs": "?", "action": "append", "default": []},
    "codspeed": _SWITCH,
    "codspeed-mode": {},
    "codspeed-warmup-time": {"type": float},
    "codspeed-max-time": {"type": float},
    "codspeed-max-rounds": {"type": int},
}
# In a project's addopts these keep benchmarks out of its ordinary test runs.
_NOT_FROM_ADDOPTS = ("--benchmark-skip", "--benchmark-disable")

_required: set[str] = set()  # "benchmark" and "codspeed", if the project requires them.


def placeholders() -> list[ModuleType]:
    """Return empty plugins with the real ones' names, which pytest then takes as loaded."""
    names = [f"{package}.plugin" for package in _PLUGINS]
    names += (name for package, known in _PLUGINS.items() if find_spec(package) for name in known)
    return [ModuleType(name) for name in names]


def pytest_addoption(pluginmanager: Any) -> None:
    """Take the two plugins out of `required_plugins`, which pytest is about to check."""
    required = pluginmanager.get_plugin("pytestconfig").getini("required_plugins")
    _required.update(match[1].lower() for match in map(_REQUIRED.match, required) if match)
    required[:] = [requirement for requirement in required if not _REQUIRED.match(requirement)]


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: Any, parser: Any) -> Iterator[None]:
    """Add the options, but for those that a conftest.py has added for want of the plugin."""
    yield
    from_addopts = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name, settings in _OPTIONS.items():
        from_addopts.add_argument(f"--{name}", **settings)
    has = _required or {name for name in ("benchmark", "codspeed") if find_spec(f"pytest_{name}")}
    from_addopts.set_defaults(codspeed=has == {"codspeed"})
    defaults = vars(from_addopts.parse_known_args(_addopts(early_config))[0])
    groups = (parser._anonymous, *parser._groups)
    taken = {name for group in groups for option in group.options for name in option.names()}
    for name, settings in _OPTIONS.items():
        if f"--{name}" not in taken:
            default = defaults[name.replace("-", "_")]
            parser.addoption(f"--{name}", **{**settings, "default": default})


def _addopts(config: Any) -> list[str]:
    """Return the project's addopts, which pytest itself has been told to leave out."""
    settings = config.inipath and load_config_dict_from_file(config.inipath)
    entry = (settings or {}).get("addopts", "")
    given: Any = getattr(entry, "value", entry)  # pytest 9 wraps it.
    words = shlex.split(given) if isinstance(given, str) else given
    return [word for word in words if word not in _NOT_FROM_ADDOPTS]


def timing_of(item: Any) -> Timing:
    """Return how pytest-benchmark would time a test. Its mark comes before the options."""
    mark = item.get_closest_marker("benchmark")

    def setting(name: str) -> Any:
        option = item.config.getoption(f"benchmark_{name}", None)
        return mark.kwargs.get(name, option) if mark else option

    clock = setting("timer") or "time.perf_counter"
    return Timing(
        clock=clock if callable(clock) else pkgutil.resolve_name(clock.replace("pep418.", "time.")),
        collects_garbage=not setting("disable_gc"),
        warm_up_calls=setting("warmup_iterations") if setting("warmup") else 0,
        warm_up_seconds=float(setting("max_time") or math.inf),
    )


def is_for_codspeed(item: Any) -> bool:
    """Return whether a test that takes the fixture `benchmark` means pytest-codspeed's."""
    if item.config.getoption("codspeed", False) or item.get_closest_marker("codspeed_benchmark"):
        return True
    imported = vars(getattr(item, "module", None) or object).values()
    origins = (
        value.__name__ if isinstance(value, ModuleType) else value.__module__
        for value in imported
        if isinstance(value, (ModuleType, type))
    )
    by_import = any(str(origin).startswith("pytest_codspeed") for origin in origins)
    return by_import or "codspeed_benchmark" in getattr(item, "fixturenames", ())
