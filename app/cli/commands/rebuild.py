"""`lagrules rebuild`: a group's state, made afresh."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lagrules.cli.options import with_options
from lagrules.models.layout import Layout
from lagrules.notes import note


@with_options(Layout)
def command(
    config: Annotated[Path, Argument(help="The configuration file.")],
    group: Annotated[str, Option(help="The group, network or section of flows, to rebuild.")],
    files: Annotated[list[str] | None, Argument(metavar="[FILE]...", help="Older history, to take first.")] = None,
    **options: Any,
) -> None:
    """Rebuild a group from its retained input, late readings included.

    History that is in neither the topics nor FILE is gone afterwards.

    \b
    Examples:
      lagrules rebuild corridor.toml --group i15
      lagrules rebuild corridor.toml --group i15 last_month.csv
    """
    from lagrules.admin.histories import by_group, read_histories
    from lagrules.admin.rebuilding import rebuild
    from lagrules.models.config import Config

    settings = Config.load(config)
    names = [group] if group in settings.flows and not files else settings.groups_of(group)
    rebuild(settings, names, by_group(read_histories(files, settings, group, options), settings) if files else {})
    what = (
        f"Network {group} starts afresh; its workers notice"
        if group in settings.networks
        else (f"Group {group} starts afresh; its worker notices")
    )
    note(f"{what} within seconds, and `lagrules status` shows how far it is")
