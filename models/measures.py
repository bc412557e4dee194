"""What a measure's name says of its values."""

import re
from functools import lru_cache

_AMOUNTS = frozenset({"speed", "vmed", "flow", "volume", "intensidad", "occupancy", "occ", "ocupacion"})
_COUNTS = frozenset({"flow", "volume", "vol", "intensidad", "count"})
_SPEED = re.compile("speed|vmed|velocity", re.IGNORECASE)
_OCCUPANCY = re.compile("occ|ocupacion|density", re.IGNORECASE)
_SIGNED = frozenset({"change", "delta", "diff", "difference", "anomaly", "residual", "error", "net", "cash"})


def never_negative(measure: str) -> bool:
    """Whether it is a speed, flow or occupancy. Detectors send a negative one, such as -1, when they measured nothing.

    >>> [never_negative(name) for name in ("avgSpeed", "Total Flow", "speed_change", "temperature")]
    [True, True, False, False]
    """
    words = _words(measure)
    return bool(words & _AMOUNTS) and not words & _SIGNED


def is_speed(measure: str) -> bool:
    return bool(_SPEED.search(measure))


def is_occupancy(measure: str) -> bool:
    return bool(_OCCUPANCY.search(measure))


@lru_cache(1024)
def is_count(measure: str) -> bool:
    """Whether it counts vehicles, so that lanes add up.

    >>> [is_count(name) for name in ("totalFlow", "volumes", "speed", "free_flow_speed")]
    [True, True, False, False]
    """
    return bool(_COUNTS & _words(measure)) and not is_speed(measure) and not is_occupancy(measure)


def _words(measure: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", measure)}
