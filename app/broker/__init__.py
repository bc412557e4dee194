"""A one-node Apache Kafka for demos and tests, run without Docker."""
