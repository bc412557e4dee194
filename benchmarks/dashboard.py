"""The dashboard's page with 200 sensors and 28 days. It needs Chromium, and has no peer."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lagrules.dashboard.board import GroupBoard
from lagrules.dashboard.report import write_report
from lagrules.demo.freeway import SENSORS, TICKS_A_DAY, Freeway
from lagrules.mining.frames import rule_frame
from lagrules.mining.methods import summary_for
from lagrules.models.events import Events
from lagrules.models.groups import Group
from tests.dashboard.browser import opened

TICKS = 28 * TICKS_A_DAY
LABELS = ("congested", "slow", "free")
_CLICK_MS = """async (element) => {
    const start = performance.now();
    element.click();
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""


def _timed(label, work):
    start = time.perf_counter()
    result = work()
    print(f"{label:<44}{(time.perf_counter() - start) * 1000:8,.0f} ms")
    return result


def main():
    speeds = np.hstack([Freeway(seed).advance(TICKS).values.reshape(-1, len(SENSORS)) for seed in range(20)])
    sensors = tuple(f"D{number:03}" for number in range(speeds.shape[1]))
    events = Events(sensors, LABELS, np.arange(TICKS), np.digitize(speeds, [45, 58]).astype(np.int16))
    group = Group.parse({"sensors": sensors, "step": "5m", "states": {"speed": {"cuts": [45, 58], "labels": LABELS}}})
    summary = summary_for(group)
    summary.update(events)
    mined = summary.snapshot()()
    rules = rule_frame(next(iter(mined.rules)), group.grid)
    print(f"{len(sensors)} sensors, {TICKS:,} ticks, {len(rules):,} rules")

    board = GroupBoard("road", group)
    records = [{"time": t, "states": s} for t, s in zip(group.grid.labels(events.ticks), events.rows(), strict=True)]
    _timed("Server: take the decoded events", lambda: list(map(board.take_event, records[:-1])))
    board.take_rules(rules.to_dicts())
    seen = _timed("Server: a page's first view", lambda: board.view("", None))["group"]["version"]
    board.take_event(records[-1])
    _timed("Server: one more tick", lambda: board.view(seen, TICKS - 2))
    _timed("Server: a rule's outcomes", lambda: board.outcomes(rules["id"][0]))

    with TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        _timed("Write the report", lambda: write_report(path, events, group, rules, mined.forecaster))
        print(f"{'Its size':<44}{path.stat().st_size / 1e6:8.1f} MB")
        with opened(path.as_uri()) as page:
            _timed("Page: load and draw", lambda: (page.reload(), page.wait_for_selector("#picked")))
            for label, selector in {
                "draw all 28 days": "#spans :last-child",
                "sort the rules": "th + th button",
            }.items():
                print(f"{'Page: ' + label:<44}{page.locator(selector).first.evaluate(_CLICK_MS):8,.0f} ms")


if __name__ == "__main__":
    main()
