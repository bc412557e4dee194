"""What producers and their topics do to a running worker."""

import json
import random
import re

import pytest
from confluent_kafka import Producer, TopicPartition

from lagrules.agents.monitor.health import read_health
from lagrules.models.config import Config
from tests.kafka.harness import headers, lagrules, wait_for
from tests.kafka.traffic import assert_corrected, assert_in_step, group, produce, speeds, stamp

pytestmark = pytest.mark.kafka


def health(site, name="g"):
    return read_health(Config.load(site.config))[name]


def test_bad_records_are_rejected_whole_with_their_reasons_and_stop_nothing(site):
    site.configure(g=group())
    worker = site.start().ready()
    rows = speeds(60)
    produce(site, rows[:90])
    site.mined("g", stamp(29))
    reading = lambda time, speed: json.dumps({"time": time, "speed": speed}).encode()  # noqa: E731
    bad = {
        "undecodable": [b"\xff\xfe", None, reading(stamp(30), float("nan")), b'{"speed":' + b"[" * 30_000],
        "oversized": [b" " * 900_000],
        "invalid": [b"[1]", b"{}", reading("soon", 1), reading(stamp(30), "fast"), reading(stamp(30), True)],
        "future": [reading("2999-01-01T00:00:00Z", 1)],
        "late": [reading(0, 1), reading(stamp(29 - 289), 1)],
        "conflict": [reading(stamp(29), 999)],
    }
    values = [value for values in bad.values() for value in values]
    for value in values:
        site.send(site.source("a"), value, b"key")
    produce(site, rows[87:])
    assert_in_step(site, "g", rows)
    rejected = site.rejected()
    assert {reason: [message.value() for message in messages] for reason, messages in rejected.items()} == bad
    conflict = rejected["conflict"][0]
    where = {"topic": site.source("a"), "partition": "0", "offset": str(30 + len(values) - 1), "group": "g"}
    assert conflict.key() == b"key"
    assert headers(conflict).items() >= where.items()
    assert 'lagrules_rejections_total{group="g",reason="late"} 2.0' in worker.get("/metrics")
    assert health(site).rejections == {reason: len(values) for reason, values in bad.items()}


def test_a_producers_own_layout_on_a_shared_topic_with_aborted_transactions(site):
    fields = {"time": "meta.ts", "speed": "data.avgSpeed", "sensor": "meta.id"}
    layout = {"topic": site.source("all"), "fields": fields, "time_format": "%d/%m/%Y %H:%M", "timezone": "Asia/Tokyo"}
    site.create(layout["topic"], partitions=4)
    site.configure(g=group("ab", **layout), h=group("bc", **layout))
    worker = site.start().ready()
    producer = Producer(site.client | {"transactional.id": site.prefix})
    producer.init_transactions()
    rows = speeds(100, "abcz")
    for finish, factor in (producer.abort_transaction, 2), (producer.commit_transaction, 1):
        producer.begin_transaction()
        for tick, sensor, speed in rows:
            local = re.sub(r"(....)-(..)-(..)T(.....).*", r"\3/\2/\1 \4", stamp(tick, seconds=9 * 3600))
            record = {"meta": {"ts": local, "id": sensor}, "data": {"avgSpeed": str(speed * factor)}}
            producer.produce(layout["topic"], json.dumps(record), sensor)
        producer.produce(layout["topic"], b"whose is this?")
        producer.flush()
        finish()
    for name, sensors in {"g": "ab", "h": "bc"}.items():
        assert_in_step(site, name, [row for row in rows if row[1] in sensors])
    assert len(wait_for(site.rejected, "the stray")["undecodable"]) == 1
    wait_for(lambda: f'lagrules_skipped_total{{topic="{layout["topic"]}"}} 100.0' in worker.get("/metrics"), "skips")
    wait_for(lambda: health(site).lag == 0, "no lag behind the last transaction's marker")
    checked = lagrules("worker", site.config, "--check", "--format", "jsonl").stdout
    assert re.search(r"[ab] at 2024-03-04T\S+: speed \d+, (slow|free)", checked)


