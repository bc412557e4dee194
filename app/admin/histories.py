"""Files of readings for the groups of a configuration, as `replay`, `seed` and `rebuild` take them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lagrules.files.loading import load, load_groups
from lagrules.files.networks import of_members
from lagrules.models.config import Config
from lagrules.models.readings import Readings
from lagrules.notes import note, progress


def read_histories(
    files: Sequence[str], config: Config, group: str | None, options: Mapping[str, Any]
) -> dict[str, Readings]:
    """The readings of `group`, or of each group and network with a sensor in `files`. It notes what was read."""
    with progress("Reading"):
        loaded = (
            {group: load(files, config=config, group=group, **options)}
            if group
            else load_groups(files, config, **options)
        )
    note(*dict.fromkeys(line for each in loaded.values() for line in each.notes))
    return {name: each.readings for name, each in loaded.items()}


def by_group(histories: Mapping[str, Readings], config: Config) -> Iterator[tuple[str, Readings]]:
    """With a network's history divided among its groups. Those that it has nothing for are left out."""
    for name, history in histories.items():
        if name not in config.networks:
            yield name, history
            continue
        for member, own in of_members(history, config.groups_of(name)):
            if own.blank.all():
                note(f"Group {member} gets nothing: the data has none of its sensors")
            else:
                yield member, own
