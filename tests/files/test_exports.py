"""Made-up files in the layouts of real exports, and other files of their kinds."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from lagrules.files.known import EXPORTS
from lagrules.files.loading import load
from tests.files.conftest import rows

HOURS = [datetime(2024, 3, 13) + timedelta(hours=n) for n in range(48)]
DAYS = HOURS[::24]


def value(time, sensor):
    return 20 + (time.hour * 7 + time.day * 3 + sensor * 11) % 50


def expected(*sensors):
    found = [(f"{t:%Y-%m-%dT%H:%M}", name, value(t, s)) for t in HOURS for s, name in enumerate(sensors)]
    return sorted(found)


def long(header, row):
    cells = enumerate((t, s) for t in HOURS for s in (0, 1))
    return header + "".join(row.format(t=t, s=s, n=n, v=value(t, s)) + "\n" for n, (t, s) in cells)


def wide(header, row):
    return header + "".join(row.format(t=t, n=n, a=value(t, 0), b=value(t, 1)) + "\n" for n, t in enumerate(HOURS))


def day_rows(header, columns, row, cell="{}", mark=",", sensors=(0, 1), end=""):
    lines = [mark.join([header, *columns])]
    for s in sensors:
        for day in DAYS:
            cells = [cell.format(value(day.replace(hour=hour), s)) for hour in range(24)]
            lines.append(mark.join([row.format(t=day, s=s), *cells]) + end)
    return "\n".join(lines)


V = [f"V{hour:02}" for hour in range(24)]
HALVES = [f"{(h - 1) % 12 + 1}:00-{h % 12 + 1}:00{'PM' if 11 <= h < 23 else 'AM'}" for h in range(24)]
KNOWN = {
    "Caltrans PeMS station data": (long("", "{t:%m/%d/%Y %H:%M:%S},40{s},4,101,S,ML,.4,40,100,35,.01,{v}"), "400 401"),
    "National Highways WebTRIS": (
        wide("Local Date, Local Time, Day Type ID, Total Carriageway Flow, Speed Value\n", "{t:%F,%T},{t.day},{b},{a}"),
        "data",
    ),
    "PORTAL loop data": (long("detectorid,starttime,volume,speed,dqflags\n", "1{s},{t:%m/%d/%Y %T},3,{v},0"), "10 11"),
    "SCATS volumes by detector": (
        day_rows("NB_SCATS_SITE,QT_INTERVAL_COUNT,NB_DETECTOR", [*V, "CT_RECORDS"], "100,{t},{s}", end=",96"),
        "100-0 100-1",
    ),
    "SCATS volumes by approach": (
        day_rows("SCATS Number,Location,NB_LATITUDE,Date", V, "0970,N{s},-37.8,{t:%d/%m/%Y} 0:15"),
        "0970-N0 0970-N1",
    ),
    "New York City traffic counts": (
        day_rows("ID,SegmentID,Roadway Name,Direction,Date", HALVES, "1,15540,Elm,D{s},{t:%m/%d/%Y}"),
        "15540-D0 15540-D1",
    ),
    "New York City automated counts": (
        long("RequestID,Yr,M,D,HH,MM,Vol,SegmentID,Direction\n", "5,{t.year},{t.month},{t.day},{t.hour},0,{v},7,D{s}"),
        "7-D0 7-D1",
    ),
    "Paris road counts": (
        long("Identifiant arc;Date et heure de comptage;Débit horaire;Taux d'occupation\n", "1{s};{t}+00:00;500;{v}"),
        "10 11",
    ),
    "Paris road counts, archived": (long("iu_ac;libelle;iu_nd_amont;t_1h;q;k\n", "1{s};Rue;4;{t};500;{v}"), "10 11"),
    "CityPulse road traffic": (
        long("status,avgSpeed,extID,TIMESTAMP,vehicleCount,_id,REPORT_ID\n", "OK,{v},6{s},{t},9,{n},7{s}"),
        "70 71",
    ),
    "Madrid air quality and weather": (
        day_rows(
            "ESTACION;PUNTO_MUESTREO;ANO;MES;DIA",
            [f"H{h:02};V{h:02}" for h in range(1, 25)],
            "4;4_{s};{t:%Y;%m;%d}",
            "{:05};V",
            ";",
        ),
        "4_0 4_1",
    ),
    "Home Assistant history": (
        long("entity_id,state,last_changed\nsensor.t0,unavailable,2024-03-12T23:00:00.000Z\n", "sensor.t{s},{v},{t}Z"),
        "sensor.t0 sensor.t1",
    ),
    "InfluxDB annotated CSV": (
        long(
            "#group,false,false,true,true,false,false,true\n,result,table,_start,_stop,_time,_value,_field\n",
            ",,{s},2024-03-01T10:10:00Z,2024-04-01T10:10:00Z,{t}Z,{v},temp",
        ),
        "temp-0 temp-1",
    ),
    "USGS water data": (
        long(
            "# Gauges\n#\nagency_cd\tsite_no\tdatetime\ttz_cd\t12_00060\t12_00060_cd\n5s\t15s\t20d\t6s\t14n\t10s\n"
            "USGS\t010\t2024-03-12 19:00\tEDT\tIce\tP\n",
            "USGS\t01{s}\t{t:%F %R}\tUTC\t{v}\tP",
        ),
        "010 011",
    ),
    "DWD station data": (long("STATIONS_ID;MESS_DATUM;QN_9;TT_TU;eor\n", "  4{s};{t:%Y%m%d%H};  3; {v};eor"), "40 41"),
    "NDBC buoy data": (
        wide("#YY  MM DD hh mm WDIR WSPD GST\n#yr  mo dy hr mn degT m/s m/s\n", "{t:%Y %m %d %H %M}   {a}  {b}  MM"),
        "WDIR WSPD",
    ),
}
CLOCKS = [f"{hour}:00" for hour in range(24)]
OTHERS = {
    "Campbell": wide(
        '"TOA5","x","CR1000","1","Std","CPU:a","4","T"\n"TIMESTAMP","RECORD","a0","a1"\n"TS","RN","m","m"\n"","","Avg","Avg"\n',
        '"{t}",{n},{a},{b}',
    ),
    "HOBO": wide(
        '"Plot Title: 1"\n"#","Date Time, GMT+00:00",a0,a1,Attached,Host,Stopped,End\n',
        "{n},{t:%m/%d/%y %r},{a},{b},,,,",
    )
    + "48,03/14/24 11:07:12 PM,,,Logged,Logged,Logged,Logged\n",
    "constant text": wide("time,a0,unit,a1,flag,source\n", "{t},{a},mph,{b},ok,loop"),
    "a counter of any name": wide("Lfd,time,a0,a1\n", "{n},{t},{a},{b}"),
    "a place": wide("time,a0,a1,latitude,longitude\n", "{t},{a},{b},51.5,0.1"),
    "row ids": long("_id,time,speed,thing\n", "9{n:03},{t},{v},a{s}"),
    "object ids": long("id,time,speed,thing\n", "65f1a{n:019x},{t},{v},a{s}"),
    "Dutch": long("tijdstip;waarde;plek\n", "{t:%d-%m-%Y %R};{v};a{s}"),
    "German": long("Messstelle;Datum;Uhrzeit;Wert\n", "a{s};{t:%d.%m.%Y;%H.%M};{v}"),
    "two columns name the sensor": long("time,value,x\n", "{t},{v},a{s}"),
    "each in its own time": long("time,thing_id,value\n", "{t:%F %H:%M}:0{s}.{n},a{s},{v}"),
    "numbers named state": long("time,sensor,state\n", "{t},a{s},{v}"),
    "dotted times": wide("Date;Time;a0;a1;;\n", "{t:%d/%m/%Y;%H.%M.%S};{a},0;{b},0;;"),
    "dotted dates and times": wide("Aika;Pvm;a0;a1\n", "{t:%H.%M.%S;%d.%m.%y};{a};{b}"),
    "dots in one column": wide("time,a0,a1\n", "{t:%d.%m.%Y %H.%M.%S},{a},{b}"),
    "18h00": wide("Jour;Heure;a0;a1\n", "{t:%d/%m/%Y;%Hh%M};{a};{b}"),
    "1800": wide("Date,Time,a0,a1\n", "{t:%F},{t.hour}00,{a},{b}"),
    "hours": wide("Fecha,Hora,a0,a1\n", "{t:%F},{t.hour},{a},{b}"),
    "year first": wide("time,a0,a1\n", "{t:%y-%m-%d %T},{a},{b}"),
    "year first with slashes": wide("time,a0,a1\n", "{t:%y/%m/%d %T},{a},{b}"),
    "year last": wide("time,a0,a1\n", "{t:%d-%m-%y %T},{a},{b}"),
    "rows of units and formats": wide("time,a0,a1\nyyyy-mm-dd,m3/s,m3/s\n16d,8n,8n\n", "{t},{a},{b}"),
    "clocks as columns": day_rows("site,date", [*CLOCKS, "Total"], "a{s},{t:%F}", end=",1000"),
    "intervals as columns": day_rows("x,date", [f"{h:02}:00-{h + 1:02}:00" for h in range(24)], "a{s},{t:%Y%m%d}"),
    "clocks without marks": day_rows("site,date", [f"T{hour:02}00" for hour in range(24)], "a{s},{t:%F}"),
    "dates as columns": "\n".join(
        [
            ",".join(["sensor", *map(str, HOURS)]),
            *(",".join([f"a{s}", *(str(value(t, s)) for t in HOURS)]) for s in (0, 1)),
        ]
    ),
    "no marks": wide("Date,Time,a0,a1\n", "{t:%Y%m%d,%H%M},{a},{b}"),
    "no marks and no century": wide("time,a0,a1\n", "{t:%y%m%d%H%M},{a},{b}"),
    "from and to": wide("MTU,a0,a1\n", "{t:%d.%m.%Y %R} - {t:%d.%m.%Y %H}:59,{a},{b}"),
    "seconds elapsed": wide("time,elapsed,a0,a1\n", "{t},{n}00,{a},{b}"),
    "a state of the union": long("time,site,state,value\n", "{t},a{s},T{s},{v}"),
    "hours from 1": day_rows("site,date", [f"Hour {h}" for h in range(1, 25)], "a{s},{t:%F}"),
    "bare hours": day_rows("site,date", map(str, range(24)), "a{s},{t:%F}"),
    "halves": day_rows("site,date", [f"{HOURS[h]:%I %p}" for h in range(24)], "a{s},{t:%m/%d/%Y} 12:00:00 AM"),
}


@pytest.mark.parametrize("export", [export.name for export in EXPORTS])
def test_known_exports(write, export):
    text, sensors = KNOWN[export]
    loaded = load(write(text))
    assert rows(loaded) == expected(*sensors.split())
    assert loaded.readings.measures
    assert any(note.startswith(f"Recognised {export}") for note in loaded.notes)


@pytest.mark.parametrize("kind", OTHERS)
def test_others_of_their_kinds(write, kind):
    assert rows(load(write(OTHERS[kind]))) == expected("a0", "a1")


@pytest.mark.parametrize("name", [*KNOWN, "numbers named state", "Dutch", "HOBO", "bare hours", "dates as columns"])
def test_replay_reads_what_init_did(run, write, name):
    path = write(KNOWN[name][0] if name in KNOWN else OTHERS[name])
    config = write(run("init", path)[1], "lagrules.toml")
    assert rows(load(path, config=config)) == rows(load(path))


def test_the_manual_lists_every_export():
    manual = (Path(__file__).parents[2] / "docs/data.md").read_text("utf-8").partition("## Known exports")[2]
    assert re.findall(r"^\| (.+?) \|", manual.partition("\n\nOthers")[0], re.M)[1:] == [each.name for each in EXPORTS]


def test_options_overrule_an_export(write):
    path = write(KNOWN["Paris road counts, archived"][0])
    assert {row[2] for row in rows(load(path, measure="flow"))} == {500}
    assert rows(load(path, measure="q", sensors="11"))[0] == ("2024-03-13T00:00", "11", 500)
    pems = write(KNOWN["Caltrans PeMS station data"][0])
    assert rows(load(pems, measure=["flow", "speed"], min_quality=50))[0] == ("2024-03-13T00:00", "400", 35, 59)


def test_a_column_for_each_sensor_is_no_time_of_day(write):
    sensors = [f"s{n}" for n in range(1, 25)]
    path = write(day_rows("date", sensors, "{t:%F}", sensors=[0]))
    assert load(path).settings.sensors == tuple(sensors)
    assert rows(load(path, day_rows=True)) == expected("data")


def test_a_row_a_year(write):
    text = "Year,Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec,Annual\n" + "2023,1,2,3,4,5,6,7,8,9,10,11,12,78\n"
    assert rows(load(write(text))) == [(f"2023-{month:02}-01T00:00", "data", month) for month in range(1, 13)]


def test_columns_that_end_at_midnight(write):
    loaded = load(write(day_rows("date", [*CLOCKS[1:], "0:00"], "{t:%F}", sensors=[0])))
    assert [row[0] for row in rows(loaded)][22:25] == ["2024-03-13T23:00", "2024-03-14T00:00", "2024-03-14T01:00"]


@pytest.mark.parametrize("zone", ["Europe/London", "Europe/Berlin", "America/New_York", "Australia/Sydney"])
@pytest.mark.parametrize("form", ["{:%F %T %Z}", "{:%d/%m/%Y %R %Z}", "{:%F %R,%Z}", "{:%F,%R,%Z}"])
def test_names_of_zones(write, zone, form):
    times = [datetime(2024, 10, 1, tzinfo=UTC) + timedelta(hours=n) for n in range(36 * 24)]
    header = {0: "time", 1: "time,tz", 2: "date,time,tz"}[form.count(",")]
    text = "".join(f"{form.format(time.astimezone(ZoneInfo(zone)))},1\n" for time in times)
    assert [row[0] for row in rows(load(write(f"{header},a\n{text}")))] == [f"{t:%Y-%m-%dT%H:%M}" for t in times]


def test_a_no_break_space_is_a_space(write):
    text = "time,sensor,speed\n2024-01-01,Elm St,1\n2024-01-02,Elm\xa0St,2\n2024-01-03,Elm\u202fSt\u200b,3\n"
    assert load(write(text)).settings.sensors == ("Elm St",)


def test_single_digits_named_state_are_states_unless_there_are_cuts(write):
    path = write("time,sensor,state\n2024-01-01,a,0\n2024-01-02,a,2\n")
    assert load(path).readings.states == ("0", "2")
    assert load(path, cuts=[1]).events.rows() == [{"a": "low"}, {"a": "high"}]


def test_what_an_export_marks_as_no_reading(write):
    speeds = "".join(f"7,2024-03-01 08:0{n}:00,{speed > 0:d},{speed},0\n" for n, speed in enumerate([55, 0, 60]))
    portal = write("detectorid,starttime,volume,speed,dqflags\n" + speeds)
    assert load(portal).readings.values.ravel().tolist() == [55, 60]
    assert load(portal, measure="volume").readings.values.ravel().tolist() == [1, 0, 1]
    header = "ESTACION;PUNTO_MUESTREO;ANO;MES;DIA;" + ";".join(f"H{hour:02};V{hour:02}" for hour in range(1, 25))
    hours = ";".join(f"{hour:05};{'N' if hour % 2 else 'V'}" for hour in range(24))
    madrid = load(write(f"{header}\n4;4_1;2024;03;01;{hours}\n4;4_1;2024;03;02;{hours}\n"))
    assert madrid.readings.values.ravel().tolist() == [*range(0, 24, 2)] * 2
