"""A fitted forecaster as bytes, so that a worker that takes over hundreds of groups need not fit them all first.

The bytes only save time. They are used by the same code with the same settings, and anything else fits afresh, so they
are no part of the stored format.
"""

from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np

from lagrules.mining.forecast.drift import Drift
from lagrules.mining.forecast.forecaster import Forecaster
from lagrules.mining.forecast.levels import Gauge
from lagrules.mining.forecast.model import StateModel
from lagrules.mining.forecast.series import Baseline
from lagrules.mining.forecast.usual import UsualDay
from lagrules.models.packing import compress, decompress
from lagrules.models.settings import Settings

_CLASSES = {each.__name__: each for each in (Forecaster, StateModel, Gauge, Baseline, UsualDay, Drift)}
_DIGEST_BYTES = 16


def packed_weights(forecaster: Forecaster, settings: Settings) -> bytes:
    return _digest(settings) + compress(_plain(forecaster.without_rules()))


def unpacked_weights(packed: bytes, settings: Settings) -> Forecaster | None:
    """It has no rules until it is given them."""
    if not packed.startswith(_digest(settings)):
        return None
    forecaster: Forecaster = _revived(decompress(packed[_DIGEST_BYTES:]), settings)
    return forecaster.with_rules(())


def _digest(settings: Settings) -> bytes:
    values = repr([getattr(settings, name) for name in Settings.model_fields])
    return blake2b(values.encode(), digest_size=_DIGEST_BYTES, key=_digest_of_code()).digest()


@cache
def _digest_of_code() -> bytes:
    return blake2b(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))).digest()


def _plain(value: Any) -> tuple[str, Any]:
    """The name of its type, and its contents in the same form."""
    kind = type(value).__name__
    if isinstance(value, Settings):
        return "settings", None
    if kind in _CLASSES or kind == "dict":
        return kind, {name: _plain(each) for name, each in (vars(value) if kind in _CLASSES else value).items()}
    if kind == "list":
        return kind, [_plain(each) for each in value]
    return kind, value


def _revived(plain: tuple[str, Any], settings: Settings) -> Any:
    kind, contents = plain
    if kind == "settings":
        return settings
    if kind == "dict":
        return {name: _revived(each, settings) for name, each in contents.items()}
    if kind in _CLASSES:
        value = object.__new__(_CLASSES[kind])
        vars(value).update(_revived(("dict", contents), settings))
        return value
    if kind == "list":
        return [_revived(each, settings) for each in contents]
    return np.array(contents) if kind == "ndarray" else contents
