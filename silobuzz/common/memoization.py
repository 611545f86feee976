"""Caches for pure functions of chat text. They retain no text, so erasure need not reach them."""

import functools
import hashlib
import threading
from collections.abc import Callable


class DigestCache[T]:
    """A thread-safe LRU cache that retains only a digest of the `repr` of each key.

    That `repr` must omit no field. A value must hold no text, and callers must not mutate it.
    """

    def __init__(self, entries_max: int) -> None:
        self._entries_max = entries_max
        self._values: dict[bytes, T] = {}
        self._lock = threading.Lock()

    def __getitem__(self, key: object) -> T:
        digest = _compute_digest(key)
        with self._lock:
            value = self._values[digest] = self._values.pop(digest)
            return value

    def __setitem__(self, key: object, value: T) -> None:
        digest = _compute_digest(key)
        with self._lock:
            self._values[digest] = value
            if len(self._values) > self._entries_max:
                del self._values[next(iter(self._values))]


def memoize_by_digest[**P, T](entries_max: int) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Like `lru_cache`, with a `DigestCache`."""

    def decorate_function(function: Callable[P, T]) -> Callable[P, T]:
        results = DigestCache[T](entries_max)

        @functools.wraps(function)
        def call_memoized(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                return results[args, kwargs]
            except KeyError:
                pass
            result = results[args, kwargs] = function(*args, **kwargs)
            return result

        return call_memoized

    return decorate_function


def _compute_digest(key: object) -> bytes:
    return hashlib.blake2b(repr(key).encode(), digest_size=16).digest()
