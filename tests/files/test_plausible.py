"""What is implausible is not passed on in silence, and the advice of each refusal leads to the right readings."""

import re
import shlex
import tomllib
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from lagrules import Miner
from lagrules.files import cells
from lagrules.files.loading import load
from lagrules.models.errors import InputError
from tests.files.conftest import rows

HOURS = [datetime(2024, 3, 13) + timedelta(hours=n) for n in range(200)]
RANDOM = np.random.default_rng(0)
SPEED = RANDOM.uniform(15, 75, 200).round(1)
FLOW = RANDOM.integers(0, 2000, 200).astype(float)


def with_values(base, *values):
    return np.array([*base[:50], *values, *base[50 + len(values) :]])


@pytest.mark.parametrize(
    "code", [-200, -1, -99.9, -999, -9999, 999, 999.9, 9999, 255, 65535, -32768, 6553.5, 9.96921e36]
)
def test_a_code_is_no_reading(code):
    frame = pl.DataFrame({"time": HOURS, "a": with_values(SPEED, *[code] * 30), "b": SPEED, "dead": float(code)})
    loaded = load(frame)
    assert (len(loaded.readings), loaded.settings.sensors, loaded.settings.missing) == (370, ("a", "b"), (code,))
    assert f"Took {code:.15g} as no reading, in 230 cells of value (--keep-outliers)" in loaded.notes
    assert len(load(frame, keep_outliers=True).readings) == 600


def test_several_codes_and_one_that_comes_once_among_many(monkeypatch):
    monkeypatch.setattr(cells, "_ROWS_SAMPLED", 50)
    loaded = load(pl.DataFrame({"time": HOURS, "a": with_values(SPEED, -9999, -999, -999, 9999)}))
    assert (len(loaded.readings), loaded.settings.missing) == (196, (-9999, -999, 9999))


def test_a_code_near_the_readings_that_comes_too_often():
    assert len(load(pl.DataFrame({"time": HOURS, "a": with_values(FLOW % 600, *[999] * 10)})).readings) == 190


def test_a_code_of_one_sensor_may_be_a_reading_of_another():
    loaded = load(pl.DataFrame({"time": HOURS, "a": with_values(SPEED, 999, 999), "b": with_values(FLOW, 999)}))
    assert (len(loaded.readings), loaded.settings.missing) == (398, ())


@pytest.mark.parametrize(
    "values",
    [
        with_values(SPEED, 99, 99, 0, 0, 100),
        with_values(RANDOM.uniform(60, 65, 200), *[0] * 20),  # A closed road.
        with_values(RANDOM.integers(0, 30, 200), -1, -1),  # A frost.
        with_values(RANDOM.exponential(1, 200), 120.4, 87),  # A cloudburst.
        RANDOM.choice([0, 255], 200),
        RANDOM.choice([-1, 0, 1], 200),
        RANDOM.integers(0, 20, 200) * 100,
    ],
)
def test_unusual_readings_stay(values):
    assert len(load(pl.DataFrame({"time": HOURS, "a": values})).readings) == 200


@pytest.mark.parametrize(("measure", "readings"), [("speed", 198), ("temperature", 200)])
def test_a_negative_speed_is_no_reading(measure, readings):
    frame = pl.DataFrame({"time": HOURS, "sensor": "a", measure: with_values(SPEED, -2.5, -3)})
    assert len(load(frame).readings) == readings


def test_nor_is_it_for_a_miner():
    negative, blank = (Miner(cuts={"speed": [45]}, all=True, time_bound=1, max_lag=1) for _ in range(2))
    speeds = [60.0, -1.0, 30.0] * 9
    negative.update({"a": speed} for speed in speeds)
    blank.update({"a": None if speed < 0 else speed} for speed in speeds)
    assert len(blank.rules())
    assert negative.rules().equals(blank.rules())


def test_a_worker_is_told_of_the_codes(run, write):
    path = write(pl.DataFrame({"time": HOURS, "a": with_values(SPEED, -200, -200)}).write_csv())
    assert tomllib.loads(run("init", path, "--group", "main")[1])["groups"]["main"]["missing"] == [-200]


