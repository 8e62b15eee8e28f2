"""What a worker records, whatever the kind of pool."""

from __future__ import annotations

import os
from time import monotonic_ns, thread_time_ns

from shmtrace._native.writer import active, flow_from, flow_in, span
from shmtrace.hook_events import CATEGORY, FLOW, FROM_WORKER, PICKLE_RESULT, RUN, START_UP, TO_WORKER, UNPICKLE_TASK
from shmtrace.hooks.functions import describe
from shmtrace.hooks.imports import hide
from shmtrace.hooks.patching import MISFIT, Proxy, misfit
from shmtrace.hooks.pickling import timing_dumps, timing_loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_READING_EVERY_NS = 20_000_000


def _core_wait_ns() -> int:
    """How long this thread has been ready to run, with no core free for it."""
    try:
        descriptor = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        try:
            return int(os.read(descriptor, 100).split()[1])
        finally:
            os.close(descriptor)
    except OSError:
        return 0


class Worker:
    """Made on the worker's own thread, before its initializer runs."""

    def __init__(self, pool: int, launch_ns: int = 0, *, is_thread: bool = False) -> None:
        self.pool = pool
        self.task: int | None = None
        self.running: Any = None
        self.starting: Any = span(START_UP, category=CATEGORY, pool=pool, launch_ns=launch_ns).__enter__()
        self._is_thread = is_thread
        self._reading: tuple[int, int, int] | None = None

    def ready(self) -> None:
        self.starting.end()
        self.starting = None

    def begin(self, task: int, function: Any, args: Any) -> None:
        if self._reading is None or self.task is None:
            self._reading = self._read()
        self.task = task
        name = RUN + describe(function, args)[0]
        self.running = span(name, category=CATEGORY, index=task - self.pool, pool=self.pool).__enter__()
        flow_in(task | TO_WORKER, FLOW, category=CATEGORY)

    def finish(self, error: str | None, *, sent_back: bool = True) -> None:
        running, self.running, before = self.running, None, self._reading
        if error is not None:
            running.set(error=error)
        if before is not None and monotonic_ns() - before[0] > _READING_EVERY_NS:
            self._reading = now = self._read()
            running.set(cpu_ns=now[1] - before[1], core_wait_ns=now[2] - before[2])
        if sent_back and self.task is not None:
            flow_from(self.task | FROM_WORKER, FLOW, category=CATEGORY)
        running.end()

    def _read(self) -> tuple[int, int, int]:
        # Reading a file lets go of the GIL, which would change how a pool of threads takes turns.
        return monotonic_ns(), thread_time_ns(), 0 if self._is_thread else _core_wait_ns()

    def watch(
        self,
        tasks: Any,
        results: Any,
        read_task: Callable[[Any], tuple[int, Any, Any]],
        read_error: Callable[[Any], str | None],
    ) -> tuple[Proxy, Proxy]:
        """Stand-ins for a worker's two queues. A task runs from when it is got until its result is put.

        `read_task` gives a message's task number, function and arguments; `read_error`, the type of a result's error.
        """

        def identify(message: Any) -> int | None:
            try:
                return None if message is None else read_task(message)[0]
            except MISFIT:
                return None

        plain_put = results.put
        timed_put = timing_dumps(plain_put, PICKLE_RESULT, lambda _: self.task) or plain_put
        timed_get = timing_loads(tasks.get, UNPICKLE_TASK, identify) or tasks.get

        def get(*args: Any, **kwargs: Any) -> Any:
            try:
                if self.starting is not None:
                    self.ready()
                message = timed_get(*args, **kwargs)
            except BaseException as error:
                hide(error)
                raise
            if message is not None and active(1, CATEGORY):
                try:
                    self.begin(*read_task(message))
                except MISFIT as error:
                    misfit("a pool's worker", error)
            else:
                self.task = None
            return message

        def put(message: Any) -> None:
            if self.running is not None:
                try:
                    self.finish(read_error(message))
                except MISFIT as error:
                    self.finish(None)
                    misfit("a pool's worker", error)
            try:
                if self.task is None or type(message) is int:  # a worker that leaves sends its pid
                    plain_put(message)
                else:
                    timed_put(message)
            except BaseException as error:
                hide(error)
                raise

        return Proxy(tasks, get=get), Proxy(results, put=put)
