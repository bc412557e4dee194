"""The public data sets as events, one tick a row."""

import numpy as np
import polars as pl

from benchmarks.timing import data_folder
from lagrules.models.events import Events


def utah_i15(sensors=slice(None)):
    speed = _read("utah_i15/speed.csv")[:, 1:][:, sensors]
    return _events(speed.columns, ["congested", "slow", "free"], np.digitize(speed.to_numpy(), [45, 58]))


def pems_i405(stations, classes):
    """Flow with occupancy, each cut into equal shares at each station."""
    flow, occupancy = (_read(f"pems_i405/{name}.csv")[:, 1:][:, stations] for name in ("flow", "occupancy"))

    def classed(frame):
        values = frame.to_numpy()
        return (values >= np.quantile(values, np.arange(1, classes) / classes, axis=0)[:, None]).sum(axis=0)

    states = [f"flow{i}/occupancy{j}" for i in range(classes) for j in range(classes)]
    return _events(flow.columns, states, classed(flow) * classes + classed(occupancy))


def climate():
    """The paper's four indices, in the seven classes of drought monitoring."""
    indices = _read("climate/nebraska_monthly.csv").select("spi1", "spi3", "pdo", "mei_v2").drop_nulls()
    classes = np.digitize(indices.to_numpy(), [-2, -1.5, -1, 1, 1.5, 2])
    return _events(indices.columns, [f"class{i}" for i in range(1, 8)], classes)


def _read(name):
    return pl.read_csv(data_folder() / name, infer_schema_length=None)


def _events(sensors, states, codes):
    return Events(tuple(sensors), tuple(states), np.arange(len(codes)), np.ascontiguousarray(codes, np.int16))
