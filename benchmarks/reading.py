"""Large CSV files through the real commands, beside Polars alone: `mine` on a year of 500 sensors, and `seed` of 5,000.

Usage: [SHARE], the part of those lengths of time to take. The broker's own work is not counted.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.draining import sites
from benchmarks.highways import DAY_SECONDS, SEED, speeds
from benchmarks.timing import measure_command, print_table

LAGRULES = [sys.executable, "-m", "lagrules"]
POLARS = [sys.executable, "-c", "import polars, sys; polars.read_csv(sys.argv[1], try_parse_dates=True)"]
_START_SECONDS, _STEP_SECONDS, _MISSING_SHARE = 1_704_067_200, 300, 0.01


def write(folder: Path, sensors: int, days: int) -> dict[str, Path]:
    """The same simulated speeds, with one in a hundred missing, as a wide file and as a long one in order of time."""
    names, random = pl.Series([f"S{sensor:04}" for sensor in range(sensors)]), np.random.default_rng(SEED)
    paths = {layout: folder / f"speed {layout}.csv" for layout in ("wide", "long")}
    with paths["wide"].open("wb") as wide, paths["long"].open("wb") as long:
        for day in range(days):
            seconds = _START_SECONDS + day * DAY_SECONDS + np.arange(0, DAY_SECONDS, _STEP_SECONDS)
            times = pl.Series("time", 1000 * seconds).cast(pl.Datetime("ms")).dt.to_string("%FT%TZ")
            values = speeds(range(sensors), seconds, _STEP_SECONDS)
            values[random.random(values.shape) < _MISSING_SHARE] = np.nan
            frame = pl.DataFrame(values, names.to_list(), orient="row", nan_to_null=True)
            frame.insert_column(0, times).write_csv(wide, include_header=not day)
            tick, sensor = np.nonzero(~np.isnan(values))
            rows = pl.DataFrame({"time": times[tick], "sensor": names[sensor], "speed": values[tick, sensor]})
            rows.write_csv(long, include_header=not day)
    return paths


def row_of(job: str, layout: str, path: Path, command: list[object]) -> tuple[object, ...]:
    ours, polars = measure_command([*LAGRULES, *map(str, command)]), measure_command([*POLARS, path])
    return job, layout, path.stat().st_size / 1e6, ours.cpu_seconds, ours.peak_mb, polars.cpu_seconds, polars.peak_mb


def main(share: float = 1) -> None:
    rows = []
    with sites() as new_site:
        with new_site() as site:
            # This run compiles the kernels that are not yet cached.
            measure_command([*LAGRULES, "mine", write(site.directory, 40, 21)["wide"]])
            for layout, path in write(site.directory, 500, days := round(365 * share)).items():
                rows.append(row_of(f"mine, 500 sensors, {days} days", layout, path, ["mine", path]))
                path.unlink()
            (site.directory / "sample").mkdir()
            sample = write(site.directory / "sample", 5000, 1)["wide"]
            paths = write(site.directory, 5000, days := max(round(28 * share), 2))
        for layout, path in paths.items():
            with new_site() as site:
                place = "--brokers", site.brokers, "--prefix", site.prefix
                measure_command([*LAGRULES, "init", sample, "--cuts", "45,58", "--window", "28d", *place], site.config)
                rows.append(row_of(f"seed, 5,000 sensors, {days} days", layout, path, ["seed", site.config, path]))
    header = ["Command", "CSV", "File, MB", "CPU, s", "Peak, MB", "polars.read_csv: CPU, s", "Peak, MB"]
    print_table(f"Large files at a step of 5 minutes, seed {SEED}", header, rows)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
