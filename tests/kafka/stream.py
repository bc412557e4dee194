"""The endless, untidy stream that faults strike, and the check that all of it was counted exactly once."""

import random
import threading
from collections import Counter, defaultdict

from lagrules.demo.freeway import SENSORS, TICKS_A_DAY, Freeway
from tests.forecast.naive import paired, recount
from tests.forecast.roads import ROAD
from tests.kafka import traffic
from tests.kafka.harness import headers, wait_for

GROUPS = {"exact": "abc", "lossydl": "def", "tlt": "ghi", "road": SENSORS[6:]}
TICKS_A_SECOND = 8
# Enough for the road to have rules and forecasts. It ends at six in the morning, so alerts follow soon.
HISTORY = 3 * TICKS_A_DAY + 72
_MOST_TICKS = 30_000


class Stream:
    """Three groups publish every rule, by one method each. The road has the default selection, forecasts and alerts.

    Ticks are sent `burst` at a time. Each burst costs every group a transaction, which is most of a trial's work.
    """

    def __init__(self, site, seed, burst):
        self.site, self.random, self.burst = site, random.Random(seed), burst
        self.rows, self.ticks, self.bad = [], 0, Counter()
        self.late_share, self._held = 0, defaultdict(list)
        self._coming = _rows_by_tick(seed)
        self._stopping, self._feeder = threading.Event(), threading.Thread(target=self._feed, daemon=True)
        common = {"window": "2d", "epsilon": 0.02, "min_confidence": 0.8, "idle_timeout": "1h"}
        groups = {method: traffic.group(GROUPS[method], method=method, **common) for method in list(GROUPS)[:3]}
        # TLT's upper bounds let many more rules through, so it gets fewer items.
        groups["tlt"] |= {"topic": site.source("shared"), "max_precursor_items": 1}
        site.create(site.source("shared"), partitions=3)
        site.configure(**groups, road=ROAD | {"sensors": GROUPS["road"], "idle_timeout": "1h"})

    def start(self):
        for _ in range(HISTORY):
            self._send_tick()
        self._feeder.start()

    def stop(self):
        """Go on until an alert has ended and a tick was corrected, since the checks would otherwise prove little."""
        site = self.site
        wait_for(lambda: any(alert["status"] == "arrived" for alert in self._records("alerts")), site.logs)
        wait_for(lambda: any("revision" in event for event in self._records("events")), site.logs)
        self._stopping.set()
        self._feeder.join()
        # Where a sensor's last reading is an old one, the newest ticks may wait for its next.
        self.late_share = 0
        while self._held:
            self._send_tick()
        self._send_tick()
        site.flush()

    def verify(self):
        """Returns what was checked, in words."""
        site = self.site
        for name, sensors in GROUPS.items():
            traffic.assert_corrected(site, name, [row for row in self.rows if row[1] in sensors])
            site.mined(name, traffic.stamp(self.ticks - 1))
            _assert_in_sequence(site.deltas(name))
        wait_for(lambda: len(site.read("rejected")) >= self.bad.total(), "the rejections")
        assert Counter(message.value() for message in site.read("rejected")) == self.bad

        events, forecasts, alerts = site.events("road"), self._records("forecasts"), self._records("alerts")
        assert max(Counter((forecast["sensor"], forecast["as_of"]) for forecast in forecasts).values()) == 1
        assert max(Counter((alert["id"], alert["status"]) for alert in alerts).values()) == 1
        warnings = [alert for alert in alerts if alert["status"] != "unexpected"]
        [score] = site.status("road")["score"]
        assert score == recount(score, events, forecasts, warnings)
        counts = {
            "readings": len(self.rows),
            "rejections": self.bad.total(),
            "corrections": sum("revision" in event for event in self._records("events")),
            "deltas": sum(site.status(name)["seq"] for name in GROUPS),
            "forecasts": len(forecasts),
            "alerts": len(paired(warnings)),
        }
        return ", ".join(f"{count:,} {what}" for what, count in counts.items())

    def _feed(self):
        while not self._stopping.wait(self.burst / TICKS_A_SECOND):
            for _ in range(self.burst):
                self._send_tick()

    def _send_tick(self):
        rows = next(self._coming)
        for row in rows:
            delay = self.random.randint(3, 100) if self.random.random() < self.late_share else 0
            self._held[self.ticks + delay].append(row)
        for row in self._held.pop(self.ticks, ()):
            self._send(*row)
        self.rows += rows
        self.ticks += 1
        self.site.producer.poll(0)

    def _send(self, tick, sensor, speed):
        topic = self.site.source("shared" if sensor in GROUPS["tlt"] else sensor)
        for _ in range(1 + (self.random.random() < 0.01)):
            self.site.send(topic, {"time": traffic.stamp(tick), "speed": speed}, sensor)
        if self.random.random() < 0.01:
            self.site.send(topic, bad := f"bad {tick} {sensor}".encode(), sensor)
            self.bad[bad] += 1

    def _records(self, topic):
        return [self.site.decode(message) for message in self.site.read(topic)]


def _rows_by_tick(seed):
    letters, road = traffic.speeds(_MOST_TICKS, "abcdefghi", seed), Freeway(seed)
    for tick in range(_MOST_TICKS):
        speeds = dict(zip(SENSORS, road.advance(1).values[:, 0].tolist(), strict=True))
        yield letters[9 * tick : 9 * tick + 9] + [(tick, sensor, speeds[sensor]) for sensor in GROUPS["road"]]


def _assert_in_sequence(deltas):
    held = set()
    for seq, message in enumerate(deltas, 1):
        op = "remove" if message.value() is None else "update" if message.key() in held else "add"
        assert (headers(message)["seq"], headers(message)["op"]) == (str(seq), op)
        held.remove(message.key()) if op == "remove" else held.add(message.key())
