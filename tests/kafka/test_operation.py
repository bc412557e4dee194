"""What operators do to a deployment."""

import json
import subprocess
import sys
from functools import partial

import pytest

from lagrules import RuleClient
from lagrules.agents.kafka.clients import Sender
from lagrules.agents.monitor.health import read_health
from lagrules.broker.processes import free_port
from lagrules.models.config import Config
from lagrules.models.kafka import Kafka
from tests.kafka.harness import Site, by_id, lagrules, wait_for
from tests.kafka.traffic import assert_in_step, group, produce, speeds, stamp, write

pytestmark = pytest.mark.kafka


def health(site):
    return read_health(Config.load(site.config))


def only(rows, sensors):
    return [row for row in rows if row[1] in sensors]


def test_groups_spread_over_workers_with_the_same_output(site):
    sensors = {"g": "abc", "h": "def", "i": "ghi"}
    site.configure(**{name: group(own) for name, own in sensors.items()})
    rows = speeds(300, "abcdefghi")
    for count in 1, 2, 3:
        site.start().ready()
        produce(site, rows[900 * (count - 1) : 900 * count])
        for name, own in sensors.items():
            assert_in_step(site, name, only(rows[: 900 * count], own))
        wait_for(lambda n=count: len({each.owner for each in health(site).values()}) == n, f"{count} owners")


def test_thresholds_sensors_and_groups_change_across_a_restart(site):
    site.configure(g=group("abc"), gone=group("d"))
    worker = site.start().ready()
    rows = speeds(200, "abcd")
    produce(site, rows[:400])
    before = assert_in_step(site, "g", only(rows[:400], "abc"))
    site.mined("gone", stamp(99))
    worker.stop()
    site.configure(new=group("ab"), g=group("dab", min_support=0.2, max_lag=2))
    site.start()
    produce(site, rows[400:])
    assert_in_step(site, "new", only(rows, "ab"))
    # The new sensor's older readings correct their ticks.
    after = site.mine("g", write(site.directory / "kept.csv", only(rows, "abd")))
    wait_for(lambda: site.rules("g") == after != before, site.logs)
    assert not site.rejected()


def test_one_groups_trouble_stops_no_other_and_rebuild_is_the_way_forward(site):
    site.kafka["partitions"] = 1
    strict = partial(group, lateness="1h")
    site.configure(g=strict(), h=strict(), wild=strict())
    worker = site.start().ready()
    rows = speeds(200)
    tardy = rows.pop(30)
    produce(site, rows[:299])
    for name in site.groups:
        site.mined(name, stamp(99))
    produce(site, [tardy])
    wait_for(lambda: len(site.rejected()["late"]) == 3, "the late reading")
    worker.stop()
    explosive = {"min_support": 0.005, "min_confidence": 0, "time_bound": 8, "max_lag": 50, "max_precursor_items": 20}
    site.configure(
        g=group(states={"speed": {"cuts": [46], "labels": ["slow", "free"]}}), h=group(), wild=group(**explosive)
    )
    site.start()
    produce(site, rows[299:])
    assert_in_step(site, "h", rows)
    assert "min_support" in wait_for(lambda: health(site)["wild"].error, "the limit")
    assert "changed from [45.0] to [46.0]" in health(site)["g"].error
    assert "lagrules rebuild CONFIG --group g" in lagrules("status", site.config, "--format", "csv", status=1).stdout
    assert site.status("g")["as_of"] == stamp(99)
    lagrules("rebuild", site.config, "--group", "g")
    assert site.mined("g", stamp(199)) == site.mine("g", write(site.directory / "all.csv", [*rows, tardy]))
    assert health(site)["g"].error is None


def test_seed_and_start_latest(site):
    rows = speeds(200)
    produce(site, before_the_start := [(tick, "a", 1) for tick in range(5)])
    site.configure(g=group(start="latest", lateness="1h"))
    history = write(site.directory / "history.csv", rows[:450])
    for _ in range(2):
        lagrules("seed", site.config, history)
    produce(site, rows[450:])
    site.start()
    assert_in_step(site, "g", rows)
    assert not site.rejected()
    refusal = lagrules("seed", site.config, write(history, rows[:30]), status=2).stderr
    assert "already has readings" in refusal
    lagrules("rebuild", site.config, "--group", "g", write(history, rows[300:460]))
    expected = site.mine("g", write(site.directory / "since.csv", before_the_start + rows[300:]))
    wait_for(lambda: site.rules("g") == expected, "the rebuild")
    assert not site.rejected()


def test_a_long_seed(site):
    rows = speeds(400)
    site.configure(g=group(lateness="1h"))
    for _ in range(2):
        lagrules("seed", site.config, write(site.directory / "history.csv", rows[:1050]))
    produce(site, rows[1050:])
    site.start()
    assert_in_step(site, "g", rows)
    assert not site.rejected()


