"""A logic call in three steps: read the scene, compute without it, write to it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Progress:
    """Reports how far a step has come. The listener cancels the job by raising `Cancelled`."""

    listener: Callable[[float, str], None] | None = None
    start: float = 0.0
    end: float = 1.0
    text: str = ""

    def __call__(self, fraction: float) -> None:
        if self.listener:
            self.listener(self._overall(fraction), self.text)

    def part(self, start: float, end: float, text: str = "") -> Progress:
        part = Progress(self.listener, self._overall(start), self._overall(end), text or self.text)
        part(0)
        return part

    def parts(self, sizes: int | Sequence[float]) -> Iterator[Progress]:
        """One after another: so many equal ones, or one as long as each size."""
        ends = list(accumulate([1] * sizes if isinstance(sizes, int) else sizes, initial=0))
        return (self.part(start / ends[-1], end / ends[-1]) for start, end in pairwise(ends))

    def side_by_side(self, sizes: Sequence[float]) -> list[Progress]:
        """Parts that run at once, on several threads."""
        done, total = [0.0] * len(sizes), sum(sizes)

        def hear(number: int, fraction: float, _text: str) -> None:
            done[number] = fraction * sizes[number]
            self(sum(done) / total)

        return [Progress(partial(hear, number)) for number in range(len(sizes))]

    def _overall(self, fraction: float) -> float:
        return self.start + fraction * (self.end - self.start)


SILENT = Progress()


@dataclass(frozen=True)
class Job(Generic[Result]):
    """What is left to do once the scene has been read. Only `compute` may run on a worker thread."""

    compute: Callable[[Progress], Any]
    write: Callable[[Any], Result]

    def run(self, progress: Progress = SILENT) -> Result:
        return self.write(self.compute(progress))