def test_a_dead_sensor_and_its_return(site):
    site.configure(g=group(idle_timeout="3s"))
    site.start().ready()
    rows = speeds(2000)
    sent = []

    def go_on(sensors):
        tick = sent[-1][0] + 1 if sent else 0
        sent.extend(new := [row for row in rows[3 * tick : 3 * tick + 3] if row[1] in sensors])
        produce(site, new)

    wait_for(lambda: go_on("ab") or (health(site).silent == ("c",) and health(site).as_of), "c to fall silent")
    site.mined("g", stamp(sent[-1][0]))
    wait_for(lambda: go_on("abc") or any("c" in event["states"] for event in site.events("g")), "c to return")
    assert_corrected(site, "g", sent)
    assert not site.rejected()


def test_the_last_ticks_close_when_all_fall_silent_with_no_further_reading(site):
    rows = speeds(60)[:-1]
    produce(site, rows)
    site.configure(g=group(idle_timeout="2s"))
    site.start()
    assert_in_step(site, "g", rows)


def test_a_topic_that_is_deleted_and_made_again(site):
    site.configure(g=group())
    site.start().ready()
    rows = speeds(120)
    produce(site, rows[:60])
    site.mined("g", stamp(19))
    site.admin.delete_topics([site.source("b")])[site.source("b")].result()
    site.producer = Producer(site.client)
    produce(site, rows[60:])
    assert_in_step(site, "g", rows)
    assert not site.rejected()


def test_expired_input_is_reported_as_lost(site):
    site.configure(g=group())
    worker = site.start().ready()
    rows = speeds(90)
    produce(site, rows[:90])
    site.mined("g", stamp(29))
    worker.kill()
    produce(site, rows[90:])
    (answer,) = site.admin.delete_records([TopicPartition(site.source("a"), 0, 40)]).values()
    answer.result()
    worker = site.start()
    assert_in_step(site, "g", [row for row in rows if not (row[1] == "a" and 30 <= row[0] < 40)])
    assert f"g has LOST offsets 30 to 39 of {site.source('a')} partition 0" in worker.log.read_text()
    assert health(site).lost == 10


@pytest.mark.long
def test_a_backlog_on_some_topics_makes_a_checkpoint_of_many_messages_that_outlives_a_kill(site):
    site.configure(g=group(window="1d", grace="0s", period="1s", lateness="0s"))
    worker = site.start().ready()
    # Speeds with all their digits cannot be packed.
    noise = random.Random(0).random
    for sensor in "ab":
        for second in range(90_000):
            site.send(site.source(sensor), {"time": stamp(0, second), "speed": 30 + second // 3000 % 2 * 30 + noise()})
        site.flush()
    wait_for(lambda: health(site).lag == 0, "the backlog to be taken")
    assert health(site).state_bytes > 1 << 20
    assert health(site).holding == ("c",)
    status = lagrules("status", site.config, "--format", "jsonl", status=1).stdout
    assert json.loads(status)["holding"] == "c"
    worker.kill()
    site.start()
    rows = [(tick, sensor, 30 + tick // 10 % 2 * 30) for tick in range(300) for sensor in "abc"]
    produce(site, [*(row for row in rows if row[1] == "c"), (300, "c", 50)])
    assert_in_step(site, "g", rows)
    assert health(site).state_bytes < 1 << 18


def test_a_missing_reading_delays_mining_but_not_forecasts(site):
    site.configure(g=group(all=False, min_confidence=0, targets=["slow"], forecast_wait="1s"))
    site.start().ready()
    rows = speeds(1001)
    produce(site, rows[:3000])
    rules = site.mined("g", stamp(999))
    produce(site, rows[3000:3002])

    def newest():
        return [record for record in map(site.decode, site.read("forecasts")) if record["as_of"] == stamp(1000)]

    records = wait_for(newest, "forecasts from an open tick")
    assert [(record["sensor"], record["state_now"] is None) for record in records] == [("a", 0), ("b", 0), ("c", 1)]
    assert site.status("g")["as_of"] == stamp(999)
    cited = {
        id for record in map(site.decode, site.read("forecasts")) for f in record["forecasts"] for id in f["rules"]
    }
    assert cited
    assert cited <= {message.key().decode()[2:] for message in site.deltas("g")} >= rules.keys()
    produce(site, rows[3002:])
    site.mined("g", stamp(1000))
    assert len(newest()) == 3
