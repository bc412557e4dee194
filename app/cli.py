"""The `lagrules` command. Each module of `lagrules.commands` has a function `command`, and imports little until run."""

import atexit
import gc
import sys
from importlib import import_module
from pkgutil import iter_modules

import typer

from lagrules import commands
from lagrules.models.errors import InputError, LagrulesError


def main() -> None:
    # Imports and fetches make a great many objects and few cycles. Scanning them again and again, and once more on the
    # way out, would cost as much as the rest of a small run.
    gc.set_threshold(200_000, 5, 5)
    atexit.register(gc.freeze)
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(help="Find rules with time lags in sensor streams and network flows.")(lambda: None)
    names = [module.name for module in iter_modules(commands.__path__)]
    for name in [name for name in names if name in sys.argv[1:2]] or names:
        app.command(name)(import_module(f"lagrules.commands.{name}").command)
    try:
        app(prog_name="lagrules")
    except LagrulesError as error:
        print(f"lagrules: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
