"""Items that are written one after another, as baskets: those of Python lists, and the words of lines of text.

Making an object of each item and looking it up costs more than all the mining. So a kernel numbers the items by their
bytes, and msgspec writes lists out for it as msgpack, in one call.
"""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.mining.bits import ONE, SCRAMBLE, Bitmap, kernel, popcount
from lagrules.mining.flows.sets import Baskets, Ints, Items, Names, Sets
from lagrules.models.errors import InputError

JOINING_SPACE = "\x7f"
"""Stands for a space within a word."""

_TABLE_FULL = -1
_ALL_ONES = np.uint64(2**64 - 1)
_EXPECTED = "each transaction must be a list, tuple or set of strings or whole numbers"
_PADDING = bytes(8)
"""Lets eight bytes be read from any position, and ends the last word."""

_HEAD, _TAIL, _AT, _SIZE = range(4)
"""What is known of an item: its first and last eight bytes, which are all of most, and where it is first written."""

_SPACE = 0x20
"""This and every lower byte parts words."""
_EACH_BYTE = np.uint64(0x0101010101010101)

_SHORT_STRING = 0xA0
"""A msgpack string of under 32 bytes starts with this plus its length."""
# By the first byte of another msgpack value: its size without the length that follows, and that length's size.
_ITEM_SIZE, _LENGTH_SIZE = np.zeros(256, np.uint8), np.zeros(256, np.uint8)
_ITEM_SIZE[:0x80] = _ITEM_SIZE[0xE0:] = 1
_ITEM_SIZE[0xCC:0xD4] = 2 * [2, 3, 5, 9]
_ITEM_SIZE[0xD9:0xDC] = 2, 3, 5
_LENGTH_SIZE[0xD9:0xDE] = 1, 2, 4, 2, 4


def from_lists(transactions: Iterable[Iterable[Any]]) -> Baskets:
    """Number the items of `transactions`. Where the frequent ones mix numbers and strings, all are named as strings."""
    rows = transactions if isinstance(transactions, list) else list(transactions)
    try:
        packed = msgspec.msgpack.encode([rows, _PADDING], enc_hook=_plain)
    except (TypeError, OverflowError, UnicodeError) as error:
        raise InputError(f"{_EXPECTED}: {error}") from None
    records, spans = _numbered(packed, np.ones(len(rows), np.int64), np.empty(0, np.int64))
    if (sound := len(records.counts)) < len(rows):
        raise InputError(f"transaction {sound + 1} is {rows[sound]!r:.80}, but {_EXPECTED}")

    def names(items: Ints) -> Names:
        values = [msgspec.msgpack.decode(packed[at : at + size]) for at, size in spans[items].tolist()]
        return values if all(isinstance(value, int) and value < 2**63 for value in values) else list(map(str, values))

    return Baskets(records, len(spans), names)


def from_lines(lines: pl.Series, counts: Ints) -> Baskets:
    """Number the words of `lines`, each of which stands for so many records.

    >>> baskets = from_lines(pl.Series(["b  a", None, "a\\u2003é"]), np.ones(3, np.int64))
    >>> baskets.records.sizes.tolist(), baskets.names(np.arange(baskets.width))
    ([2, 0, 2], ['b', 'a', 'é'])
    """

    def joined(lines: pl.Series) -> bytes:
        return bytes(lines.extend_constant(_PADDING.decode(), 1).str.join(" ").cast(pl.Binary)[0])

    lines = lines.fill_null("")
    if not (text := joined(lines)).isascii():
        text = joined(lines := lines.str.replace_all(r"\s", " "))
    line_ends = (lines.str.len_bytes().to_numpy() + 1).cumsum(dtype=np.int64) - 1
    records, spans = _numbered(text, counts, line_ends)

    def names(items: Ints) -> Names:
        return [text[at : at + size].decode().replace(JOINING_SPACE, " ") for at, size in spans[items].tolist()]

    return Baskets(records, len(spans), names)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return str(value) if isinstance(value, str) else list(value)


def _numbered(written: bytes, counts: Ints, line_ends: Ints) -> tuple[Sets, NDArray[np.uint64]]:
    """The rows up to the first that is not sound, and where each item is first written, with its size."""
    octets = np.frombuffer(written, np.uint8)
    # The eight bytes from every position on, so that most items are read in one step.
    words: Bitmap = np.ndarray(len(written) - 7, "<u8", written, strides=(1,))
    records = Sets(np.zeros(len(counts) + 1, np.int64), np.empty(len(written), np.int32), counts)
    # A table that proves too small costs a pass, while one that is mostly empty costs next to nothing.
    for bits in range(max(13, len(written).bit_length() - 6), 36, 3):
        known = np.empty((1 << bits - 1, 4), np.uint64)
        sound, width = _number_items(octets, words, line_ends, records, np.zeros(1 << bits, np.int32), bits, known)
        if sound != _TABLE_FULL:
            break
    return records.part(0, sound), known[:width, _AT:]


