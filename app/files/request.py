"""What the caller asks of the files: options, laid over those of a group if there is one."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from lagrules.files.headers import key
from lagrules.files.known import Export
from lagrules.files.tables import Table
from lagrules.models.errors import ConfigError, InputError
from lagrules.models.layout import FileOptions
from lagrules.models.settings import Settings
from lagrules.models.wording import listed

if TYPE_CHECKING:
    from lagrules.models.groups import Group

STATE = "state"
"""The measure of ready-made states."""


class AbsentError(InputError):
    """The data has nothing for the sensors or measures that were asked for."""


class BlankError(InputError):
    """The data is sound, but gives no sensor a state. `rows` are the ticks that it takes up, if it has no times."""

    def __init__(self, message: str, rows: range | None = None) -> None:
        super().__init__(message)
        self.rows = rows


@dataclass(frozen=True)
class Request:
    options: FileOptions
    group: "Group | None"
    fields: Mapping[str, str]
    """Where the group's records keep the time, the sensor and so on."""
    adjacency_file: str | os.PathLike[str] | None
    positions_file: str | os.PathLike[str] | None
    any_size: bool = False
    """Whether the sensors are for a network, which may have more than a group."""
    export: Export = field(default_factory=Export)
    one_table: bool = False

    @classmethod
    def of(cls, given: Mapping[str, Any], group: "Group | None", any_size: bool = False) -> Self:
        given = {name: value for name, value in given.items() if value is not None}
        adjacency_file, positions_file = _take_path(given, "adjacency"), _take_path(given, "positions")
        if group and not group.states:
            given["as_states"] = True
        options = FileOptions.parse((Settings.given_in(group) if group else {}) | given)
        return cls(
            options, group, group.fields if group else {}, adjacency_file, positions_file, any_size or bool(group)
        )

    @classmethod
    def for_all(cls, alike: Sequence[Self]) -> Self:
        """One for the sensors of all these, which have the same `way_of_reading`."""
        sensors = tuple(dict.fromkeys(sensor for request in alike for sensor in request.options.sensors))
        return replace(alike[0], options=alike[0].options.model_copy(update={"sensors": sensors}))

    @cached_property
    def way_of_reading(self) -> str:
        """All that a group has to say on how cells become readings, but for its sensors."""
        options = self.options.model_dump(include={"step", "timezone", "time_format", "missing", "min_quality"})
        return repr((options, self.measures, self.fields, self.options.as_states))

    def for_table(self, table: Table) -> Self:
        """Keep the `fields` that `table` has. A file may be a dump of the topics, or use plain names instead."""
        headers = [table.name, *table.frame.columns]
        fields = {name: path for name, path in self.fields.items() if any(key(path) in key(each) for each in headers)}
        return replace(self, fields=fields)

    def for_export(self, export: Export) -> Self:
        """Add what an export implies, for a table that is one."""
        if not export.name:
            return self
        given = FileOptions.given_in(self.options)
        missing = [*export.options.get("missing", ()), *self.options.missing]
        options = FileOptions.parse(export.options | given | {"missing": missing})
        return replace(self, options=options, fields={**export.measures, **self.fields}, export=export)

    @cached_property
    def measures(self) -> dict[str, str]:
        """The wanted measures, each with the column or file that is to hold it; empty to take what there is."""
        pairs = (text.partition("=") for text in self.options.measure)
        given = {key(name): column or self.export.measures.get(key(name), name) for name, _, column in pairs}
        if not (self.options.states or self.group):
            return given
        names = self.options.measures or (STATE,)
        if len(names) == len(given) == 1:
            given = {key(names[0]): next(iter(given.values()))}
        if extra := given.keys() - set(map(key, names)):
            raise ConfigError(f"--measure {min(extra)} is not among the group's measures, {listed(names)}")
        return {name: given.get(key(name)) or self.fields.get(name, name) for name in names}

    @property
    def likely(self) -> list[str]:
        """Measures to prefer, where none is wanted."""
        return [key(name) for name in {**self.options.cuts, **self.options.labels} if name]


def _take_path(given: dict[str, Any], name: str) -> str | os.PathLike[str] | None:
    """Remove and return an option that is a table, if it was given as the path of one."""
    value = given.get(name)
    if isinstance(value, dict) and list(value) == [""]:  # The command line split a path at its commas.
        value = ",".join(value[""])
    if not value or not isinstance(value, str | os.PathLike):
        return None
    del given[name]
    return value