@pytest.mark.parametrize("stray", ["1970-01-01", "2999-01-01", "2004-03-13", "2042-03-13", "0000-00-00"])
@pytest.mark.parametrize("pattern", ["%F %R", "%d/%m/%Y %R"])
def test_one_stray_row_changes_nothing(run, write, stray, pattern):
    text = "time,a\n" + "".join(f"{time:{pattern}},{value}\n" for time, value in zip(HOURS, SPEED, strict=True))
    clean = run("init", write(text))[1]
    stray = stray if pattern == "%F %R" else "/".join(stray.split("-")[::-1])
    _, config, notes = run("init", write(f"{text}{stray} 00:00,50\n"))
    assert config == clean
    assert re.search("eft out 1 (reading far in time|row without a time)", notes)


@pytest.mark.parametrize(("year", "kept"), [(1970, 200), (2000, 200), (2019, 220)])
def test_a_run_of_readings_far_away_is_kept_unless_the_clock_was_not_set(year, kept):
    times = [datetime(year, 1, 1, hour) for hour in range(20)] + HOURS
    loaded = load(pl.DataFrame({"time": times, "a": 1}))
    assert len(loaded.readings) == kept
    assert "20 readings far in time from the rest" in "".join(loaded.notes)


@pytest.mark.parametrize(
    "pattern", ["%y-%m-%d", "%y/%m/%d", "%y.%m.%d", "%d-%m-%y", "%d/%m/%y", "%m/%d/%y", "%d-%b-%y"]
)
@pytest.mark.parametrize(
    ("first", "days"), [(date(2024, 3, 13), 17), (date(2011, 1, 1), 4000), (date(1999, 1, 1), 900)]
)
def test_years_of_two_digits(pattern, first, days):
    dates = [first + timedelta(n) for n in range(days)]
    loaded = load(pl.DataFrame({"date": [f"{day:{pattern}}" for day in dates], "a": 1}))
    assert [row[0][:10] for row in rows(loaded)] == list(map(str, dates))


@pytest.mark.parametrize("pattern", ["%d/%m/%Y %R", "%m/%d/%Y %R"])
def test_days_of_hourly_readings_follow_each_other(pattern):
    times = [time - timedelta(12) for time in HOURS]
    loaded = load(pl.DataFrame({"time": [f"{time:{pattern}}" for time in times], "a": 1}))
    assert [row[0] for row in rows(loaded)] == [f"{time:%Y-%m-%dT%H:%M}" for time in times]
    assert "Took the dates as" in "".join(loaded.notes)


def test_one_wrong_date_does_not_put_the_year_first():
    dates = [f"{day}/02/24" for day in (*range(10, 29), 31)]
    with pytest.raises(InputError, match=r"'31/02/24' in date is not a time .* correct it"):
        load(pl.DataFrame({"date": dates, "a": 1}))


def lost_seconds(speeds):
    places = [(s, n) for s in (1, 2) for n in range(60)]
    return "detectorid,starttime,speed\n" + "".join(f"{s},3/13/24 0:{n // 3:02},{speeds[n]}\n" for s, n in places)


@pytest.mark.parametrize("speeds", [SPEED[:60], np.array([10, 10, 10, 10, 10, 100] * 10)])
def test_readings_that_lost_their_seconds_are_all_averaged(write, speeds):
    loaded = load(write(lost_seconds(speeds)), step="1m", cuts=[45])
    assert (len(loaded.readings), str(loaded.period)) == (120, "20s")
    means = speeds.reshape(-1, 3).mean(axis=1)
    assert [row["1"] for row in loaded.events.rows()] == ["high" if mean >= 45 else "low" for mean in means]


def table(header, row, times=HOURS[:40]):
    return header + "\n" + "".join(row.format(t=t, n=n, v=SPEED[n], w=SPEED[-n]) + "\n" for n, t in enumerate(times))


HOURS_AS_COLUMNS = ",".join(["date", *map(str, range(24))])
REFUSED = {
    "lost seconds": (lost_seconds(SPEED), [120]),
    "a second column of the sensor": (table("time,site,way,speed", "{t},x,N,{v}\n{t},x,S,{w}"), [80, 40]),
    "two more columns": (
        table("time,site,way,deck,speed", "{t},x,N,1,{v}\n{t},x,N,2,{w}\n{t},x,S,1,{w}\n{t},x,S,2,1"),
        [160],
    ),
    "markers": (table("time,a", "{t},{v}") + "2024-04-01,ERR\n2024-04-02,no data\n", [40]),
    "a round number": (table("time,a", "{t},{v}") + table("", "{t},5000", HOURS[40:50]), [40, 50]),
    "day or month": (table("date,a", "{t:%d/%m/%Y},{v}", [date(2024, 3, d) for d in range(1, 9)]), [8, 8]),
    "day or year": (table("time,a", "{t:%y-%m-%d %R},{v}", HOURS[:20]), [20, 20]),
    "hours or sensors": (table(HOURS_AS_COLUMNS, "{t:%F}" + ",{v}" * 24, HOURS[::24]), [216, 216]),
    "decimals or thousands": (table("time;a", "{t};1.2{n:02}"), [40, 40]),
}


