"""Files of readings for the groups of a configuration, as `replay`, `seed` and `rebuild` take them."""

from collections.abc import Mapping, Sequence
from typing import Any

from lagrules.files.loading import Loaded, load, load_groups
from lagrules.files.pieces import Pieces
from lagrules.models.config import Config
from lagrules.notes import note, progress


def read_histories(
    files: Sequence[str], config: Config, group: str | None, options: Mapping[str, Any]
) -> dict[str, Loaded]:
    """The readings of `group`, or of each group and network with a sensor in `files`. It notes what was read."""
    with progress("Reading"):
        loaded = (
            {group: load(files, config=config, group=group, **options)}
            if group
            else load_groups(files, config, **options)
        )
    note(*dict.fromkeys(line for each in loaded.values() for line in each.notes))
    return loaded


def by_group(histories: Mapping[str, Loaded], config: Config) -> dict[str, Pieces]:
    """With a network's history divided among its groups. Those that it has nothing for are left out."""
    found = {}
    for name, history in histories.items():
        for member, group in config.groups_of(name).items():
            if own := history.pieces.only(group.sensors):
                found[member] = own
            else:
                note(f"Group {member} gets nothing: the data has none of its sensors")
    return found
