"""How a Kafka peer reports: its records a second, from its first record until its last, or for ten seconds."""

import os
import time

SECONDS = 10


class Tally:
    def __init__(self, records: int) -> None:
        self._records, self._count, self._began = records, 0, 0.0

    def add(self, record: object) -> None:
        self._count, self._began = self._count + 1, self._began or time.perf_counter()
        if self._count == self._records or (self._count % 1000 == 0 and time.perf_counter() - self._began > SECONDS):
            print(self._count / (time.perf_counter() - self._began), flush=True)
            os._exit(0)
