"""A thread that always takes the newest item, so that the executor stays free to listen."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class NewestFirst(Generic[Item]):
    def __init__(self, work: Callable[[Item], None]) -> None:
        self._work, self._changed = work, threading.Condition()
        self._waiting: Item | None = None
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="segmenter", daemon=True)
        self._thread.start()

    def offer(self, item: Item) -> bool:
        """Whether `item` replaced one that was still waiting."""
        with self._changed:
            replaced, self._waiting = self._waiting is not None, item
            self._changed.notify()
        return replaced

    def stop(self, timeout: float) -> bool:
        """Whether the thread ended in time. Building an engine cannot be interrupted."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def _run(self) -> None:
        while (item := self._next()) is not None:
            self._work(item)

    def _next(self) -> Item | None:
        with self._changed:
            self._changed.wait_for(lambda: self._stopping or self._waiting is not None)
            item, self._waiting = self._waiting, None
            return None if self._stopping else item
