"""The user's minutes, counted across interruptions."""

import time
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from edapseg_core.storage import write_atomically

_SETTLING_STEPS = 10  # the first steps also choose kernels and start workers
_LEAST_STEPS = 2 * _SETTLING_STEPS


class Budget:
    def __init__(self, minutes: float, ledger: Path, started: float) -> None:
        """`started` is when this process began its work, by `time.monotonic`."""
        self.seconds, self._ledger = 60 * minutes, ledger
        self._origin = started - (float(ledger.read_text()) if ledger.is_file() else 0)

    @property
    def spent(self) -> float:
        return time.monotonic() - self._origin

    def book(self) -> None:
        """Called when work is safe on disk, so that work which an interruption loses is free."""
        write_atomically(self._ledger, str(self.spent).encode())


class Pace(Callback):
    """Keeps setting the number of steps, and so the learning rate's decay, to end on time."""

    def __init__(self, budget: Budget, until: float, most_steps: int) -> None:
        self.budget, self.until, self.most_steps = budget, until, most_steps
        self.steps = most_steps

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._first_step, self._clock = trainer.global_step + _SETTLING_STEPS, time.monotonic()
        trainer.fit_loop.epoch_loop.max_steps = max(self.steps, trainer.global_step + 1)

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        step, now = trainer.global_step, time.monotonic()
        if step <= self._first_step:
            self._clock = now
        else:
            rate = (step - self._first_step) / (now - self._clock)
            affordable = step + int(rate * (self.until - self.budget.spent))
            self.steps = min(self.most_steps, max(affordable, step + 1, _LEAST_STEPS))
            trainer.fit_loop.epoch_loop.max_steps = self.steps

    def state_dict(self) -> dict[str, int]:
        self.budget.book()
        return {"steps": self.steps}

    def load_state_dict(self, state_dict: dict[str, int]) -> None:
        self.steps = state_dict["steps"]
