"""`lagrules seed`: history for new groups."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from lagrules.cli.options import Files, GroupOption, with_options
from lagrules.models.layout import Layout
from lagrules.notes import note


@with_options(Layout)
def command(
    config: Annotated[Path, Argument(help="The configuration file.")],
    files: Files,
    group: GroupOption = None,
    **options: Any,
) -> None:
    """Give a new group or network its history, without writing to the sensors' topics.

    \b
    Example:
      lagrules seed corridor.toml last_month.csv
    """
    from lagrules.admin.histories import by_group, read_histories
    from lagrules.admin.rebuilding import seed
    from lagrules.models.config import Config

    settings = Config.load(config)
    histories = read_histories(files, settings, group, options)
    seed(settings, by_group(histories, settings))
    note(f"Seeded {', '.join(histories)}; a worker mines this history before any live reading")
