"""`multiprocessing.Pool` and `ThreadPool`.

A task's message begins with the number of its job, which a worker sends back unread. On the way out that number is
exchanged for the task's own, and on the way in the job's is put back. This happens at level 0 too, so that tasks
already in the pipe are known when the level is raised.
"""

from __future__ import annotations

import threading
import weakref
from functools import partial
from time import monotonic_ns
from types import FunctionType

from shmtrace._native.writer import active, instant, pickled, unpickled
from shmtrace.hook_events import (
    CALL,
    CATEGORY,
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
from shmtrace.hooks.pickling import wrapping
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
_chunk_runners: set[object] = set()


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


def _sending(
    owner: Owner, results: dict[int, Any], jobs: dict[int, int], event: str, pass_on: Callable[[Any], Any]
) -> Callable[[Any], Any]:
    """`pass_on` pickles a message, or else, where that cannot be seen, sends it."""

    pool = owner.pool

    def send(message: Any) -> Any:
        task = None
        try:
            if message is not None:
                try:
                    job, i, function, args, kwargs = message
                    first = results[job]._shmtrace
                    if type(first) is int:  # one submit covers all the chunks of a map, and begins only one arrow
                        task, way = first + i, i and TO_WORKER
                    else:
                        task, way = first.submit(owner, i, function, args), 0
                except KeyError:
                    pass  # nobody waits for it any more
                except MISFIT as error:
                    misfit("Pool's task handler", error)
            if task is None:
                return pass_on(message)
            jobs[task] = job
            return pickled(event, pool, way, pass_on, (task, i, function, args, kwargs))
        except BaseException as error:
            hide(error)
            if task is not None:
                jobs.pop(task, None)
            raise

    return send


def _receiving(pool: int, jobs: dict[int, int], event: str, loads: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def receive(data: Any) -> Any:
        try:
            message = unpickled(event, pool, FROM_WORKER, None, loads, data)
        except BaseException as error:
            hide(error)
            raise
        if message is None or message[0] not in jobs:
            return message
        return jobs.pop(message[0]), message[1], message[2]

    return receive


def _ends(owner: Owner, put: Any, get: Any, results: dict[int, Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """What the pool's own threads send tasks and receive results with."""
    jobs: dict[int, int] = {}  # of the tasks that are out
    sending, receiving = partial(_sending, owner, results, jobs), partial(_receiving, owner.pool, jobs)
    received = receiving(RECEIVE, lambda message: message)

    def receive() -> Any:
        try:
            return received(get())
        except BaseException as error:
            hide(error)
            raise

    return (
        wrapping("dumps", partial(sending, PICKLE_TASK), put) or sending(SEND, put),
        wrapping("loads", partial(receiving, UNPICKLE_RESULT), get) or receive,
    )


def _populating(pool: Any) -> None:
    """The first moment at which every subclass has made its queues, and no thread or worker has been given them."""
    if pool._state == "INIT":
        owner = Owner(type(pool).__name__, pool._processes)
        TICKETS[pool._inqueue] = (owner.pool,)
        results: Any = weakref.proxy(pool._cache)  # it holds a pipe; without the GIL only a collection frees a hook
        pool._quick_put, pool._quick_get = _ends(owner, pool._quick_put, pool._quick_get, results)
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
    task, _, function, args, _ = message
    if type(function) is FunctionType and function in _chunk_runners:
        return task, args[0][0], ()
    return task, function, args


def _read_error(message: Any) -> str | None:
    succeeded, value = message[2]
    if succeeded and (type(value) is list or not is_wrapped_error(value)):  # joblib returns its errors
        return None
    return error_name(value)


def _equip(args: Args, ticket: Ticket, launch_ns: int, *, is_thread: bool = False) -> Args:
    worker = Worker(ticket[0], launch_ns, is_thread=is_thread)
    return *worker.watch(args[0], args[1], _read_task, _read_error), *args[2:]


def patch(module: ModuleType) -> None:
    _chunk_runners.update((module.mapstar, module.starmapstar))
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
