import json

import msgpack
import numpy as np
import pytest

from lagrules.agents.jobs.sensors.events import event_records
from lagrules.mining.align.synchronizer import Closed
from lagrules.models.events import MISSING, Events
from lagrules.models.grid import Grid
from lagrules.models.spans import Span


@pytest.mark.parametrize(("format", "decode"), [("json", json.loads), ("msgpack", msgpack.unpackb)])
def test_any_names_come_through_and_missing_readings_are_left_out(format, decode):
    codes = np.array([[MISSING, MISSING], [1, MISSING], [0, 1]], np.int16)
    events = Events(('a"%b', "Zürich\n"), ("},", "\\"), np.arange(3), codes)
    closed = Closed(events[1:], events[:1], np.array([2]), 0)
    assert [decode(record.value) for record in event_records("g", closed, Grid(Span(1000)), format)] == [
        {"group": "g", "time": "1970-01-01T00:00:00Z", "states": {}, "revision": 2},
        {"group": "g", "time": "1970-01-01T00:00:01Z", "states": {'a"%b': "\\"}},
        {"group": "g", "time": "1970-01-01T00:00:02Z", "states": {'a"%b': "},", "Zürich\n": "\\"}},
    ]
