"""The text of a configuration that fits loaded files."""

import json
import re
import shlex
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lagrules.files.loading import Loaded
from lagrules.mining.rules.restrictions import check_names
from lagrules.models.config import Config, Connections
from lagrules.models.dividing import GROUP_SIZE, divide
from lagrules.models.errors import InputError
from lagrules.models.groups import Group
from lagrules.models.layout import Layout
from lagrules.models.networks import NEIGHBOURS
from lagrules.models.settings import MAX_SENSORS, Settings
from lagrules.models.spans import DAY_MS
from lagrules.models.wording import counted, listed
from lagrules.notes import printable

_WIDTH = 100
_MOST_TOPICS = 200
_SUGGESTED = {"timezone": "America/Denver", "targets": None, "min_support": 0.01, "max_lag": 10, "method": "exact"}
_OF_SOURCE = {
    "topic": "Where the readings are.",
    "format": "How they are written.",
    "records": "The list of readings in each record.",
    "fields": "Where a reading has each thing. Without sensor, its topic or its record's key names it.",
}
_OF_KAFKA = {
    "prefix": "The consumer group, and the start of the names of the topics that lagrules writes.",
    "partitions": "The most workers that can mine. It is fixed once the topics exist.",
}
_OF_GROUPS = (
    "# Each group's own sensors{order}. A group also reads their neighbours in other groups.\n"
    "# Add a new sensor to one of these lists. A sensor that is moved leaves its history behind."
)
_PARTITIONS, _SENSORS_FOR_THOSE = 8, 20_000
"""A worker can carry several partitions of this size, so that they can be dealt evenly."""


class Road(NamedTuple):
    """A network, or without `groups` a single group."""

    name: str
    groups: Mapping[str, Sequence[str]]


def road_of(name: str, settings: Settings, size: int | None, notes: list[str]) -> Road:
    """Without a `size`, sensors stay together if they are few, or if their order is unknown and they fit a group."""
    sensors, positions = settings.sensors, settings.positions
    basis = "adjacency" if settings.adjacency else None if settings.neighbours is None else "their order"
    if not basis and len(positions) == len(sensors):
        sensors, basis = tuple(sorted(sensors, key=positions.__getitem__)), "their positions"
    if lonely := [sensor for sensor, near in settings.adjacency.items() if not near]:
        notes.append(
            f"No neighbours, so only rules of the clock, for {counted(len(lonely), 'sensor')}: {listed(lonely)}"
        )
    if len(sensors) <= (size or (2 * GROUP_SIZE if basis and not settings.all else MAX_SENSORS)):
        return Road(name, {})
    groups = divide(sensors, settings.adjacency, size or GROUP_SIZE)
    notes.append(f"Divided {len(sensors):,} sensors into {len(groups):,} groups, by {basis or 'their order'}")
    if not basis:
        notes.append(
            f"Rules will join only sensors up to {NEIGHBOURS} apart in that order; if it is not the road's, "
            "give --adjacency, --positions or --sensors"
        )
    return Road(name, groups)


def draft_for_files(
    loaded: Loaded, group: Road, servers: Connections, files: Sequence[str], options: Mapping[str, Any]
) -> str:
    layout = [word for name in Layout.model_fields if name in options for word in _flags(name, options[name])]
    steps = [
        "# Start a worker, send it the files, and see its rules:",
        "#   lagrules worker lagrules.toml",
        f"#   lagrules replay lagrules.toml {printable(shlex.join([*files, *layout]))}",
    ]
    if len(loaded.settings.sensors) > _MOST_TOPICS:
        about = "One topic for all these sensors, with the sensor in each record's key."
        return _draft(steps, loaded, group, servers, {"topic": (about, "sensors")})
    topics, topic = topic_names(loaded.settings.sensors), "sensors.{sensor}"
    is_plain = all(name == f"sensors.{sensor}" for sensor, name in topics.items())
    source = {"topic": ("The topic that each sensor produces to.", topic if is_plain else topics)}
    return _draft(steps, loaded, group, servers, source)


