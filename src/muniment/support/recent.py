"""What a running process has worked out lately, kept up to a size."""

from collections.abc import Callable, Hashable
from threading import Condition
from typing import Any, TypeVar, cast

from cachetools import LRUCache, cached

T = TypeVar("T")
_LIMIT, _LEAST = 1 << 30, 1 << 16


class Recent:
    """A cache: call it with a name and a way to make the thing. Threads that want the same thing wait for one."""

    def __init__(self, limit: int | None = _LIMIT) -> None:
        """With no `limit` in bytes, it keeps everything."""
        self._cache = LRUCache[Hashable, Any](limit, _weight) if limit else dict[Hashable, Any]()
        self._get = cached(self._cache, lambda name, _: name, condition=Condition())(lambda _, make: make())

    def __call__(self, name: Hashable, make: Callable[[], T]) -> T:
        return cast(T, self._get(name, make))


def _weight(value: object) -> int:
    return min(max(getattr(value, "nbytes", 0), _LEAST), _LIMIT * 3 // 4)