@pytest.mark.parametrize("case", REFUSED)
def test_each_option_that_a_refusal_spells_out_works(run, write, case):
    text, counts = REFUSED[case]
    status, _, message = run("init", path := write(text))
    value = r"'[^']*'|(?!or |if )[^\s;]+"
    advice = re.findall(rf"(--[a-z-]+)(?: ({value}))?(?: or ('[^']*'))?", message.partition("; ")[2])
    tried = [f"{option} {each}" for option, first, second in advice for each in [first, *filter(None, [second])]]
    notes = [run("init", path, *shlex.split(options))[2] for options in tried]
    assert status == 2
    assert [int(re.match(r"Read (\d+) ", note)[1]) for note in notes] == counts


@pytest.mark.parametrize(
    ("text", "option", "given", "count"),
    [
        (table("time,a", "{t} CST,{v}"), "--timezone", "America/Chicago", None),
        (table("time,a", "{t:%j of %Y at %R},{v}"), "--time-format", "%j of %Y at %R", 40),
        (table("when,sensor,speed", "{n},a,{v}"), "--time-column", "when", None),
        (table("time,sensor,x,y", "{t},a,{v},{w}"), "--measure", "y", 40),
        (table("time,sensor,state", "{t},a,{v}\n{t},b,on{n}"), "--sensors", "a", 40),
        (table("time,a,b,c", "{t},{v},x{t.day},y{t.day}"), "--sensors", "b,c", 80),
        (table("time,a,b,c", "{t},{v},x{t.day},y{t.day}"), "--as-states", None, 120),
    ],
    ids=lambda value: str(value)[:12],
)
def test_each_option_that_a_refusal_names_helps(run, write, text, option, given, count):
    status, _, message = run("init", path := write(text.replace("2024-03", "2024-01")))
    assert (status, option in message) == (2, True)
    assert run("init", path, option, *filter(None, [given]))[2].startswith(f"Read {count or 40} readings")


def test_a_refusal_names_no_option_where_none_helps(run, write):
    status, _, message = run("init", write(table("time,a", "{t},{v}\n{t},{w}")))
    assert (status, "--" in message) == (2, False)


def test_a_speed_of_zero_is_no_reading_where_no_vehicle_was_counted(write):
    lanes = "1,60,5\n", "2,0,0\n"
    text = "".join(f"2024-01-01 00:00,a,{lane}" for lane in lanes) + "2024-01-01 00:05,a,1,0,2\n"
    loaded = load(write("time,station,lane,speed,volume\n" + text), cuts=[45])
    assert rows(loaded) == [("2024-01-01T00:00", "a", 60), ("2024-01-01T00:05", "a", 0)]
    assert any("1 speed of 0 where no vehicle" in note for note in loaded.notes)


def test_a_file_of_observed_speeds_is_no_mask(write):
    loaded = load(write("time,a,b\n2024-01-01 00:00,60,0\n2024-01-01 00:05,50,40\n", "observed_speed.csv"), cuts=[45])
    assert (loaded.settings.measures, len(rows(loaded))) == (("speed",), 4)


def test_positions_set_the_order_and_a_roads_number_is_none(write):
    speeds = write("time,b,c,a\n2024-01-01 00:00,2,3,1\n2024-01-01 00:05,2,3,1\n")
    loaded = load(speeds, cuts=[45], positions=write("id,freeway,mile\na,405,1\nb,405,2.5\nc,405,4\n", "stations.csv"))
    assert (loaded.settings.sensors, loaded.settings.positions) == (("a", "b", "c"), {"a": 1, "b": 2.5, "c": 4})
    assert [row[1:] for row in rows(loaded)[:3]] == [("a", 1), ("b", 2), ("c", 3)]
