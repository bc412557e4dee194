"""Alignment and mining, with no I/O, clock, Kafka or asyncio."""
