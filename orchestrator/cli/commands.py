"""Turns functions into commands, whose options come in groups that several of them share.

A parameter whose type is a dataclass of options stands for all of those.
"""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, is_dataclass
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.agent.names import storable
from benchfleet.kernels import catalog
from benchfleet.orchestrator.model.parameters import Parameter as OptionParameter
from benchfleet.orchestrator.model.parameters import parameters, read_options
from benchfleet.orchestrator.services import Lab

Function = Callable[..., Any]
_NAMING_FILES = ("db", "python")  # These options are given as text, and may hold a path.


@dataclass(frozen=True)
class Group:
    """In an annotation, it stands for a function's options, and gives what that returns."""

    function: Function


def _group(parameter: Parameter) -> Function | None:
    """Return what makes a parameter's value, if it stands for several options."""
    if is_dataclass(parameter.annotation):
        return _reader_of(parameter.annotation)
    marks = getattr(parameter.annotation, "__metadata__", ())
    return next((mark.function for mark in marks if isinstance(mark, Group)), None)


def _reader_of(kind: Any) -> Function:
    """Return a function that takes a dataclass's options, and makes one of it."""

    def read(**given: object) -> object:
        return read_options(kind, given, as_flags=True)

    return _with_options(read, {option.name: _declared(option) for option in parameters(kind)})


def _declared(parameter: OptionParameter) -> Parameter:
    text, metavar = parameter.option.help, parameter.metavar
    if parameter.option.positional:
        completion = _complete_case if parameter.name == "pattern" else None
        mark = typer.Argument(metavar=metavar, help=text, autocompletion=completion)
    else:
        mark = typer.Option(parameter.flag, metavar=metavar, help=text)
    annotation = Annotated[parameter.type, mark]  # type: ignore[name-defined]
    return Parameter(
        parameter.name, Parameter.KEYWORD_ONLY, default=parameter.default, annotation=annotation
    )


def _complete_case(incomplete: str) -> list[str]:
    """Complete a case's name up to the end of the segment that is being typed."""
    fitting = (name for name in catalog.names() if name.startswith(incomplete))
    return sorted({incomplete + name[len(incomplete) :].partition("/")[0] for name in fitting})


def _options(function: Function) -> dict[str, Parameter]:
    found: dict[str, Parameter] = {}
    for name, parameter in signature(function).parameters.items():
        inner = _group(parameter)
        found |= (
            _options(inner) if inner else {name: parameter.replace(kind=Parameter.KEYWORD_ONLY)}
        )
    return found


def _call(function: Function, given: dict[str, Any], cleanup: ExitStack) -> Any:
    arguments = {
        name: _call(inner, given, cleanup) if (inner := _group(parameter)) else given[name]
        for name, parameter in signature(function).parameters.items()
    }
    value = function(**arguments)
    return cleanup.enter_context(value) if isinstance(value, Lab) else value


def _with_options(function: Function, options: dict[str, Parameter]) -> Function:
    setattr(function, "__signature__", Signature(list(options.values())))  # noqa: B010
    function.__annotations__ = {name: option.annotation for name, option in options.items()}
    return function


def add(app: typer.Typer, *functions: Function) -> typer.Typer:
    """Add a command for each function. A name's last underscore avoids a keyword or a built-in."""
    for function in functions:
        app.command(function.__name__.removesuffix("_"), help=function.__doc__)(_command(function))
    return app


def _require_text(given: dict[str, Any]) -> None:
    """Refuse text with bytes that could not be decoded. A file's name may have any."""
    for name, value in given.items():
        for text in value if isinstance(value, list | tuple) else [value]:
            if isinstance(text, str) and name not in _NAMING_FILES and storable(text) != text:
                raise BadInput(
                    f"the argument {os.fsencode(text).decode(errors='backslashreplace')} has "
                    "bytes that are not UTF-8: set your terminal and locale to UTF-8"
                )


def _command(function: Function) -> Function:
    def command(**given: Any) -> None:
        _require_text(given)
        with ExitStack() as cleanup:
            _call(function, given, cleanup)

    return _with_options(command, _options(function))


def family(summary: str, lister: Function, *others: Function) -> typer.Typer:
    """Return a command with subcommands. Without one it lists, as its subcommand `list` does."""
    app, options = typer.Typer(help=summary, rich_markup_mode=None), _options(lister)

    def bare(context: typer.Context, **given: object) -> None:
        if context.invoked_subcommand is None:
            _command(lister)(**given)
        else:  # Options that stand before the subcommand count for it.
            changed = {
                name: value for name, value in given.items() if value != options[name].default
            }
            context.default_map = {context.invoked_subcommand: changed}

    context = Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context)
    app.callback(invoke_without_command=True)(_with_options(bare, {"context": context, **options}))
    return add(app, lister, *others)
