"""Every command, with its flags and arguments, read from the parser that `wattif --help` builds."""

import enum
from typing import Literal, get_args, get_origin
from unittest import mock

import typer.main

from tests.cli.run import wattif


def commands_and_flags(_root, _inputs):
    with mock.patch.object(typer.main, "get_command", wraps=typer.main.get_command) as get_command:
        wattif("--help")
    return _command("wattif", typer.main.get_command(*get_command.call_args.args))


def _command(name, command):
    required = sorted(parameter.opts[0] for parameter in command.params if parameter.required)
    yield f"{name} requires {' '.join(required) or 'nothing'}"
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for position, argument in enumerate(arguments, 1):
        yield from _parameter(f"{name} argument {position}", argument)
    for option in (parameter for parameter in command.params if parameter not in arguments):
        flag = max(option.opts, key=len)
        yield from _parameter(f"{name} {flag}", option)
        yield from (f"{name} {flag} is also {other}" for other in option.opts if other != flag)
        yield from (f"{name} {flag} is turned off by {other}" for other in option.secondary_opts)
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {word}", subcommand)


def _parameter(name, parameter):
    default = parameter.default.value if isinstance(parameter.default, enum.Enum) else parameter.default
    takes = "no value" if getattr(parameter, "is_flag", False) else "a value"
    shown = "" if parameter.required or default in (None, (), []) else f", by default {default!r}"
    yield f"{name} takes {takes}{shown}"
    if parameter.multiple or parameter.nargs == -1:
        yield f"{name} repeats"
    yield from (f"{name} may be {choice}" for choice in _choices(parameter.type_descriptor.annotation))
    for variable in [parameter.envvar] if isinstance(parameter.envvar, str) else parameter.envvar or ():
        yield f"{name} is also ${variable}"


def _choices(annotation):
    if isinstance(annotation, enum.EnumType):
        return [member.value for member in annotation]
    return get_args(annotation) if get_origin(annotation) is Literal else ()
