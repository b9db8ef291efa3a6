"""The ``isostain`` command. Each command's module is imported when it is asked for."""

import sys
from importlib import import_module

COMMANDS = [
    "artefacts",
    "cells",
    "demo",
    "focus",
    "her2",
    "normalise",
    "profile",
    "qc",
    "regions",
    "run",
    "teach-cells",
    "texture",
    "tma",
]


def main(arguments: list[str] | None = None) -> None:
    try:
        _run(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:  # while the libraries are imported; later, Typer ends the same way
        sys.exit(130)


def _run(arguments: list[str]) -> None:
    import typer

    from .. import __version__
    from ..base.errors import IsostainError

    if arguments == ["--version"]:
        print(__version__)
        return
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(help="Check, correct and score batch differences in IHC slides. For research use only.")(lambda: None)
    for name in [name for name in COMMANDS if name in arguments[:1]] or COMMANDS:
        app.command(name)(import_module(f"{__name__}.{name.replace('-', '_')}").command)
    try:
        app(arguments, prog_name="isostain")
    except IsostainError as error:
        sys.exit(f"Error: {error}")
