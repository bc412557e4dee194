"""A job's state as chunks in the changelog-backed table.

Chunks are written first, and count only once a transaction commits the manifest that names them. A write never touches
a key of the committed manifest, and each owner writes under an epoch of its own. So a crash between the two steps, or
a deposed owner that is still writing, cannot harm the checkpoint that stands.

A long history has many parts, and a commit changes few. So the list of them all is itself a part, the index, and a
manifest names only the index and what has changed since.
"""

from collections.abc import Mapping
from hashlib import blake2b
from secrets import token_hex

from lagrules.models.errors import LagrulesError
from lagrules.models.packing import compress, decompress

CHUNK_BYTES = 512 << 10
_INDEX = "index"
_GONE = "gone/"
"""Before the name of a part that the index has, and the checkpoint no longer."""

Parts = Mapping[str, bytes]
"""State in named parts. A part that has not changed since the last dump is the same object, and costs nothing."""

Chunks = tuple[tuple[str, bytes], ...]
"""The key and checksum of each chunk of a part."""

Manifest = Mapping[str, Chunks]


class DamagedCheckpointError(LagrulesError):
    """A chunk is missing, or is not what was written."""


def restore(manifest: Manifest, table: Mapping[str, bytes]) -> dict[str, bytes]:
    whole = _amended(_index_of(manifest, table), manifest)
    return {name: _read(chunks, table) for name, chunks in whole.items()}


class Checkpoints:
    """Plans one owner's writes for one job. Each plan must be committed before the next is made."""

    def __init__(
        self,
        job: str,
        committed: Manifest,
        table: Mapping[str, bytes],
        *,
        intact: bool = True,
        fixed: Parts | None = None,
    ) -> None:
        """No chunk of `committed` is used again unless it is known to be `intact`. Every checkpoint has `fixed`."""
        self._fixed = fixed or {}
        self._prefix = f"{job}/{token_hex(4)}"
        try:
            self._index = _index_of(committed, table)
        except DamagedCheckpointError:
            self._index, intact = {}, False
        self._committed = _amended(self._index, committed)
        self._index_chunks = committed.get(_INDEX, ())
        self._standing = _keys(self._committed) | _keys(committed)
        if not intact:
            self._committed, self._index, self._index_chunks = {}, {}, ()
        self._parts: Parts = {}
        self._keys = {key for key in table if key.startswith(f"{job}/")}
        self._repeated = 0
        """How many entries of manifests a new index would have saved."""

    def plan(self, parts: Parts) -> tuple[Manifest, list[tuple[str, bytes | None]]]:
        """The manifest of `parts`, and what to write to the changelog before it is committed."""
        parts, before = {**self._fixed, **parts}, self._committed
        written: dict[str, bytes] = {}
        whole = {
            name: before[name] if self._parts.get(name) is part else self._chunks(name, part, before.get(name), written)
            for name, part in parts.items()
        }
        manifest = self._shortened(whole, written)
        # Faust's recovery hangs on a changelog whose last record is cleaned away, so deletions go before live chunks.
        live = _keys(whole) | _keys(manifest)
        dead = self._keys - self._standing - live if written else set()
        self._keys = (self._keys - dead) | written.keys()
        self._committed, self._standing, self._parts = whole, live, parts
        return manifest, [*((key, None) for key in sorted(dead)), *written.items()]

    def _shortened(self, whole: Manifest, written: dict[str, bytes]) -> Manifest:
        """The index and what has changed since. It is made anew once going without has cost as much as that does."""
        changes = {name: chunks for name, chunks in whole.items() if chunks != self._index.get(name)}
        changes |= {_GONE + name: () for name in self._index if name not in whole}
        self._repeated += sum(chunks == self._committed.get(name, ()) for name, chunks in changes.items())
        if self._repeated > len(whole) or not self._index_chunks:
            self._index_chunks = self._chunks(_INDEX, compress(whole), self._index_chunks, written)
            self._index, self._repeated, changes = whole, 0, {}
        return {_INDEX: self._index_chunks, **changes}

    def _chunks(self, name: str, part: bytes, before: Chunks | None, written: dict[str, bytes]) -> Chunks:
        chunks = []
        for index, start in enumerate(range(0, len(part), CHUNK_BYTES)):
            chunk = part[start : start + CHUNK_BYTES]
            key, stored_checksum = before[index] if before and index < len(before) else ("", b"")
            checksum = _checksum(chunk)
            if checksum != stored_checksum:
                # Two keys take turns, so a part that changes at every commit leaves no trail of deletions.
                key = f"{self._prefix}/{name}/{index}{'b' if key.endswith('a') else 'a'}"
                written[key] = chunk
            chunks.append((key, checksum))
        return tuple(chunks)


def _index_of(manifest: Manifest, table: Mapping[str, bytes]) -> Manifest:
    """Format 1 has none."""
    return decompress(_read(manifest[_INDEX], table)) if _INDEX in manifest else {}


def _amended(index: Manifest, manifest: Manifest) -> Manifest:
    """The chunks of every part."""
    kept = {name: chunks for name, chunks in index.items() if _GONE + name not in manifest}
    return kept | {name: chunks for name, chunks in manifest.items() if name != _INDEX and not name.startswith(_GONE)}


def _read(chunks: Chunks, table: Mapping[str, bytes]) -> bytes:
    for key, checksum in chunks:
        if key not in table or _checksum(table[key]) != checksum:
            raise DamagedCheckpointError(f"chunk {key} of its checkpoint is {'damaged' if key in table else 'gone'}")
    return b"".join(table[key] for key, _ in chunks)


def _keys(manifest: Manifest) -> set[str]:
    return {key for chunks in manifest.values() for key, _ in chunks}


def _checksum(chunk: bytes) -> bytes:
    return blake2b(chunk, digest_size=12).digest()
