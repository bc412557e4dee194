"""One small table, saved in many ways, always gives the same readings."""

import gzip
import io
import json
import math
import sys
from datetime import datetime

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from lagrules.files import tables
from lagrules.files.loading import load
from lagrules.models.errors import InputError
from tests.files.conftest import rows

A, B = "2024-01-31T09:00", "2024-01-31T09:05"
EXPECTED = [(A, "007", 61.5), (A, "288.50", 1200.0), (B, "007", 30.0), (B, "288.50", -2.25)]
WIDE = f"time,007,288.50\n{A},61.5,1200\n{B},30,-2.25\n"
LONG = "time,sensor,level\n" + "".join(f"{time},{sensor},{value}\n" for time, sensor, value in EXPECTED)
FRAME = pl.DataFrame(
    {"time": [datetime.fromisoformat(t) for t in (A, B)], "007": [61.5, 30], "288.50": [1200.0, -2.25]}
)
C = "2024-01-31T09:10"
WITH_NAN = [
    {"time": t, "sensor": s, "level": v} for t, s, v in [*EXPECTED, (C, "007", math.nan), (C, "288.50", -math.inf)]
]

FORMS = {
    "wide": WIDE,
    "long": LONG,
    "bom and crlf": "\ufeff" + WIDE.replace("\n", "\r\n"),
    "cr": WIDE.replace("\n", "\r"),
    "tabs": LONG.replace(",", "\t"),
    "decimal commas": f"time;007;288.50\n{A};61,5;1.200\n{B};30;-2,25\n",
    "thousands": f'time,007,288.50\n{A},61.5,"1,200"\n{B},30,(2.25)\n',
    "units": f"time,007,288.50\n{A},61.5 mph,1200 mph\n{B},30 mph,\u22122.25 mph\n",
    "titles": f"Report,,\nMade,2024-02-01,\n,,\n{WIDE}",
    "comments": f"sep=,\n# Exported today\n{LONG}",
    "units row and total": f"time,007,288.50\n,mph,mph\n{A},61.5,1200\n\n{B},30,-2.25\nTotal,91.5,1197.75\n,,\n",
    "header twice": WIDE + WIDE,
    "spaces and case": LONG.replace(",", " , ").replace("time , sensor , level", " TIME , Sensor ID , Avg Level "),
    "date and time": "Date,Time,007,288.50\n31/1/2024,9:05,30,-2.25\n31/1/2024,9:00,61.5,1200\n",
    "intervals": "Date,Time,007,288.50\n2024-01-31,09:00-09:05,61.5,1200\n2024-01-31,09:05-09:10,30,-2.25\n",
    "parts": "Year,Month,Day,Hour,Minute,007,288.50\n2024,1,31,9,0,61.5,1200\n2024,1,31,9,5,30,-2.25\n",
    "index and remarks": f",time,007,288.50,Remarks\n0,{A},61.5,1200,\n1,{B},30,-2.25,rain\n",
    "trailing separator": WIDE.replace("\n", ",\n").replace("288.50,", "288.50"),
    "markers": f"{WIDE}2024-01-31T09:10,-1,n/a\n2024-01-31T09:15,,ERR\n",
    "json lines": "".join(f'{{"time":"{t}","sensor":"{s}","data":{{"level":{v}}}}}\n' for t, s, v in EXPECTED),
    "json lines with NaN": "\n".join(map(json.dumps, WITH_NAN)),
    "json array with NaN": json.dumps(WITH_NAN, indent=1),
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_text(write, form, zipped):
    content = FORMS[form].encode()
    loaded = load(write(gzip.compress(content) if zipped else content), missing=["-1", "ERR"])
    assert rows(loaded) == EXPECTED
    assert str(loaded.settings.step) == "5m"


def test_parquet(tmp_path):
    FRAME.write_parquet(tmp_path / "a[1].parquet")
    assert rows(load(tmp_path / "a[1].parquet")) == EXPECTED


def test_workbook_with_a_title_and_a_second_sheet(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "d/m/yy h:mm"}) as book:
        book.add_worksheet("About").write(0, 0, "Nothing here")
        sheet = book.add_worksheet("Data")
        for number, row in enumerate([["Speeds"], [], ["Date", "Time", "007", "288.50"]]):
            sheet.write_row(number, 0, row)
        for number, (time, *values) in enumerate(FRAME.rows(), 3):
            sheet.write_row(number, 0, [time.date(), time.time(), *values])
    assert rows(load(tmp_path / "a.xlsx")) == rows(load(tmp_path / "a.xlsx", sheet="Data")) == EXPECTED


