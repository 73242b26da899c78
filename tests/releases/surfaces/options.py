"""Every command's arguments and options."""

import sys
from enum import Enum
from typing import Literal, get_args, get_origin
from unittest import mock

import typer.main
from releases.promises import MayGrow, MayShrink

from support.in_process import benchfleet


def observe():
    return dict(_describe_commands("benchfleet", _root_command()))


def _root_command():
    """Catch the parser that the command builds, so that its module's name does not matter."""
    built = []
    build = typer.main.get_command

    def build_and_keep(app):
        built.append(build(app))
        return built[-1]

    with mock.patch.object(typer.main, "get_command", build_and_keep):
        benchfleet("--help")
    return built[0]


def _describe_commands(name, command):
    described, required, position = {}, MayShrink(), 0
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            position += 1
            spellings = [f"argument {position}"]
            shown = (parameter.metavar or parameter.name).strip("[].").upper()
            described[spellings[0]] = {"name": shown, **_describe_parameter(parameter)}
        else:
            spellings = parameter.opts
            for spelling in spellings:
                described[spelling] = _describe_parameter(parameter)
            for spelling in parameter.secondary_opts:
                described[spelling] = {"negates": spellings[0]}
        if parameter.required:
            required.append(spellings[0])
    yield name, {**described, "required": required}
    for subname, subcommand in getattr(command, "commands", {}).items():
        yield from _describe_commands(f"{name} {subname}", subcommand)


def _describe_parameter(parameter):
    described = {"flag": getattr(parameter, "is_flag", False)}
    if not parameter.required:
        described["default"] = _default(parameter.default)
    if parameter.multiple or parameter.nargs == -1:
        described["repeats"] = True
    if choices := _choices(parameter.type_descriptor.validation_annotation):
        described["choices"] = MayGrow(choices)
    return described


def _default(value):
    if value == sys.executable:
        return "the interpreter that runs benchfleet"
    return value.value if isinstance(value, Enum) else value


def _choices(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return [member.value for member in annotation]
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    # An optional or a repeated value wraps the type that has the choices.
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]
