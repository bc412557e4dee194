"""The survey of a road: bottlenecks, doubtful sensors and unexpected arrivals. docs/statistics.md has the tests.

- What the rest builds on: `jams` says which readings are in a queue, `road` which sensors are neighbours, `queues`
  where each queue began and how far it spread, and `days` what other days were like.
- The three findings: `bottlenecks`, `doubts` and `unexpected`, which `findings` puts together for given events.
"""
