"""The `lagrules` command. Each module of `commands` has a function `command`, and imports little until run."""

import atexit
import gc
import os
import sys
from importlib import import_module
from pkgutil import iter_modules

from lagrules.cli import commands
from lagrules.cli.interrupts import exit_on_ctrl_c
from lagrules.models.errors import InputError, LagrulesError


def main() -> None:
    exit_on_ctrl_c()
    _start_lightly()
    import typer

    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

    @app.callback(help="Find rules with time lags in sensor streams and network flows.")
    def _(version: bool = typer.Option(False, "--version", callback=_print_version, help="Show the version.")) -> None:
        pass

    names = [module.name for module in iter_modules(commands.__path__)]
    for name in [name for name in names if name in sys.argv[1:2]] or names:
        app.command(name)(import_module(f"lagrules.cli.commands.{name}").command)
    try:
        app(prog_name="lagrules")
    except LagrulesError as error:
        print(f"lagrules: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        sys.exit("lagrules: out of memory; give fewer days or sensors, or a longer --step")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"lagrules {version('lagrules')}")
        sys.exit(0)


def _start_lightly() -> None:
    """Spare the command work that it has no use for. The Python API shares its process, and so does none of this."""
    # Imports and fetches make a great many objects and few cycles, so no collection comes before the imports are done,
    # or on the way out.
    gc.set_threshold(300_000, 5, 5)
    atexit.register(gc.freeze)
    # Our matrices are small. NumPy would start threads for them, and Numba would import SciPy wherever that is
    # installed; None is how Python is told that a module is not to be had.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.modules.setdefault("scipy", None)  # type: ignore[arg-type]
    # Pydantic would search every installed package for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    if sys.platform == "linux":
        from lagrules.agents.memory import reuse_freed_memory

        reuse_freed_memory()
