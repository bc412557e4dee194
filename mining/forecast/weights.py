"""A fitted forecaster as bytes, so that a worker that takes over hundreds of groups need not fit them all first.

The bytes only save time. They are used by the same code with the same settings, and anything else fits afresh, so they
are no part of the stored format.
"""

from collections.abc import Mapping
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
# A larger array is a part of its own, whose bytes it shares. So the weights are in memory only once.
_MOST_INLINE_BYTES = 1 << 15
# It is taken now, since an upgrade may replace the files under a running worker.
_CODE_DIGEST = blake2b(b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))).digest()


def stored_weights(forecaster: Forecaster, settings: Settings) -> dict[str, bytes]:
    arrays: dict[str, bytes] = {}
    head = compress(_plain(forecaster.without_rules(), arrays))
    return {"digest": _digest(settings), "head": head, **arrays}


def loaded_weights(parts: Mapping[str, bytes], settings: Settings) -> Forecaster | None:
    """It has no rules until it is given them."""
    if parts["digest"] != _digest(settings):
        return None
    forecaster: Forecaster = _revived(decompress(parts["head"]), parts, settings)
    return forecaster.with_rules(())


def _digest(settings: Settings) -> bytes:
    values = repr([getattr(settings, name) for name in Settings.model_fields])
    return blake2b(values.encode(), digest_size=16, key=_CODE_DIGEST).digest()


def _plain(value: Any, arrays: dict[str, bytes]) -> tuple[str, Any]:
    """What kind of value it is, and its contents in the same form. Large arrays are added to `arrays`."""
    kind = type(value).__name__
    if isinstance(value, Settings):
        return "settings", None
    if kind in _CLASSES:
        return kind, _plain(vars(value), arrays)
    if kind == "dict":
        return kind, {name: _plain(each, arrays) for name, each in value.items()}
    if kind == "list":
        return kind, [_plain(each, arrays) for each in value]
    if kind == "ndarray" and value.nbytes > _MOST_INLINE_BYTES:
        name = str(len(arrays))
        arrays[name] = value.tobytes()
        return "part", (name, value.dtype.str, value.shape)
    return kind, value


def _revived(plain: tuple[str, Any], parts: Mapping[str, bytes], settings: Settings) -> Any:
    kind, contents = plain
    if kind == "settings":
        return settings
    if kind in _CLASSES:
        value = object.__new__(_CLASSES[kind])
        vars(value).update(_revived(contents, parts, settings))
        return value
    if kind == "dict":
        return {name: _revived(each, parts, settings) for name, each in contents.items()}
    if kind == "list":
        return [_revived(each, parts, settings) for each in contents]
    if kind == "part":
        name, dtype, shape = contents
        return np.frombuffer(parts[name], dtype).reshape(shape)
    return contents
