"""Encodings, separators and comments, and the limits on size."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
import pytest

from lagrules.files import limits, tables
from lagrules.files.blocks import Block, cells_of
from lagrules.files.loading import load
from lagrules.mining.align.alignment import align
from lagrules.models.errors import InputError, LimitError
from lagrules.models.layout import TableOptions
from tests.files.conftest import rows


def cells(path, **options):
    frame = tables.read_tables([path], TableOptions(**options))[0].frame
    return [tuple(frame.columns), *(row for row in frame.rows() if any(row))]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Côte Nord", "µg/m³ ±½", "é", "a \u2013 €", "\x1b"])
@pytest.mark.parametrize("block", [64, 1 << 24])
def test_encodings(write, monkeypatch, encoding, name, block):
    monkeypatch.setattr(tables, "_HEAD_BYTES", block)
    path = write((f"{name};b\r\n" + f"1;{name}\r\n" * 40).encode(encoding))
    assert cells(path) == [(name, "b"), *[("1", name)] * 40]


def _long(lines):
    return "time,sensor,speed,pct_observed\n" + "".join(lines)


def _line(tick, sensor, value=None):
    value = (tick * 7 + sensor) % 600 / 8 if value is None else value
    return f"{1 + tick // 24:02}/03/2024 {tick % 24:02}:00,s{sensor},{value},{tick % 17}\n"


_CELLS = [(tick, sensor) for tick in range(340) for sensor in range(12, 0, -1) if (tick + sensor) % 11]
_WIDE = [(f"2024-03-{1 + tick // 24:02}T{tick % 24:02}:00", tick**2 % 70) for tick in range(600)]
LARGE = {
    "by time": _long(_line(*cell) for cell in _CELLS),
    "by sensor": _long(_line(*cell) for cell in sorted(_CELLS, key=lambda cell: cell[1])),
    "backwards, with a total": _long([*(_line(*cell) for cell in _CELLS[::-1]), "Total,,many,\n"]),
    "repeats, codes and long decimals": _long(
        [
            *(_line(*cell, {0: 9999, 1: -1, 2: "", 3: 1 / 3}.get(cell[0] % 40)) for cell in _CELLS),
            *(_line(*cell) for cell in _CELLS[:300]),
            "01/01/1970 00:00,s1,50,1\n",
        ]
    ),
    "a sensor that starts late": "time,a,b,c\n"
    + "".join(
        f"{time},{value},{'NA' if n < 500 else n},{'' if n < 550 else value}\n" for n, (time, value) in enumerate(_WIDE)
    ),
    "a key that comes late": "".join(
        json.dumps({"time": time, "a": value} | ({"b": n} if 400 < n < 500 else {})) + "\n"
        for n, (time, value) in enumerate(_WIDE)
    ),
    "last rows that leave the decimal mark open": "time\ta\tb\n"
    + "".join(f"{time}\t{value},5\t{value}\n" for time, value in _WIDE[:300])
    + "".join(f"{time}\t{value + 1},125\t{value}\n" for time, value in _WIDE[300:]),
    "a row a day": "date,site,"
    + ",".join(f"{hour}:00" for hour in range(24))
    + "\n"
    + "".join(f"2024-03-{day:02},s{site}{f',{day + site}' * 24}\n" for day in range(1, 29) for site in range(9)),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_large_file_reads_as_a_small_one(write, monkeypatch, name):
    path = write(LARGE[name])
    small = load(path, timezone="Europe/Paris")
    monkeypatch.setattr("lagrules.files.cells._ROWS_SAMPLED", 100)
    monkeypatch.setattr("lagrules.files.pieces._PIECE_READINGS", 500)
    for limit in ("_HEAD_BYTES", "_BLOCK_BYTES"):
        monkeypatch.setattr(tables, limit, 9000)
    large = load(path, timezone="Europe/Paris")
    assert len(LARGE[name]) > 9000
    assert len(list(large.pieces)) > 1
    assert (rows(large), large.notes, large.settings) == (rows(small), small.notes, small.settings)
    np.testing.assert_equal(vars(large.events), vars(align(small.readings, small.settings)))


def test_numbers_are_held_exactly():
    columns = [
        [0.1, np.nan, -327.67],
        [1e-6, 2.5, 999],
        [1 / 3, 1, 2],
        [1e300, 0, np.nan],
        [-128, 127, 0],
        [np.nan] * 3,
    ]
    values = np.array(columns).T
    block = Block(np.array([2, 0, 2], np.int32), np.array([7, 900, 3]), values.T[:, None])
    sensor, time, held = cells_of([block, block], np.array([2, 1, 5, 0]), len(columns))
    assert (sensor.tolist(), time.tolist()) == ([0, 0, 0, 0, 3, 3], [7, 3, 7, 3, 900, 900])
    np.testing.assert_array_equal(held, values[[0, 2, 0, 2, 1, 1]])


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Plzeň", "cp1250"),
        ("Łódź", "cp1250"),
        ("Białystok", "cp1250"),
        ("Győr", "cp1250"),
        ("Москва", "cp1251"),
        ("Genève", "cp1252"),
    ],
)
def test_letters_that_differ_between_code_pages(write, name, encoding):
    path = write(f"{name};b\n1;2\n".encode(encoding))
    assert cells(path, encoding=encoding)[0] == (name, "b")


def test_a_frame_made_from_an_array():
    frame = pl.DataFrame(np.random.default_rng(0).normal(50, 9, (30, 3)))
    assert load(frame).settings.sensors == ("column_0", "column_1", "column_2")


@pytest.mark.parametrize("last", ["", "7"])
def test_a_day_of_25_hours(write, last):
    days = (f"2024-10-{day},{','.join(map(str, range(day, day + 24)))},{last * (day == 27)}\n" for day in (26, 27, 28))
    path = write("date," + ",".join(f"H{hour}" for hour in range(1, 26)) + "\n" + "".join(days))
    if last:
        with pytest.raises(InputError, match="H1 to H25 look like the hours of a day"):
            load(path)
        assert len(load(path, day_rows=False).settings.sensors) == 25
    else:
        assert rows(load(path))[25] == ("2024-10-27T01:00", "data", 28)


def test_an_accent_far_down_a_file(write):
    assert cells(write(("a;b\n" + f"1;{'x' * 999}\n" * 12_000 + "2;Süd\n").encode("cp1252")))[-1] == ("2", "Süd")


@pytest.mark.parametrize(
    "text",
    [
        "ts a b\n1 2 -\n3 4 x\n",
        "  ts   a  b \n   1   2  - \n   3   4  x \n",
        "#separator \\x09\n#set_separator\t,\n#fields\tts\ta\tb\n#types\ttime\tport\tenum\n1\t2\t-\n#close\t2024\n"
        "#fields\tts\ta\tb\n3\t4\tx\n",
        "# Title\n#\nts,a,b\n1,2,-\n# One, two, three, four\n3,4,x\n",
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_spaces_and_comments(write, text, end):
    assert cells(write(text.replace("\n", end))) == [("ts", "a", "b"), ("1", "2", "-"), ("3", "4", "x")]


def test_what_only_looks_like_spaces_or_comments(write):
    assert cells(write("road\nvery slow now\nall is free\n"))[1] == ("very slow now",)
    assert cells(write("# Loops\nid,a\n#1,2\n"))[1] == ("#1", "2")


def test_without_a_header_the_longest_row_sets_the_width(write):
    assert cells(write("a,b\n" * 300 + "a,b,c,d\n"), header=False)[-1] == ("a", "b", "c", "d")


@pytest.mark.parametrize("form", ["csv", "gzip", "parquet"])
def test_too_many_cells_are_refused_after_the_first_batch(write, monkeypatch, form):
    frame = pl.select(a=pl.int_range(200_000).hash(), b=1)
    frame.write_parquet(parquet := io.BytesIO())
    text = frame.write_csv().encode()
    path = write({"csv": text, "gzip": gzip.compress(text, 1), "parquet": parquet.getvalue()}[form])
    sizes = []
    monkeypatch.setattr(limits, "MAX_CELLS", 300_000)
    monkeypatch.setattr(tables, "_HEAD_BYTES", 1 << 16)
    monkeypatch.setattr(tables, "_BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr(tables, "_BATCH_ROWS", 1000)
    monkeypatch.setattr(tables, "check_size", lambda *size: (sizes.append(size), limits.check_size(*size)))
    with pytest.raises(LimitError, match="more than the limit of 300,000"):
        tables.read_tables([path])
    assert len(sizes) < 10


def test_files_count_together(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 5)
    path = write("a,b\n1,2\n3,4\n")
    assert len(tables.read_tables([path])) == 1
    with pytest.raises(LimitError):
        tables.read_tables([path, path])


def test_what_must_be_read_whole(write, monkeypatch):
    for name in ("_HEAD_BYTES", "_BLOCK_BYTES", "MAX_WHOLE_BYTES", "MAX_LINE_BYTES"):
        monkeypatch.setattr(tables, name, 1000)
    with zipfile.ZipFile(book := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", "0" * 2000)
    for content in (book.getvalue(), "[" + '{"a": 1},' * 300, "a" * 3000):
        with pytest.raises(LimitError):
            tables.read_tables([write(content)])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_a_file_that_the_process_has_no_room_for(write):
    import resource

    path = write(gzip.compress(b"a,b\n") + gzip.compress(b"1,2\n" * 1_000_000) * 100)
    done = subprocess.run(
        [sys.executable, "-m", "lagrules", "mine", path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "GB of memory" in done.stderr) == (2, True)
