"""`lagrules init`: a configuration that fits files, or a topic."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lagrules.cli.options import with_options
from lagrules.models.config import Config, Connections
from lagrules.models.errors import ConfigError
from lagrules.models.layout import ClassOptions, Layout
from lagrules.models.settings import Settings
from lagrules.notes import note, progress


@with_options(ClassOptions, Settings, Layout)
def command(
    files: Annotated[list[str] | None, Argument(metavar="[FILE]...", help="Files of readings, as for mine.")] = None,
    topic: Annotated[str | None, Option(help="Sample this topic instead, or those like 'sensors.{sensor}'.")] = None,
    records: Annotated[str | None, Option(help="The list of readings in a record, or ''; else found out.")] = None,
    group: Annotated[str | None, Option(help="The name of the group; else one is made from the data.")] = None,
    group_size: Annotated[
        int | None, Option(min=1, metavar="N", help="Divide the sensors into a network of groups of at most N.")
    ] = None,
    brokers: Annotated[str | None, Option(help="Where Kafka is. [default: localhost:9092]")] = None,
    prefix: Annotated[
        str | None, Option(help="The start of the names of the topics that lagrules writes. [default: lagrules]")
    ] = None,
    schema_registry: Annotated[str | None, Option(metavar="URL", help="Where the topic's schemas are.")] = None,
    config: Annotated[Path | None, Option(help="Take [kafka] and [schema_registry], with logins, from here.")] = None,
    **options: Any,
) -> None:
    """Print a commented configuration that fits files of readings, or a topic.

    \b
    Examples:
      lagrules init speed.csv > lagrules.toml
      lagrules init speed.csv --group i15 --cuts 45,58 --labels congested,slow,free > lagrules.toml
      lagrules init state.parquet --adjacency links.csv > lagrules.toml
      lagrules init --topic detectors --step 5m --schema-registry https://registry.example > lagrules.toml
    """
    if bool(files) == bool(topic):
        raise ConfigError("give either files of readings or --topic")
    if records is not None and not topic:
        raise ConfigError("--records needs --topic")
    given = {"kafka": {"brokers": brokers, "prefix": prefix}, "schema_registry": {"url": schema_registry}}
    servers = Connections.overlaid(config, given)
    with progress("Reading"):
        from lagrules.cli.printing import print_text
        from lagrules.files.drafting import draft_for_files, draft_for_topic, group_name, road_of
        from lagrules.files.loading import load

        if files:
            loaded = load(files, any_size=True, **options)
        else:
            from lagrules.admin.probing import probe

            feed = probe(servers, str(topic), records, options)
            loaded = feed.loaded
        road = road_of(group or group_name(files or [], loaded.settings), loaded.settings, group_size, loaded.notes)
        note(*loaded.notes)
        if files:
            text = draft_for_files(loaded, road, servers, files, options)
        else:
            text = draft_for_topic(loaded, road, servers, feed.source)
            feed.check(Config.parse(tomllib.loads(text)))
    print_text(text)
