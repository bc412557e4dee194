"""What glibc does with freed memory. A fit needs hundreds of megabytes for a moment, and a worker would keep them.

Other C libraries lack these calls, and do not need them.
"""

import ctypes

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def reuse_freed_memory() -> None:
    """Otherwise most large arrays get fresh pages from the system, which costs more than filling them."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 96 << 20)


def share_free_memory() -> None:
    """Otherwise up to eight threads a core each keep what they have freed. Call it before any has started."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_ARENA_MAX, 2)


def return_free_memory() -> None:
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
