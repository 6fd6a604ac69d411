"""Working through many items: ahead of time, in constant memory, and with a progress bar."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import track

Item = TypeVar("Item")
Output = TypeVar("Output")

_SMALL_NETWORK = 10**10  # multiply-accumulates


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


def inference_threads(macs: int) -> int | None:
    """For a stream of frames. A small network is half of the work, beside decoding and encoding,
    and its threads would only spin waiting for each other if it took every core."""
    return max(1, (os.cpu_count() or 1) // 2) if macs < _SMALL_NETWORK else None


def prefetch(
    work: Callable[[Item], Output], items: Iterable[Item], workers: int | None = None
) -> Iterator[tuple[Item, "Future[Output]"]]:
    """Each item with its `work`, in order. The work runs in threads, a few items ahead."""
    workers = workers or min(os.cpu_count() or 1, 8) + 1  # one is usually waiting for the network
    pending: deque[tuple[Item, Future[Output]]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append((item, pool.submit(work, item)))
            if len(pending) > workers:
                yield pending.popleft()
        yield from pending
