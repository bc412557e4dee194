"""Keeps a worker's memory near what it uses. A fit needs hundreds of megabytes for a moment, and glibc would keep them.

Other C libraries lack these calls, and do not need them.
"""

import ctypes

_LIBC = ctypes.CDLL(None)
_M_ARENA_MAX = -8


def share_free_memory() -> None:
    """Otherwise up to eight threads a core each keep what they have freed. Call it before any has started."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_ARENA_MAX, 2)


def return_free_memory() -> None:
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
