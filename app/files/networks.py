"""A network's readings, which are read once, as each of its groups takes them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from lagrules.models.groups import Group
from lagrules.models.readings import Readings


def of_members(readings: Readings, members: Mapping[str, Group]) -> Iterator[tuple[str, Readings]]:
    """One group's at a time, numbered by its sensors, and sensor by sensor. A group may have none."""
    places = {sensor: place for place, sensor in enumerate(readings.sensors)}
    by_sensor = pl.Series(readings.sensor).arg_sort().to_numpy()
    counts = np.bincount(readings.sensor, minlength=len(places))
    rows_of = np.split(by_sensor, counts.cumsum()[:-1])
    for name, group in members.items():
        held = [places[sensor] for sensor in group.sensors]
        own = readings[np.concatenate([rows_of[place] for place in held])]
        numbers = np.repeat(np.arange(len(held), dtype=np.int32), counts[held])
        yield name, replace(own, sensors=group.sensors, sensor=numbers)
