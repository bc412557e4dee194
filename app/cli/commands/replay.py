"""`lagrules replay`: files to the input topics."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lagrules.cli.options import Files, GroupOption, with_options
from lagrules.models.layout import Layout
from lagrules.models.wording import counted
from lagrules.notes import note, progress


@with_options(Layout)
def command(
    config: Annotated[Path, Argument(help="The configuration file.")],
    files: Files,
    group: GroupOption = None,
    speed: Annotated[float | None, Option(min=1e-9, metavar="X", help="Go at X times real time, not at once.")] = None,
    **options: Any,
) -> None:
    """Produce files to the input topics, in order of time.

    \b
    Examples:
      lagrules replay corridor.toml speed.csv
      lagrules replay corridor.toml flow.csv occupancy.csv --speed 300
    """
    from lagrules.admin.histories import read_histories
    from lagrules.admin.producing import ReadingProducer, records_of
    from lagrules.cli.flow_topics import flow_records, holds_flows
    from lagrules.models.config import Config

    settings = Config.load(config)
    if holds_flows(files, settings, group):
        records = flow_records(files, settings, group, options)
    else:
        histories = read_histories(files, settings, group, options)
        records = records_of(settings, {name: history.readings for name, history in histories.items()})
    with progress("Producing", len(records)) as advance, ReadingProducer(settings) as producer:
        producer.send_records(records, speed, advance)
    note(f"Produced {counted(len(records), 'record')}")
