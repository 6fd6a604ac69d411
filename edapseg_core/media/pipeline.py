"""Working through many items: ahead of time, in constant memory, and with a progress bar."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import track

from edapseg_core.runtime.backends.base import CORES

Item = TypeVar("Item")
Output = TypeVar("Output")

WORKERS = min(CORES, 8)


def progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """`items`, with a bar on a terminal."""
    console = Console(stderr=True)
    return track(
        items,
        escape(description),
        total,
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )


def stride_for(count: int, most: int) -> int:
    """The step that takes at most `most` of `count` items, evenly spread."""
    return max(1, math.ceil(count / most))


def prefetch(
    work: Callable[[Item], Output], items: Iterable[Item]
) -> Iterator[tuple[Item, "Future[Output]"]]:
    """Each item with its `work`, in order. The work runs in threads, a few items ahead."""
    pending: deque[tuple[Item, Future[Output]]] = deque()
    with ThreadPoolExecutor(WORKERS) as pool:
        for item in items:
            pending.append((item, pool.submit(work, item)))
            if len(pending) >= 2 * WORKERS:
                yield pending.popleft()
        yield from pending
