"""The demo: a broker, a worker and the dashboard as child processes, and a simulated freeway that feeds them."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory

from lagrules.admin.producing import ReadingProducer
from lagrules.agents.kafka.folding import Rule
from lagrules.api.client import RuleClient
from lagrules.broker.launcher import Broker
from lagrules.broker.processes import LOOPBACK, Child, check_port, free_port
from lagrules.demo.freeway import SENSORS, Freeway
from lagrules.demo.traffic import send_history
from lagrules.models.config import Config
from lagrules.models.errors import LagrulesError
from lagrules.models.spans import HOUR_MS
from lagrules.notes import note

_GROUP = "freeway"
# Shortly before a rush hour, and so long ago that a demo would have to run for days to reach the present.
_LIVE_FROM_MS = int(datetime(2020, 3, 3, 15, 40, tzinfo=UTC).timestamp() * 1000)
_FIRST_RULES = 10
_CONGESTED_MPH = 45
_CONFIG = """\
[kafka]
brokers = "{brokers}"
partitions = 1

[groups.{group}]
sensors = {sensors}
step = "5m"
states.speed.cuts = [{congested}, 58]
states.speed.labels = ["congested", "slow", "free"]
targets = ["congested"]
method = "{method}"
"""


def run_demo(method: str, seconds: float, port: int | None) -> None:
    """Play the freeway for `seconds` after its first rules. Nothing is left behind, on disk or running."""
    check_port(port := port or free_port(8050))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="lagrules-demo-")))
        note("Starting Kafka.")
        broker = Broker(folder / "kafka", free_port())
        # All that was stored is about to be deleted, so no child needs an orderly end.
        stack.callback(broker.kill)
        broker.start()
        path = folder / "demo.toml"
        values = {"brokers": broker.address, "sensors": json.dumps(SENSORS), "congested": _CONGESTED_MPH}
        path.write_text(_CONFIG.format(group=_GROUP, method=method, **values))
        config = Config.load(path)
        children = {}
        for name, options in {"worker": [], "dashboard": [f"--port={port}", "--note=Simulated traffic"]}.items():
            children[name] = Child([sys.executable, "-m", "lagrules", name, path, *options], folder / f"{name}.log")
            stack.callback(children[name].kill)
        note(f"Sending three weeks of simulated traffic: detectors {SENSORS[0]} to {SENSORS[-1]}, then a bottleneck.")
        producer = ReadingProducer(config)
        freeway = send_history(producer, _GROUP, _LIVE_FROM_MS)
        producer.flush()
        note(f"A worker is mining it. The first run compiles its kernels. Other commands can use {path}")
        client = stack.enter_context(RuleClient.from_config(config))
        while not _has_history(client, freeway):
            client.poll(0.2)
            _check(children)
        rules = client.rules(_GROUP)
        note("", f"The best of {len(rules)} rules about the simulated freeway:", "")
        for rule in rules[:_FIRST_RULES]:
            print(f"  {_words(rule)}", flush=True)
        note("", f"Watch it at http://{LOOPBACK}:{port}/ as the day goes on. Ctrl-C stops everything.", "")
        end = time.monotonic() + seconds
        for _ in _play(freeway, producer, client):
            _check(children)
            if time.monotonic() > end:
                return


def _play(freeway: Freeway, producer: ReadingProducer, client: RuleClient) -> Iterator[None]:
    """Send a tick at a time, and tell of queues and of rules that are new."""
    told = {rule["id"] for rule in client.rules(_GROUP)}
    queue = ""
    for readings in freeway:
        producer.send(_GROUP, readings)
        producer.flush()
        now = datetime.fromtimestamp(readings.time_ms[0] / 1000, UTC)
        congested = " ".join(compress(SENSORS, readings.values[:, 0] < _CONGESTED_MPH))
        if congested != queue:
            queue = congested
            note(f"  {now:%H:%M}  congested: {queue or 'nowhere'}")
        # Nights are dull, so they pass quickly.
        time.sleep(1.5 if 6 <= now.hour < 20 else 0.2)
        client.poll(0)
        new = [rule for rule in client.rules(_GROUP) if rule["id"] not in told]
        told.update(rule["id"] for rule in new)
        if new:
            others = f", and {len(new) - 1} more" if new[1:] else ""
            print(f"  {now:%H:%M}  new rule: {_words(new[0])}{others}", flush=True)
        yield


def _words(rule: Rule) -> str:
    if rule.get("confidence_min") != rule.get("confidence_max"):
        return f"{rule['sentence']} (between {rule['confidence_min']:.0%} and {rule['confidence_max']:.0%} of the time)"
    return f"{rule['sentence']} ({rule['confidence']:.0%} of {rule['precursor_support']} times)"


def _has_history(client: RuleClient, freeway: Freeway) -> bool:
    status = client.status(_GROUP)
    return bool(status and datetime.fromisoformat(status["as_of"]).timestamp() * 1000 > freeway.time_ms - HOUR_MS)


def _check(children: dict[str, Child]) -> None:
    for name, child in children.items():
        if not child.running:
            raise LagrulesError(f"the demo's {name} stopped, saying:\n{child.output()[-2000:]}")
