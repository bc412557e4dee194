"""A Quix Streams app that only decodes. Usage: BROKERS RECORDS TOPIC..."""

import sys
from functools import cache
from uuid import uuid4

from quixstreams import Application
from quixstreams.models.topics import TopicAdmin
from tally import Tally


def main(brokers: str, records: str, *topics: str) -> None:
    # Before the timing starts it would list all topics once for each, which takes minutes.
    TopicAdmin.list_topics = cache(TopicAdmin.list_topics)
    app = Application(brokers, consumer_group=uuid4().hex, auto_offset_reset="earliest", loglevel="ERROR")
    tally = Tally(int(records))
    for topic in topics:
        app.dataframe(app.topic(topic, value_deserializer="json")).update(tally.add)
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
