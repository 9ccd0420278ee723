"""Timing, and the rows of the report."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


def best_time(work: Callable[[], object], budget: float = 1.0, most: int = 5) -> float:
    """The shortest of up to `most` runs. After three, no more start once `budget` seconds are spent.

    The first may pay for memory that the system has yet to provide.
    """
    times: list[float] = []
    while len(times) < most and (len(times) < 3 or sum(times) < budget):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        del result
    return min(times)


def settle() -> None:
    """Keeps the garbage collector from charging one contender for the objects of another."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def timed(work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best_of_three(work: Callable[[], T]) -> tuple[float, T]:
    """For peers, which take seconds, and whose result is wanted."""
    settle()
    earlier = best_time(work, most=2)
    last, result = timed(work)
    return min(earlier, last), result


def duration(seconds: float) -> str:
    scale, unit = next((it for it in [(1, "s"), (1e-3, "ms")] if seconds >= it[0]), (1e-6, "µs"))
    return f"{seconds / scale:.3g} {unit}"


@dataclass
class Row:
    """One piece of work: our time beside the best peer's, or else a figure of our own."""

    work: str
    ours: float | str
    peer: str = ""
    theirs: float | None = None
    target: str = ""

    @property
    def ratio(self) -> float | None:
        return None if self.theirs is None or isinstance(self.ours, str) else self.theirs / self.ours

    def __str__(self) -> str:
        ours = self.ours if isinstance(self.ours, str) else duration(self.ours)
        peer = "" if self.theirs is None else f"{duration(self.theirs)} ({self.peer})"
        ratio = "" if self.ratio is None else f"{self.ratio:.{int(self.ratio < 100)}f}x"
        return f"| {self.work} | {ours} | {peer} | {ratio} | {self.target} |"


HEADING = "| Work | gribzarr | Best peer | Ratio | Target |\n|---|--:|--:|--:|--:|"
