"""Overlapping decoding and encoding with inference, in constant memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Output = TypeVar("Output")
# Passes items through while it shows a bar with their description and number.
Progress = Callable[[Iterable[Any], str, int | None], Iterable[Any]]


def prefetch(
    work: Callable[[Item], Output], items: Iterable[Item], workers: int | None = None
) -> Iterator[tuple[Item, "Future[Output]"]]:
    """Each item with its `work`, in order. The work runs in threads, a few items ahead."""
    workers = workers or min(os.cpu_count() or 1, 8)
    pending: deque[tuple[Item, Future[Output]]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append((item, pool.submit(work, item)))
            if len(pending) > workers:
                yield pending.popleft()
        yield from pending
