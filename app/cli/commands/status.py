"""`lagrules status`: how each group is doing."""

import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from lagrules.cli.options import FormatOption
from lagrules.models.spans import Span
from lagrules.notes import note

if TYPE_CHECKING:
    from lagrules.agents.monitor.health import Health
    from lagrules.models.config import Config

_Row = dict[str, Any]
_MOST_LISTED = 20


def command(
    config: Annotated[Path, Argument(help="The configuration file.")],
    max_age: Annotated[
        Span | None, Option(parser=Span.parse, metavar="SPAN", help="The age of as_of at which a group is stale.")
    ] = None,
    every_group: Annotated[
        bool, Option("--every-group", help="List all of a network's groups, as csv and jsonl always do.")
    ] = False,
    format: FormatOption = "table",
) -> None:
    """Show each group's owner, age, lag, rejections and score. Exits with 1 when one is stopped, stale or in trouble.

    \b
    Example:
      lagrules status corridor.toml --max-age 30m
    """
    import polars as pl

    from lagrules.agents.monitor.health import read_health
    from lagrules.cli.printing import print_frames, print_text
    from lagrules.models.config import Config

    settings = Config.load(config)
    health = read_health(settings)
    usual_ms = {
        name: 2 * group.step.ms + group.grace_ms + group.idle_timeout_ms + health[name].usual_pause_ms
        for name, group in settings.groups.items()
    }
    of_job = {name: _row(name, own, max_age.ms if max_age else usual_ms.get(name)) for name, own in health.items()}
    rows = list(_by_network(settings, health, of_job) if format == "table" and not every_group else of_job.values())
    frame = pl.DataFrame(rows, infer_schema_length=None)
    print_frames([frame if format == "jsonl" else frame.drop("score")], format)
    if format == "table" and (scores := [_score_row(row["group"], each) for row in rows for each in row["score"]]):
        print_text("\nForecasts and alerts; a lower Brier score is better\n")
        print_frames([pl.DataFrame(scores, infer_schema_length=None)], format)
    if any(row["state"] != "ok" for row in rows):
        raise Exit(1)


def _by_network(config: "Config", health: Mapping[str, "Health"], rows: Mapping[str, _Row]) -> Iterator[_Row]:
    """A network has one row, and then those of its groups that need attention, unless all fare alike."""
    from lagrules.cli.network_status import health_of_all, state_of_all

    for name in {**config.wholes, **config.flows}:
        if name not in config.networks:
            yield rows[name]
            continue
        members = config.groups_of(name)
        state = state_of_all([rows[member]["state"] for member in members])
        yield _row(name, health_of_all([health[member] for member in members]), None) | {"state": state}
        ailing = [rows[member] for member in members if rows[member]["state"] not in ("ok", state)]
        ailing.sort(key=lambda row: row["state"].startswith("stale"))
        yield from (row | {"score": []} for row in ailing[:_MOST_LISTED])
        if len(ailing) > _MOST_LISTED:
            note(f"{name}: {_MOST_LISTED} of the groups that need attention are listed; --every-group lists all")


def _row(name: str, health: "Health", max_age_ms: int | None) -> _Row:
    age = round(time.time() - datetime.fromisoformat(health.as_of).timestamp()) if health.as_of else None
    if health.error:
        state = f"stopped: {health.error}"
    elif not health.is_attended(round(time.time() * 1000)):
        state = "stale: no worker"
    elif health.trouble:
        state = f"trouble: {health.trouble}"
    else:
        state = "stale" if max_age_ms and (age is None or age * 1000 > max_age_ms) else "ok"
    return {
        "group": name,
        "owner": health.owner,
        "as_of": health.as_of,
        "age_seconds": age,
        "lag": health.lag,
        "rules": health.rules,
        "holding": ", ".join(health.holding),
        "silent": ", ".join(health.silent),
        "doubtful": ", ".join(health.doubtful),
        "rejections": ", ".join(f"{count} {reason}" for reason, count in sorted(health.rejections.items())),
        "lost": health.lost,
        "state": state,
        "score": list(health.score),
    }


def _score_row(name: str, score: Mapping[str, Any]) -> _Row:
    def in_words(seconds: float | None) -> str:
        return str(Span(round(1000 * seconds))) if seconds else ""

    return {
        "group": name,
        **{field: score[field] for field in ("state", "since")},
        "ahead": in_words(score["horizon_seconds"]),
        **{field: score[field] for field in ("cases", "brier", "baseline_brier", "queues", "warned")},
        "median_warning": in_words(score["median_warning_seconds"]),
        "false_alarms": score["false_alarms"],
    }
