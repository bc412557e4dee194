"""`lagrules rules`: what is on the rules topic."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from lagrules.cli.options import ByIntervalOption, Format, FormatOption, GroupOption
from lagrules.models.errors import ConfigError
from lagrules.models.wording import counted, listed
from lagrules.notes import note

if TYPE_CHECKING:
    from lagrules.api.client import RuleClient
    from lagrules.models.config import Config

_DOUBTS_SAID = 10


def command(
    config: Annotated[Path, Argument(help="The configuration file.")],
    group: GroupOption = None,
    follow: Annotated[bool, Option("--follow", help="Go on printing changes as they come.")] = False,
    alerts: Annotated[bool, Option("--alerts", help="Print the alerts that stand, in place of rules.")] = False,
    by_interval: ByIntervalOption = False,
    format: FormatOption = "table",
) -> None:
    """Print the current rules or alerts, or their changes as they come.

    \b
    Examples:
      lagrules rules corridor.toml
      lagrules rules corridor.toml --follow --format jsonl
      lagrules rules corridor.toml --alerts --follow
    """
    import polars as pl

    from lagrules.api.client import RuleClient
    from lagrules.cli.printing import print_rules
    from lagrules.models.config import Config

    settings = Config.load(config)
    if alerts:
        _print_alerts(settings, group, follow, format)
        return
    if group in settings.flows or not settings.groups:
        from lagrules.cli.flow_topics import print_published

        print_published(settings, group, follow, by_interval, format)
        return
    if settings.flows and not group:
        note(f"For the rules of flows, give --group {' or '.join(settings.flows)}")
    names = [settings.group_name(group)] if group else list(settings.wholes)
    with RuleClient.from_config(settings) as client:
        lots = _changes(client, settings.groups_of(group)) if follow else _current(client, names)
        print_rules((pl.DataFrame(rows, infer_schema_length=None) for rows in lots if rows), format)


def _current(client: "RuleClient", names: list[str]) -> Iterator[list[dict[str, Any]]]:
    from lagrules.cli.rule_table import misses_in_words

    for name in names:
        status = client.status(name)
        held = f"{counted(status['rules'], 'rule')} as of {status['as_of']}" if status else "nothing mined yet"
        note(f"{name}: {held}", *misses_in_words((status or {}).get("nearest_misses", [])))
        if waiting := (status or {}).get("waiting"):
            note(f"  Nothing is mined yet for {listed(waiting)}")
        doubts = (status or {}).get("doubtful", [])
        note(*(f"  Doubtful: {doubt['sentence']}" for doubt in doubts[:_DOUBTS_SAID]))
        if rest := [doubt["sensor"] for doubt in doubts[_DOUBTS_SAID:]]:
            note(f"  Also doubtful: {listed(rest)}")
    yield [({"group": name} if len(names) > 1 else {}) | rule for name in names for rule in client.rules(name)]


def _changes(client: "RuleClient", names: Collection[str]) -> Iterator[list[dict[str, Any]]]:
    while True:
        deltas = [delta for delta in client.poll() if delta.group in names]
        yield [{"group": d.group, "op": d.op, "seq": d.seq, "as_of": d.as_of, **d.rule} for d in deltas]


def _print_alerts(settings: "Config", group: str | None, follow: bool, format: Format) -> None:
    import polars as pl

    from lagrules.api.client import RuleClient
    from lagrules.cli.printing import print_frames

    names = settings.groups_of(group)
    if not any(each.alerts and not each.all for each in names.values()):
        raise ConfigError("--alerts needs a group of sensors that has neither alerts = false nor all = true")

    def frames(client: RuleClient) -> Iterator[pl.DataFrame]:
        for lot in iter(client.poll_alerts, None) if follow else [client.alerts()]:
            if rows := [alert for alert in lot if alert["group"] in names]:
                frame = pl.DataFrame(rows, schema_overrides={"rules": pl.List(pl.String)})
                if format == "table":
                    frame = frame.select(*(["group"] if len(names) > 1 else []), "as_of", "status", alert="sentence")
                yield frame.unnest("expected") if format == "csv" else frame

    with RuleClient.from_config(settings) as client:
        if not print_frames(frames(client), format):
            note("No alert stands")
