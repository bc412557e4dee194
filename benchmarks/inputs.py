"""Made-up files of a small, a usual and a tenfold size along each axis, and the options that suit them."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.flows import flow_columns

START, STEP = datetime(2024, 1, 1, tzinfo=UTC), timedelta(minutes=5)


class Stream(NamedTuple):
    ticks: int
    sensors: int
    states: int
    lags: int

    @property
    def names(self) -> list[str]:
        return [f"s{sensor}" for sensor in range(self.sensors)]

    @property
    def cuts(self) -> list[int]:
        return [45 + 10 * state for state in range(self.states - 1)]

    def time_of(self, tick: int) -> datetime:
        return START + tick * STEP

    def write(self, path: Path, seed: int) -> None:
        """States last about ten ticks, and every second sensor mostly follows the one before it, two ticks later."""
        random, shape = np.random.default_rng(seed), (self.ticks, self.sensors)
        codes = np.cumsum((random.random(shape) < 0.1) * random.integers(1, self.states, shape), axis=0) % self.states
        leaders = codes[:-2, : self.sensors - 1 : 2]
        codes[2:, 1::2] = np.where(random.random(leaders.shape) < 0.85, leaders, codes[2:, 1::2])
        speeds = pl.DataFrame((40 + 10 * codes + random.uniform(-4, 4, shape)).round(1), self.names, orient="row")
        times = pl.datetime_range(START, self.time_of(self.ticks - 1), STEP, eager=True).alias("time")
        speeds.insert_column(0, times).write_csv(path, datetime_format="%FT%TZ")


USUAL = Stream(ticks=4032, sensors=8, states=3, lags=10)
STREAMS = {
    "small": Stream(ticks=400, sensors=3, states=2, lags=3),
    "usual": USUAL,
    **{f"10x {axis}": USUAL._replace(**{axis: 10 * size}) for axis, size in USUAL._asdict().items()},
}
FLOWS = {"small": 1000, "usual": 100_000, "10x flows": 1_000_000}


def write_flows(path: Path, count: int, seed: int) -> None:
    """A thousand flows a second, each of which lasts ten seconds. Beside it, their items alone as a `.dat` file."""
    end, items = pl.lit(START) + pl.duration(milliseconds=pl.int_range(count)), flow_columns(count, seed)
    items.with_columns(ts=end - timedelta(seconds=10), te=end).write_csv(path, datetime_format="%F %T")
    named = items.select(pl.format(name + "={}", name).alias(name) for name in items.columns)
    named.write_csv(path.with_suffix(".dat"), include_header=False, separator=" ")


def ways_to_mine(stream: Stream) -> dict[str, dict[str, object]]:
    """Options, without the cuts. Those that list all they find get a support that follows a state's share."""
    lags, support = {"max_lag": stream.lags}, {"min_support": round(0.3 / stream.states, 3)}
    return {
        "mine": lags,
        "mine --all": {"all": True, "max_precursor_items": 2, "max_successor_items": 1, **lags, **support},
        "mine --method lossydl": {"method": "lossydl", **lags, **support},
        "mine --method tlt": {"method": "tlt", **lags, **support},
    }


def seed_of_today() -> int:
    """A new seed each day, so that nothing can have been tuned on the inputs."""
    return int(f"{datetime.now(UTC):%Y%m%d}")
