"""`lagrules.backtest`: mine the past of a file, and score forecasts on the rest."""

from collections.abc import Callable, Mapping
from datetime import date
from functools import partial
from typing import Any, Unpack

import polars as pl
from threadpoolctl import threadpool_limits

from lagrules.api.keywords import MineKeywords
from lagrules.api.rules import mined_from
from lagrules.api.signatures import with_keywords
from lagrules.files.loading import Data, load
from lagrules.files.scope import time_of
from lagrules.mining.forecast.backtest import Backtest
from lagrules.models.alerts import AlertOptions
from lagrules.models.config import Config
from lagrules.models.layout import FileOptions
from lagrules.models.selection import BacktestOptions, BacktestTable
from lagrules.models.settings import Settings
from lagrules.notes import log


@with_keywords(FileOptions)
def backtest(
    data: Data,
    train_until: str | date | int,
    horizon: int = 3,
    *,
    table: BacktestTable = "scores",
    threshold: float = 0.3,
    alerts: Mapping[str, Any] | None = None,
    **options: Unpack[MineKeywords],
) -> pl.DataFrame:
    """Mine `data` before `train_until`, and forecast `horizon` ticks ahead from each tick after that.

    `table` chooses the result: "scores", "horizons", "sensors", "calibration", "arrivals", "alerts", "rules" or
    "forecasts". A forecast of `threshold` or more counts as a warning. `alerts` has the `probability` and `within` of
    a group's alerts. The other options are those of `lagrules.mine`.
    """
    asked = BacktestOptions.parse({"horizon": horizon, "table": table, "threshold": threshold})
    result, notes = run(data, train_until, asked.horizon, alerts or {}, **options)
    log(*notes)
    return table_of(result, asked.table, asked.threshold)


def run(
    data: Data, train_until: str | date | int, horizon: int, alerts: Mapping[str, Any], **options: Any
) -> tuple[Backtest, list[str]]:
    """The backtest, and notes on what was read and where it was split."""
    of_group = {}
    if (config := options.get("config")) is not None:
        options["config"] = config = config if isinstance(config, Config) else Config.load(config)
        of_group = AlertOptions.given_in(config.group(options.get("group")).alerts or AlertOptions())
    alert_options = AlertOptions.parse({**of_group, **alerts}, "alerts")
    loaded = load(data, fit_before=lambda draft: int(draft.grid.start_ms(_split(train_until, draft))), **options)
    grid, split = loaded.settings.grid, _split(train_until, loaded.settings)
    # The matrices are small: more threads gain nothing, and on a busy machine they lose tenfold.
    with threadpool_limits(1, "blas"):
        result = Backtest(mined_from, loaded.events, loaded.settings, split, horizon, alert_options)
    summary = (
        f"Mined {result.past_ticks:,} ticks before {grid.label(split)}, "
        f"and forecast {grid.describe(horizon)} ahead over the {result.future_ticks:,} from then on"
    )
    return result, [*loaded.notes, summary]


def table_of(result: Backtest, table: BacktestTable | None, threshold: float) -> pl.DataFrame:
    tables: dict[str, Callable[[], pl.DataFrame]] = {
        "scores": partial(result.scores, threshold),
        "horizons": result.horizons,
        "sensors": result.sensors,
        "calibration": result.calibration,
        "arrivals": partial(result.calibration, arrivals_only=True),
        "alerts": result.alerts,
        "rules": result.rules,
        "forecasts": result.forecasts,
    }
    return tables[table or "scores"]()


def _split(train_until: str | date | int, settings: Settings) -> int:
    """The first tick that is not mined: the one that holds `train_until`."""
    return int(settings.grid.tick_of(time_of("--train-until", train_until, settings, settings.grid)))
