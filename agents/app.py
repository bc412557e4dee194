"""The topology.

sensors' topics -> ingest -> readings -> synchronizer -> miner -> the table, and the output topics
"""

from functools import partial
from typing import NamedTuple

from lagrules.agents.faust.app import App, Channel, new_app
from lagrules.agents.ingest import ingest
from lagrules.agents.miner import miner
from lagrules.agents.state.table import CHANGELOG, StateTable
from lagrules.agents.synchronizer import synchronizer
from lagrules.models.config import Config
from lagrules.models.kafka import OUTPUT_TOPICS


class Topology(NamedTuple):
    app: App
    sensors: Channel
    readings: Channel
    table: StateTable


def build_topology(config: Config) -> Topology:
    app = new_app(config)

    # Each item of these two channels is a whole fetch of its topics.
    sensors = app.fetches(*sorted(config.source_topics))
    readings = app.fetches(config.kafka.topic("readings"))
    snapshots = Channel(app)

    table = StateTable(app, changelog=app.raw_topic(config.kafka.topic(CHANGELOG)), outputs=OUTPUT_TOPICS)

    app.agent(sensors, name="ingest")(app.or_fail(ingest))
    app.agent(readings, name="synchronizer")(app.or_fail(partial(synchronizer, to_miner=snapshots)))
    app.agent(snapshots, name="miner")(app.or_fail(miner))
    return Topology(app, sensors, readings, table)
