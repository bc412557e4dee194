"""The msgpack encoding of stored state and inner topics, with NumPy arrays as an extension type."""

import zlib
from collections.abc import Mapping
from typing import Any

import msgpack
import numpy as np
from cramjam import zstd
from numpy.typing import NDArray

_ARRAY = 1
_DECIMAL_SCALES = 1, 10, 100, 1000, 10_000
_NAN = np.iinfo(np.int16).min
_SAMPLED_NUMBERS = 64


def pack(value: object) -> bytes:
    packed: bytes = msgpack.packb(value, default=_pack_array)
    return packed


def unpack(packed: bytes) -> Any:
    """Sequences come back as tuples, and arrays read-only."""
    return msgpack.unpackb(packed, ext_hook=_unpack_array, use_list=False, strict_map_key=False)


def compress(value: object) -> bytes:
    return bytes(zstd.compress(pack(value), 1))


def decompress(part: bytes) -> Any:
    return unpack(zlib.decompress(part) if is_zlib(part) else bytes(zstd.decompress(part)))


def is_zlib(part: bytes) -> bool:
    """Whether format 1 compressed it."""
    return part.startswith(b"\x78")


def in_planes(numbers: NDArray[np.floating]) -> tuple[object, ...]:
    """`numbers` without loss, in a form that compresses well: a speed with one decimal then takes about a byte.

    Short decimals become whole numbers. Then all first bytes go together, all second bytes, and so on.

    >>> of_planes(*in_planes(np.array([[61.5, np.nan], [7.1, -3]]))).tolist()
    [[61.5, nan], [7.1, -3.0]]
    """
    flat, scale = numbers.ravel(), 0
    for tried in _DECIMAL_SCALES:
        if _whole(flat[:_SAMPLED_NUMBERS], tried) is not None and (whole := _whole(flat, tried)) is not None:
            flat, scale = whole, tried
            break
    return numbers.dtype.str, numbers.shape, scale, flat.view(np.uint8).reshape(-1, flat.itemsize).T


def of_planes(dtype: str, shape: tuple[int, ...], scale: int, planes: NDArray[np.uint8]) -> NDArray[Any]:
    flat = np.stack(list(planes), axis=1).view(np.int16 if scale else dtype).reshape(shape)
    return _decimals(flat, scale, np.dtype(dtype)) if scale else flat


def nest(folder: str, parts: Mapping[str, bytes]) -> dict[str, bytes]:
    """Named parts of state, renamed so that they can be stored beside others."""
    return {f"{folder}/{name}": part for name, part in parts.items()}


def unnest(folder: str, parts: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name.removeprefix(f"{folder}/"): part for name, part in parts.items() if name.startswith(f"{folder}/")}


def _whole(numbers: NDArray[Any], scale: int) -> NDArray[Any] | None:
    """`numbers` times `scale` in two bytes each, if that loses nothing."""
    with np.errstate(over="ignore", invalid="ignore"):
        whole = np.rint(numbers * scale).astype(np.int16)
    whole[absent := np.isnan(numbers)] = _NAN
    return whole if ((_decimals(whole, scale, numbers.dtype) == numbers) | absent).all() else None


def _decimals(whole: NDArray[np.int16], scale: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    numbers = whole.astype(dtype)
    numbers /= scale
    numbers[whole == _NAN] = np.nan
    return numbers


def _pack_array(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return msgpack.ExtType(_ARRAY, msgpack.packb((value.dtype.str, value.shape, value.tobytes())))
    raise TypeError(f"cannot pack a {type(value).__name__}")


def _unpack_array(code: int, packed: bytes) -> object:
    dtype, shape, data = msgpack.unpackb(packed)
    return np.frombuffer(data, dtype).reshape(shape)