def test_rules_follow_prints_changes_as_they_come(site):
    site.configure(g=group())
    site.start().ready()
    command = [sys.executable, "-m", "lagrules", "rules", site.config, "--follow", "--format", "jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        try:
            held, rows = {}, speeds(200)
            for part, last in (rows[:300], 99), (rows[300:], 199):
                produce(site, part)
                expected = site.mined("g", stamp(last))
                while held != expected:
                    delta = json.loads(follower.stdout.readline())
                    rule = {key: value for key, value in delta.items() if key not in ("group", "op", "seq", "as_of")}
                    held.pop(rule["id"]) if delta["op"] == "remove" else held.update({rule["id"]: rule})
        finally:
            follower.kill()
    assert by_id(lagrules("rules", site.config, "--format", "jsonl").stdout) == expected


def test_a_client_and_a_worker_start_from_a_compacted_rules_topic(site):
    site.configure(g=group(window="5h", min_support=0.1))
    worker = site.start().ready()
    for key, value in {"segment.ms": 100, "delete.retention.ms": 100, "min.cleanable.dirty.ratio": 0.01}.items():
        site.alter("rules", key, value)
    rows = speeds(10_000)
    ticks = iter(range(0, 10_000, 20))

    def go_on():
        tick = next(ticks)
        produce(site, rows[3 * tick : 3 * tick + 60])
        wait_for(lambda: site.status("g").get("as_of") == stamp(tick + 19), site.logs)
        return site.mine("g", write(site.directory / "so_far.csv", rows[: 3 * tick + 60]))

    with RuleClient.from_config(site.config) as client:
        wait_for(lambda: go_on() and len(site.deltas("g")) < site.status("g")["seq"] / 2, "compaction")
        worker.kill()
        site.start()
        expected = go_on()
        client.sync()
        assert {rule["id"]: rule for rule in client.rules("g")} == expected
        assert {delta.id: delta.op for delta in client.poll(0)} == dict.fromkeys(expected, "add")
    assert by_id(lagrules("rules", site.config, "--format", "jsonl").stdout) == expected


def test_a_mistyped_target_is_refused_at_the_start(site):
    site.configure(g=group(targets=["slw"]))
    assert "groups.g.targets" in lagrules("worker", site.config, status=2).stderr


def test_a_full_producer_buffer_waits_and_loses_nothing(site):
    site.create(f"{site.prefix}.full")
    sender = Sender(Kafka.parse(site.kafka), {"queue.buffering.max.messages": 10, "linger.ms": 1})
    for number in range(1000):
        sender.send(f"{site.prefix}.full", None, b"%d" % number)
    sender.flush()
    assert [int(message.value()) for message in site.read("full")] == list(range(1000))


def test_an_existing_topic_that_would_lose_state_is_refused(site):
    site.create(f"{site.prefix}.changelog", partitions=3, cleanup_policy="delete")
    site.configure(g=group())
    assert "changelog has cleanup.policy=delete and needs compact" in lagrules("worker", site.config, status=2).stderr


def test_an_unreachable_broker_is_named(tmp_path):
    site = Site(f"127.0.0.1:{free_port()}", "nowhere", tmp_path)
    site.configure(g=group())
    message = lagrules("worker", site.config, status=1).stderr
    assert f"cannot reach Kafka at {site.brokers}" in message
    assert "Traceback" not in message


@pytest.mark.parametrize("way", ["SCRAM-SHA-512", "PLAIN", "certificate"])
def test_every_client_logs_in_and_no_secret_is_logged(secured, prefix, tmp_path, monkeypatch, way):
    monkeypatch.setenv("LAGRULES_KAFKA_PASSWORD", secured.password)
    site = Site(secured.plaintext, prefix, tmp_path)
    site.kafka |= {"tls": True, "ca_file": str(secured.ca_file)}
    if way == "certificate":
        monkeypatch.setenv("LAGRULES_KAFKA_KEY_PASSWORD", secured.password)
        files = {"certificate_file": str(secured.certificate_file), "key_file": str(secured.key_file)}
        site.kafka |= {"brokers": f"SSL://{secured.mutual_tls}, ", **files}
    else:
        site.kafka |= {"brokers": secured.sasl_tls, "sasl_mechanism": way, "username": secured.username}
    site.configure(g=group())
    try:
        worker = site.start("--verbose", "--log-format", "json")
        lagrules("replay", site.config, write(tmp_path / "speed.csv", speeds(100)))
        rules = site.mined("g", stamp(99))
        assert by_id(lagrules("rules", site.config, "--format", "jsonl").stdout) == rules
    finally:
        site.close()
    assert all(json.loads(line)["message"] for line in worker.log.read_text().splitlines())
    assert secured.password not in worker.log.read_text()
    if way == "PLAIN":
        monkeypatch.setenv("LAGRULES_KAFKA_PASSWORD", "wrong-secret")
        message = lagrules("rules", site.config, status=1).stderr
        assert "uthentication" in message
        assert "wrong-secret" not in message
