"""What a worker records, whatever the kind of pool."""

from __future__ import annotations

import os
from functools import partial
from time import monotonic_ns, thread_time_ns
from types import FunctionType

from shmtrace._native.writer import active, flow_from, flow_in, span
from shmtrace.hook_events import CATEGORY, FLOW, FROM_WORKER, PICKLE_RESULT, RUN, START_UP, TO_WORKER, UNPICKLE_TASK
from shmtrace.hooks.functions import describe
from shmtrace.hooks.imports import hide
from shmtrace.hooks.patching import MISFIT, Proxy, guarded, misfit
from shmtrace.hooks.pickling import wrapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    ReadTask = Callable[[Any], tuple[int, Any, Any]]  # a message's task number, function and arguments
    ReadError = Callable[[Any], str | None]  # the type of a result's exception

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
        self.task: int | None = None  # the latest, if it was recorded
        self.running: Any = None
        self.starting: Any = span(START_UP, category=CATEGORY, pool=pool, launch_ns=launch_ns).__enter__()
        self._is_thread = is_thread
        self._reading = 0, 0, 0
        self._function = self._event = ""

    def ready(self) -> None:
        if self.starting is not None:
            self.starting.end()
            self.starting = None

    def begin(self, task: int, function: Any, args: Any) -> None:
        if self.task is None:
            self._reading = self._read()
        self.task = task
        name = function.__qualname__ if type(function) is FunctionType else describe(function, args)[0]
        if name is not self._function:  # the writer knows a name by its address
            self._function, self._event = name, RUN + name
        self.running = span(self._event, category=CATEGORY, index=task - self.pool, pool=self.pool).__enter__()
        flow_in(task | TO_WORKER, FLOW, category=CATEGORY)

    def finish(self, error: str | None, sent_back: bool = True) -> None:
        running, before = self.running, self._reading
        self.running = None
        if error is not None:
            running.set(error=error)
        if monotonic_ns() > before[0]:
            self._reading = now = self._read()
            running.set(cpu_ns=now[1] - before[1], core_wait_ns=now[2] - before[2])
        if sent_back and self.task is not None:
            flow_from(self.task | FROM_WORKER, FLOW, category=CATEGORY)
        running.end()

    def _read(self) -> tuple[int, int, int]:
        """When the next reading is due, and this thread's time on a core and waiting for one."""
        # Reading a file lets go of the GIL, which would change how a pool of threads takes turns.
        return monotonic_ns() + _READING_EVERY_NS, thread_time_ns(), 0 if self._is_thread else _core_wait_ns()

    def watch(self, tasks: Any, results: Any, read_task: ReadTask, read_error: ReadError) -> tuple[Proxy, Proxy]:
        """Stand-ins for a worker's two queues. A task runs from when it is got until its result is put."""
        get = wrapping("loads", partial(self._unpickling, read_task), tasks.get, _FirstUse(tasks, self.ready))
        put = wrapping("dumps", partial(self._putting, read_error, True), results.put)
        return (
            Proxy(tasks, get=get or self._getting(read_task, tasks.get)),
            Proxy(results, put=put or self._putting(read_error, False, results.put)),
        )

    def _unpickling(self, read_task: ReadTask, loads: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def unpickle(data: Any) -> Any:
            try:
                if not active(1, CATEGORY):
                    self.task = None
                    return loads(data)
                with span(UNPICKLE_TASK, category=CATEGORY, bytes=len(data)) as unpickling:
                    message = loads(data)
                    if message is not None:
                        try:
                            task, function, args = read_task(message)
                            unpickling.set(task=task)
                            unpickling.end()
                            self.begin(task, function, args)
                        except MISFIT as error:
                            misfit("a pool's worker", error)
                    return message
            except BaseException as error:
                hide(error)
                raise

        return unpickle

    def _getting(self, read_task: ReadTask, plain_get: Callable[..., Any]) -> Callable[..., Any]:
        def get(*args: Any, **kwargs: Any) -> Any:
            try:
                self.ready()
                message = plain_get(*args, **kwargs)
            except BaseException as error:
                hide(error)
                raise
            if message is not None and active(1, CATEGORY):
                guarded("a pool's worker", lambda: self.begin(*read_task(message)))
            else:
                self.task = None
            return message

        return get

    def _putting(self, read_error: ReadError, pickles: bool, pass_on: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def put(message: Any) -> Any:
            try:
                if self.task is None or type(message) is int:  # a worker that leaves sends its pid
                    return pass_on(message)
                if self.running is not None:  # else its result would not pickle, and this message says so
                    try:
                        self.finish(read_error(message))
                    except MISFIT as error:
                        self.finish(None)
                        misfit("a pool's worker", error)
                if not pickles:
                    return pass_on(message)
                with span(PICKLE_RESULT, category=CATEGORY, task=self.task) as pickling:
                    data = pass_on(message)
                    pickling.set(bytes=len(data))
                    return data
            except BaseException as error:
                hide(error)
                raise

        return put


class _FirstUse:
    """A queue as its own `get` sees it. It tells when that first runs, and costs nothing from then on."""

    def __init__(self, queue: Any, tell: Callable[[], None]) -> None:
        self._queue, self._tell = queue, tell

    def __getattr__(self, name: str) -> Any:
        self._tell()
        setattr(self, name, value := getattr(self._queue, name))
        return value
