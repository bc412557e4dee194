"""The grid of ticks: which tick a time belongs to, and when a tick starts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lagrules.models.spans import DAY_MS, HOUR_MS, MINUTE_MS, Span


@dataclass(frozen=True)
class Grid:
    """Ticks of one `step` each, counted from the Unix epoch. Without times, a "time" is a row number.

    >>> grid = Grid(Span.parse("1mo"))
    >>> grid.label(int(grid.tick_of(40 * 86_400_000)))
    '1970-02-01T00:00:00Z'
    """

    step: Span

    @property
    def timed(self) -> bool:
        return self.step.unit != "tick"

    def tick_of(self, time_ms: ArrayLike) -> NDArray[np.int64]:
        times = np.asarray(time_ms, np.int64)
        if self.step.unit == "month":
            times = times.astype("datetime64[ms]").astype("datetime64[M]").astype(np.int64)
        return times // self.step.size

    def start_ms(self, tick: ArrayLike) -> NDArray[np.int64]:
        starts = np.asarray(tick, np.int64) * self.step.size
        if self.step.unit == "month":
            return starts.astype("datetime64[M]").astype("datetime64[ms]").astype(np.int64)
        return starts

    def labels(self, ticks: ArrayLike) -> list[str]:
        """The start of each tick in RFC 3339, or its row number where there are no times."""
        starts = self.start_ms(ticks)
        if not self.timed:
            return list(map(str, starts.tolist()))
        times = starts.astype("datetime64[ms]")
        labels: list[str] = np.datetime_as_string(times, "ms" if self.step.ms % 1000 else "s", "UTC").tolist()
        return labels

    def label(self, tick: int) -> str:
        return self.labels([tick])[0]

    def describe(self, ticks: int) -> str:
        """A number of ticks in words, such as "15 minutes"."""
        size, unit = ticks * self.step.size, str(self.step.unit)
        if unit == "ms":
            units = {"day": DAY_MS, "hour": HOUR_MS, "minute": MINUTE_MS, "second": 1000, "millisecond": 1}
            unit = next(name for name, ms in units.items() if size % ms == 0)
            size //= units[unit]
        return f"{size} {unit}{'' if size == 1 else 's'}"
