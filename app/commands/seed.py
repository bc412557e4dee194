"""`lagrules seed`: history for new groups."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from lagrules.models.layout import Layout
from lagrules.terminal.notes import note
from lagrules.terminal.options import Files, GroupOption, with_options


@with_options(Layout)
def command(
    config: Annotated[Path, Argument(help="The configuration file.")],
    files: Files,
    group: GroupOption = None,
    **options: Any,
) -> None:
    """Give a new group its history, without writing to the sensors' topics.

    \b
    Example:
      lagrules seed corridor.toml last_month.csv
    """
    from lagrules.agents.rebuilding import seed
    from lagrules.histories import read_histories
    from lagrules.models.config import Config

    settings = Config.load(config)
    histories = read_histories(files, settings, group, options)
    seed(settings, histories)
    note(f"Seeded {', '.join(histories)}; a worker mines this history before any live reading")