@pytest.mark.parametrize(
    "frame",
    [FRAME, FRAME.lazy(), FRAME.to_pandas(), FRAME.to_pandas().set_index("time").rename_axis(None).tz_localize("UTC")],
)
def test_frames(frame):
    assert rows(load(frame)) == EXPECTED


def test_narrow_floats_on_a_cut_and_ids_that_pandas_made_floats():
    frame = pd.DataFrame({"time": [A, B, B], "sensor": [7, 7, None], "value": pd.array([0.7] * 3, "float32")})
    assert rows(load(frame)) == [(A, "7", 0.7), (B, "7", 0.7)]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(gzip.compress(WIDE.encode())))))
    assert rows(load("-")) == EXPECTED


def test_batches_keep_quoted_line_breaks_and_row_numbers(write, monkeypatch):
    monkeypatch.setattr(tables, "_LEAST_BLOCK_LINES", 1)
    monkeypatch.setattr(tables, "_BLOCK_BYTES", 50)
    monkeypatch.setattr(tables, "_HEAD_BYTES", 200)
    path = write("n,text\n" + "".join(f'{n},"a\nb"\n' for n in range(2, 200)))
    batches = list(tables.read_batches(path))
    assert len(batches) > 10
    assert all(int(batch.frame[0, "n"]) == batch.first_row for batch in batches)
    assert tables.read_tables([path])[0].frame.rows() == [(str(n), "a\nb") for n in range(2, 200)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("time,a\n", "no readings"),
        ("time,sensor,state\n", "no readings"),
        (f"time,sensor,state\n{A},,jam\n", "no readings"),
        ('# Export\n{"time": 1, "a": 1}\n', "line 1: expected one JSON object"),
        (WIDE.encode("utf-16-le"), "save it as CSV UTF-8"),
        (gzip.compress(WIDE.encode(), mtime=0)[:-12], "ended before"),
        (b"PK\x03\x04junk", "not a workbook"),
        (b"PAR1junk", "data.csv"),
        (f"{WIDE}{B},1,2,3\n", "row 4: more cells"),
        (f'{WIDE}{B},"1,2\n', "quotation mark"),
        (f"{WIDE}2024-01-31T09:10,about 5,1\n", "row 4, column 007: 'about 5' is not a number"),
        (f"{WIDE}2024-02-30T09:10,5,1\n", "row 4: '2024-02-30T09:10' in time is not a time"),
        (f"time;a\n{A};1.200\n{B};950\n", "--decimal"),
        (f"time,a\n{A},5 mph\n{B},5 km/h\n", "is not a number"),
        ('{"time": 1, "a": 1}\n{"time": 2, "a": }\n', "line 2"),
        (f"time,@time\n{A},1\n{B},2\n", "kept for the clock"),
        ("a\n" + "".join(f"x{n}\n" for n in range(1001)), "limit of 1,000 states"),
        ("time,sensor,speed\n" + "".join(f"{A},s{n},1\n" for n in range(5001)), "limit is 5,000"),
        ("time,place,speed\n" + "".join(f"{A},p{n},{n}\n" for n in range(9)), "--sensor-column"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(write, content, message):
    with pytest.raises(InputError, match=message):
        load(write(content))
