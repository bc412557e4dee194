"""Numba's cache of compiled kernels, on a disk that may be read-only or full.

Numba passes over a folder that it cannot write to, even one that holds the kernels, and raises if it finds no other.
"""

# mypy: allow-untyped-calls
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching
from numba.core.dispatcher import Dispatcher
from numba.core.runtime.nrt import rtsys


class _Given(caching.UserProvidedCacheLocator):
    """`NUMBA_CACHE_DIR`, if it can be written or has been filled beforehand."""

    def ensure_cache_path(self) -> None:
        Path(self.get_cache_path()).mkdir(parents=True, exist_ok=True)


class _LastResort(caching.InTreeCacheLocator):
    """Beside the source, where there may be something to read."""

    def ensure_cache_path(self) -> None:
        pass


class _Implementation(caching.CompileResultCacheImpl):
    _locator_classes = [_Given, *caching.CompileResultCacheImpl._locator_classes, _LastResort]  # noqa: RUF012


class _Cache(caching.FunctionCache):
    _impl_class: Any = _Implementation

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import all that it can compile, which takes far longer than loading any kernel."""
        rtsys.initialize(target_context)
        with suppress(OSError):
            return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def keep_on_disk(kernel: Callable[..., Any]) -> None:
    """What `cache=True` does. With the JIT off, a kernel is a plain function."""
    if isinstance(kernel, Dispatcher):
        vars(kernel)["_cache"] = _Cache(kernel.py_func)
