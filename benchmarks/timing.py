"""Timing contenders side by side."""

import timeit

import numpy as np


def interleaved(contenders: dict, rounds: int, calls: int) -> None:
    """Prints each one's median, and its ratio to the first's."""
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            run()  # warms the caches
            times[name] += timeit.repeat(run, number=1, repeat=calls)
    medians = {name: 1000 * np.median(values) for name, values in times.items()}
    for name, median in medians.items():
        print(f"| {name} | {median:.1f} ms | {median / next(iter(medians.values())):.2f}x |")
