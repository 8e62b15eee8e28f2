"""`multiprocessing.Pool` and `ThreadPool`.

A task's message begins with the number of its job, which a worker sends back unread. On the way out that number is
exchanged for the task's own, and on the way in the job's is put back. This happens at level 0 too, so that tasks
already in the pipe are known when the level is raised.
"""

from __future__ import annotations

import threading
from time import monotonic_ns

from shmtrace._native.writer import active, flow_from, flow_in, instant, span
from shmtrace.hook_events import (
    CALL,
    CATEGORY,
    FLOW,
    FROM_WORKER,
    PICKLE_TASK,
    RECEIVE,
    SEND,
    TO_WORKER,
    UNPICKLE_RESULT,
)
from shmtrace.hooks.functions import describe, error_name, is_wrapped_error, joblib_place
from shmtrace.hooks.imports import hide
from shmtrace.hooks.owner import Owner, note_made_too_early, random_number
from shmtrace.hooks.patching import MISFIT, after, around, misfit
from shmtrace.hooks.pickling import timing_dumps, timing_loads
from shmtrace.hooks.processes import TICKETS, WORKERS, ticket_by_queue
from shmtrace.hooks.worker import Worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

    from shmtrace.hooks.processes import Args, Ticket


class _Calling(threading.local):
    """What this thread's call of `apply_async` or `map` is for, until the call makes its result object."""

    call: tuple[str, dict[str, int], int] | None = None


_calling = _Calling()


class _Stream:
    """A call of `imap`. Its tasks are submitted one by one, as the pool's own thread draws them from the iterable."""

    def __init__(self) -> None:
        self.call = random_number()
        self.chunk = 1
        instant(CALL, category=CATEGORY, call=self.call)

    def submit(self, owner: Owner, i: int, function: Any, args: Any) -> int:
        task = owner.take(1)
        if i == 0:
            self.chunk = describe(function, args)[1]
        if active(1, CATEGORY):
            name, items = describe(function, args)
            owner.submit(task, name, items=items, first_item=i * self.chunk, call=self.call)
        return task


def _sending(owner: Owner, put: Any, results: dict[int, Any], jobs: dict[int, int]) -> Callable[[Any], None]:
    needs_arrow = False  # one submit covers all the chunks of a map, and begins only the first one's arrow

    def identify(message: Any) -> int:
        task: int = message[0]
        if needs_arrow:
            flow_from(task | TO_WORKER, FLOW, category=CATEGORY)
        return task

    timed_put = timing_dumps(put, PICKLE_TASK, identify)

    def send(message: Any) -> None:
        nonlocal needs_arrow
        way = put
        if message is not None:
            try:
                job, i, function, args, kwargs = message
                first = results[job]._shmtrace
                is_stream = type(first) is _Stream
                task = first.submit(owner, i, function, args) if is_stream else first + i
            except KeyError:
                pass  # nobody waits for it any more
            except MISFIT as error:
                misfit("Pool's task handler", error)
            else:
                jobs[task] = job
                message = (task, i, function, args, kwargs)
                if active(1, CATEGORY):
                    needs_arrow = i > 0 and not is_stream
                    if timed_put is not None:
                        way = timed_put
                    elif needs_arrow:
                        with span(SEND, category=CATEGORY, task=task):
                            identify(message)
        try:
            way(message)
        except BaseException as error:
            hide(error)
            if jobs and message is not None:
                jobs.pop(message[0], None)
            raise

    return send


def _receiving(get: Any, jobs: dict[int, int]) -> Callable[[], Any]:
    def identify(message: Any) -> int | None:
        if message is None or not jobs:
            return None
        task: int = message[0]
        flow_in(task | FROM_WORKER, FLOW, category=CATEGORY)
        return task

    timed_get = timing_loads(get, UNPICKLE_RESULT, identify)
    way = timed_get or get

    def receive() -> Any:
        try:
            message = way()
        except BaseException as error:
            hide(error)
            raise
        if message is None or not jobs:
            return message
        task = message[0]
        if timed_get is None and active(1, CATEGORY):
            with span(RECEIVE, category=CATEGORY, task=task):
                identify(message)
        return (jobs.pop(task, task), *message[1:])

    return receive


def _populating(pool: Any) -> None:
    """The first moment at which every subclass has made its queues, and no thread or worker has been given them."""
    if pool._state == "INIT":
        owner = Owner(type(pool).__name__, pool._processes)
        jobs: dict[int, int] = {}  # of the tasks that are out
        ends = _sending(owner, pool._quick_put, pool._cache, jobs), _receiving(pool._quick_get, jobs)
        TICKETS[pool._inqueue] = (owner.pool,)
        pool._quick_put, pool._quick_get = ends
        pool._shmtrace = owner


def _owner(pool: Any) -> Owner | None:
    try:
        owner: Owner | None = pool._shmtrace
    except AttributeError:
        owner = pool._shmtrace = None
        note_made_too_early(pool)
    return owner


def _called(_: Any, func: Any = None, *__: Any, **___: Any) -> None:
    _calling.call = None
    if active(1, CATEGORY):
        name, items = describe(func, ())
        place = joblib_place(func)
        _calling.call = name, place | {"items": items} if place else place, monotonic_ns()


def _applied(result: Any) -> None:
    if type(result).__name__ == "ApplyResult" and (owner := _owner(result._pool)):
        result._shmtrace = owner.take(1)
        if call := _calling.call:
            owner.submit(result._shmtrace, call[0], **call[1])


def _mapped(result: Any) -> None:
    if (tasks := result._number_left) and (owner := _owner(result._pool)):
        result._shmtrace = owner.take(tasks)
        if call := _calling.call:
            sizes = {"tasks": tasks, "chunk": int(result._chunksize), "items": len(result._value), "first_item": 0}
            owner.submit(result._shmtrace, call[0], **sizes, read_ns=monotonic_ns() - call[2])


def _streamed(result: Any) -> None:
    if _owner(result._pool):
        result._shmtrace = _Stream()


def _read_task(message: Any) -> tuple[int, Any, Any]:
    return message[0], message[2], message[3]


def _read_error(message: Any) -> str | None:
    succeeded, value = message[2]
    return None if succeeded and not is_wrapped_error(value) else error_name(value)  # joblib returns its errors


def _equip(args: Args, ticket: Ticket, launch_ns: int, *, is_thread: bool = False) -> Args:
    worker = Worker(ticket[0], launch_ns, is_thread=is_thread)
    return *worker.watch(args[0], args[1], _read_task, _read_error), *args[2:]


def patch(module: ModuleType) -> None:
    WORKERS[module.worker] = ticket_by_queue, _equip
    around(module.Pool, "_repopulate_pool", _populating)
    around(module.Pool, "apply_async", _called)
    around(module.Pool, "_map_async", _called)
    after(module.ApplyResult, "__init__", _applied)
    after(module.MapResult, "__init__", _mapped)
    after(module.IMapIterator, "__init__", _streamed)


def patch_threads(module: ModuleType) -> None:
    def running(thread: Any) -> None:
        if any(thread._target is function for function in list(WORKERS)) and (ticket := ticket_by_queue(thread._args)):
            thread._args = _equip(thread._args, ticket, 0, is_thread=True)

    around(module.DummyProcess, "run", running)
