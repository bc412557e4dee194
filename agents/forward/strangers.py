"""Records on a shared topic that name no group's sensor, and which of them were meant to."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property, lru_cache

from lagrules.agents.jobs.job import Decoder
from lagrules.agents.state.batches import Skipped

_WORDS = re.compile(r"[^\W\d_]+|\d+(?:\.\d+)?")
_MOST_WORDS = 12
_LONGEST_EXAMPLE = 60
_MOST_REMEMBERED = 200_000


class Strangers:
    """Counts them for each job. A name is misnamed if it holds one of the job's, as `det-mp05` holds `MP5`."""

    def __init__(self, decoders: Mapping[str, Decoder]) -> None:
        self._decoders = decoders
        self._totals, self._told = Counter[str](), Counter[str]()
        self._examples: dict[str, str] = {}
        self._misnamed = defaultdict[str, Counter[str]](Counter)
        self._meant_for = lru_cache(_MOST_REMEMBERED)(self._jobs_meant)

    def add(self, topic: str, counts: Counter[str]) -> None:
        self._totals[topic] += counts.total()
        self._examples[topic] = max(counts, key=counts.__getitem__, default="")
        for name, count in counts.items():
            for job in self._meant_for(topic, name):
                self._misnamed[job][name] += count

    def take(self, job: str) -> Skipped:
        """Those on the job's topics since the last call."""
        topics = [topic for topic in self._decoders[job].topics if topic in self._examples] if self._examples else []
        total, misnamed = sum(self._totals[topic] for topic in topics), self._misnamed.pop(job, None)
        new, self._told[job] = total - self._told[job], total
        if not new:
            return Skipped()
        example = misnamed.most_common(1)[0][0] if misnamed else self._examples[topics[0]]
        return Skipped(new, misnamed.total() if misnamed else 0, example[:_LONGEST_EXAMPLE])

    @cached_property
    def _jobs_by_words(self) -> dict[tuple[str, ...], list[str]]:
        jobs = defaultdict(list)
        for job, decoder in self._decoders.items():
            for words in map(_words, decoder.sensors):
                jobs[words].append(job)
        return jobs

    def _jobs_meant(self, topic: str, name: str) -> tuple[str, ...]:
        jobs = {job for phrase in _phrases(name) for job in self._jobs_by_words.get(phrase, ())}
        return tuple(job for job in jobs if topic in self._decoders[job].topics)


def _words(name: str) -> tuple[str, ...]:
    return tuple(word.lstrip("0") for word in _WORDS.findall(name.casefold()))


def _phrases(name: str) -> frozenset[tuple[str, ...]]:
    words = _words(name)[:_MOST_WORDS]
    return frozenset(words[first:end] for first in range(len(words)) for end in range(first + 1, len(words) + 1))
