"""Runs a job's computing step on a worker thread, and the rest on the main one."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import qt

from OrganMotionLib.errors import Cancelled
from OrganMotionLib.job import Job, Progress

HANDOVER_S = 0.015
OnEnd = Callable[[Callable[[], Any]], None]


class _Run:
    def __init__(self, job: Job, on_end: OnEnd, pool: ThreadPoolExecutor) -> None:
        self.on_end, self.cancelled, self.state = on_end, False, (0.0, "")
        self._write = job.write
        self.future: Future = pool.submit(job.compute, Progress(self._hear))

    def finish(self) -> Any:
        if self.cancelled:
            raise Cancelled
        return self._write(self.future.result())

    def _hear(self, fraction: float, text: str) -> None:
        if self.cancelled:
            raise Cancelled
        self.state = fraction, text


class JobRunner:
    """One job at a time. Slicer holds the GIL while it idles, so a timer hands it to the worker by waiting on it.

    A cancelled job frees the panel at once. Its worker may be deep in a library, and stops at its next report.
    """

    def __init__(self, on_progress: Callable[[float, str], None]) -> None:
        self._on_progress, self._pool, self.busy = on_progress, ThreadPoolExecutor(1), False
        self._run: _Run | None = None
        self._timer = qt.QTimer()
        self._timer.timeout.connect(self._poll)

    @property
    def is_working(self) -> bool:
        return self._run is not None

    def start(self, job: Job, on_end: OnEnd) -> None:
        """`on_end` gets a function that writes the results and returns them, or raises what ended the job."""
        assert not self.busy
        self._run, self.busy = _Run(job, on_end, self._pool), True
        self._timer.start(0)

    def cancel(self) -> None:
        if self._run:
            self._run.cancelled = True

    def close(self) -> None:
        self.cancel()
        self._timer.stop()
        self._pool.shutdown()
        self._run, self.busy = None, False

    def _poll(self) -> None:
        run = self._run
        assert run is not None
        if done := wait([run.future], HANDOVER_S).done:
            self._timer.stop()
            self._run = None
        if self.busy and (done or run.cancelled):
            self.busy = False
            run.on_end(run.finish)
        elif self.busy:
            self._on_progress(*run.state)