def draft_for_topic(loaded: Loaded, group: Road, servers: Connections, source: Mapping[str, Any]) -> str:
    steps = [
        "# Put the sensors in road order. Then check the feed, start a worker, and see its rules:",
        "#   lagrules worker lagrules.toml --check",
        "#   lagrules worker lagrules.toml",
    ]
    return _draft(steps, loaded, group, servers, {key: (_OF_SOURCE[key], value) for key, value in source.items()})


def _draft(
    steps: Sequence[str], loaded: Loaded, group: Road, servers: Connections, source: Mapping[str, tuple[str, Any]]
) -> str:
    """A configuration that has been checked as a worker would check it. `source` has keys, with a comment for each."""
    if not loaded.settings.grid.timed:
        raise InputError("a worker needs times, and the data has none; give --step and --first-time")
    check_names(loaded.settings, loaded.settings.sensors)
    lines = [*steps, "#   lagrules rules lagrules.toml"]
    given = servers.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    given["kafka"] = {"brokers": servers.kafka.brokers, "prefix": servers.kafka.prefix} | given.get("kafka", {})
    if (partitions := _PARTITIONS * -(-len(loaded.settings.sensors) // _SENSORS_FOR_THOSE)) > servers.kafka.partitions:
        given["kafka"].setdefault("partitions", partitions)
    for section, keys in given.items():
        lines += ["", f"[{section}]"]
        for key, value in keys.items():
            lines += [*([f"# {_OF_KAFKA[key]}"] if key in _OF_KAFKA else []), f"{key} = {_toml(value)}"]
    text = "\n".join([*lines, "", *_group(loaded, group, source)]) + "\n"
    Config.parse(tomllib.loads(text))
    return text


def group_name(files: Sequence[str], settings: Settings) -> str:
    """The name of the one file or, where that says too little to tell one road from another, the ends of the road.

    >>> road = Settings(sensors=("MP1", "MP2", "MP3"), states={"speed": {"cuts": [45]}})
    >>> group_name(["exports/I-15 north.csv.gz"], road), group_name(["i15/speed.csv"], road)
    ('I-15-north', 'MP1-MP3')
    """
    stem = Path(files[0]).name.partition(".")[0] if len(files) == 1 else ""
    telling = stem.casefold() not in {*map(str.casefold, settings.measures), "-", "", "data"}
    name = stem if telling else "-".join(dict.fromkeys((settings.sensors[0], settings.sensors[-1])))
    return _plain(name)[:100] or "sensors"


def _plain(name: str) -> str:
    """In the letters that Kafka accepts."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^\w.-]+", "-", letters).strip("-")


def topic_names(sensors: Sequence[str]) -> dict[str, str]:
    """A topic for each sensor that Kafka accepts, and does not confuse with another.

    Kafka takes "." and "_" for the same letter, and some file systems do the same with capitals.

    >>> topic_names(["Zürich Süd", "a.b", "A_b"])
    {'Zürich Süd': 'sensors.Zurich-Sud', 'a.b': 'sensors.a.b', 'A_b': 'sensors.A_b-2'}
    """
    topics: dict[str, str] = {}
    taken: set[str] = set()
    for sensor in sensors:
        name = plain = _plain(sensor)[:200] or "sensor"
        number = 1
        while (folded := name.lower().replace(".", "_")) in taken:
            number += 1
            name = f"{plain}-{number}"
        taken.add(folded)
        topics[sensor] = f"sensors.{name}"
    return topics


def _group(loaded: Loaded, road: Road, source: Mapping[str, tuple[str, Any]]) -> Iterator[str]:
    settings, section = loaded.settings, f"{'networks' if road.groups else 'groups'}.{_key(road.name)}"
    values = settings.model_dump(exclude_unset=True, exclude={"states", "sensors"})
    if not road.groups:
        values["sensors"] = settings.sensors
    elif not settings.adjacency:
        values.setdefault("neighbours", NEIGHBOURS)
    values["window"] = values.get("window") or _window(loaded)
    if settings.missing:  # The command line gives -1 as text.
        values["missing"] = [
            int(each) if re.fullmatch(r"0|-?[1-9][0-9]{,14}", str(each)) else each for each in settings.missing
        ]
    tables = {
        name: (Settings.model_fields[name].description, values.pop(name))
        for name, value in list(values.items())
        if isinstance(value, dict)
    }
    yield f"[{section}]"
    for name in filter(values.__contains__, dict.fromkeys(["sensors", "step", "window", *values])):
        yield f"# {Settings.model_fields[name].description}"
        yield f"{name} = {_toml(values[name])}"
    for name, (about, value) in source.items():
        if name == "topic" and isinstance(value, dict):
            tables[name] = about, value
        else:
            yield from (f"# {about}", f"{name} = {_toml(value)}")
    for name, example in _SUGGESTED.items():
        if name not in values:
            shown: object = settings.max_lag if name == "max_lag" else example
            shown = shown or list(settings.combinations().values() or loaded.pieces.states)[:1]
            yield from (f"# {Settings.model_fields[name].description}", f"# {name} = {_toml(shown)}")
    # What a reader may want to change stands before the lists that name every sensor.
    for measure, classes in settings.states.items():
        yield from ("", f"# The classes of {printable(measure)}, from low to high. A value on a cut goes above it.")
        yield from _table(f"{section}.states.{_key(measure)}", {"cuts": classes.cuts, "labels": classes.names})
    if road.groups:
        about = _OF_GROUPS.format(order="" if settings.adjacency else ", in road order")
        yield from ("", about, *_table(f"{section}.groups", road.groups))
    for name, (comment, table) in tables.items():
        yield from ("", f"# {comment}", *_table(f"{section}.{name}", table))
    for measure, classes in settings.states.items():
        path = f"{section}.states.{_key(measure)}"
        if classes.by_sensor:
            yield from ("", "# Cuts fitted to each sensor. Delete a line to use the cuts above.")
            yield from _table(f"{path}.by_sensor", classes.by_sensor)
        if classes.labels_by_sensor:
            yield from ("", *_table(f"{path}.labels_by_sensor", classes.labels_by_sensor))


def _window(loaded: Loaded) -> str:
    """The default window, unless it would not hold the files, whose rules a replay should then give."""
    grid = loaded.settings.grid
    first, last = grid.tick_of(loaded.pieces.span_ms)
    size = int(last - first + 1) * grid.step.size
    usual = Group.parse({"sensors": ["any"], "step": grid.step if grid.step.unit == "ms" else "1mo"}).window
    if usual and size <= usual.size:
        return str(usual)
    return f"{size}mo" if grid.step.unit == "month" else f"{-(-size // DAY_MS)}d"


def _flags(name: str, value: Any) -> Iterator[str]:
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        yield f"--{flag}" if value else f"--no-{flag}"
    elif isinstance(value, dict):
        yield from (word for key, parts in value.items() for word in (f"--{flag}", f"{key}={','.join(parts)}"))
    elif isinstance(value, list):
        yield from (f"--{flag}", ",".join(f'"{part}"' if "," in part else part for part in value))
    else:
        yield from (f"--{flag}", str(value))


def _table(section: str, table: Mapping[str, Any]) -> list[str]:
    return [f"[{section}]", *(f"{_key(key)} = {_toml(value)}" for key, value in table.items())]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name) else _toml(name)


def _toml(value: Any) -> str:
    """JSON's strings, numbers and booleans are TOML's too, but for the delete character."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_toml(each)}" for key, each in value.items()) + " }"
    if not isinstance(value, list | tuple):
        whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
        return json.dumps(int(value) if whole else value, ensure_ascii=False, default=str).replace("\x7f", r"\u007f")
    parts = [_toml(part) for part in value]
    if len(line := ", ".join(parts)) < _WIDTH:
        return f"[{line}]"
    per_line = max(_WIDTH // (max(map(len, parts)) + 2), 1)
    rows = (", ".join(parts[start : start + per_line]) for start in range(0, len(parts), per_line))
    return "[\n" + "".join(f"    {row},\n" for row in rows) + "]"