@kernel
def _length(octets: NDArray[np.uint8], at: np.int64) -> int:
    """The length that follows the first byte of the msgpack value at `at`, or 0 if its kind has none."""
    length = 0
    for byte in range(_LENGTH_SIZE[octets[at]]):
        length = length << 8 | int(octets[at + 1 + byte])
    return length


@kernel
def _before_space(word: np.uint64) -> int:
    """How many of the eight bytes come before the first that parts words."""
    high_bits = _EACH_BYTE << np.uint64(7)
    # With its high bit set, a byte borrows from no other.
    spaces = ~((word | high_bits) - _EACH_BYTE * np.uint64(_SPACE + 1)) & ~word & high_bits
    return popcount((spaces - ONE) & ~spaces & high_bits) if spaces else 8


@kernel
def _number_items(
    octets: NDArray[np.uint8], words: Bitmap, line_ends: Ints, records: Sets, table: Items, bits: int, known: Bitmap
) -> tuple[int, int]:
    """Fill `records` and `known`, from text if it has `line_ends`. Gives how many rows were sound, and of items."""
    offsets, items, counts = records
    is_text = len(line_ends) > 0
    at, end, width = np.int64(0) if is_text else 2 + np.int64(_LENGTH_SIZE[octets[1]]), 0, 0
    for row in range(len(counts)):
        if is_text:
            most = line_ends[row] - at
        else:
            kind = np.int64(octets[at])
            if kind >> 4 != 0x9 and kind >> 1 != 0xDC >> 1:
                return row, width
            most = _length(octets, at) if _LENGTH_SIZE[kind] else kind & 0xF
            at += 1 + np.int64(_LENGTH_SIZE[kind])
        for _ in range(most):
            if is_text:
                while octets[np.uint64(at)] <= _SPACE and at < line_ends[row]:
                    at += 1
                if at == line_ends[row]:
                    break
                size = part = np.int64(_before_space(words[np.uint64(at)]))
                while part == 8:
                    part = np.int64(_before_space(words[np.uint64(at + size)]))
                    size += part
            else:
                kind = np.int64(octets[np.uint64(at)])
                # Finding the next item is what takes the time, so a short string's size is not looked up.
                size = kind - _SHORT_STRING + 1
                if not 1 <= size <= 32:
                    if _ITEM_SIZE[kind] == 0:
                        return row, width
                    size = np.int64(_ITEM_SIZE[kind]) + _length(octets, at)
            head, tail = words[np.uint64(at)], np.uint64(0)
            if size < 8:
                head &= _ALL_ONES >> np.uint64(64 - 8 * size)
                digest = head * SCRAMBLE
            else:
                digest, tail = head * SCRAMBLE, words[np.uint64(at + size - 8)]
                for step in range(8, size - 8, 8):
                    digest = (digest ^ (digest >> np.uint64(32)) ^ words[np.uint64(at + step)]) * SCRAMBLE
                digest = (digest ^ (digest >> np.uint64(32)) ^ tail) * SCRAMBLE
            slot = digest >> np.uint64(64 - bits)
            item = table[slot] - 1
            while item >= 0:
                own = np.uint64(item)
                if known[own, _HEAD] == head:
                    # A short item's head tells its size: msgpack starts with that, and no word has a zero byte.
                    if size < 8:
                        break
                    same = known[own, _TAIL] == tail and known[own, _SIZE] == np.uint64(size)
                    for step in range(8, size - 8, 8):
                        same = same and words[known[own, _AT] + np.uint64(step)] == words[np.uint64(at + step)]
                    if same:
                        break
                slot = (slot + ONE) & np.uint64(len(table) - 1)
                item = table[slot] - 1
            if item < 0:
                if width == len(known):
                    return _TABLE_FULL, width
                known[width, _HEAD], known[width, _TAIL], known[width, _AT], known[width, _SIZE] = head, tail, at, size
                item, width = width, width + 1
                table[slot] = width
            items[np.uint64(end)] = item
            at, end = at + size, end + 1
        offsets[row + 1] = end
    return len(counts), width
