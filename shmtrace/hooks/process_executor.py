"""`ProcessPoolExecutor`, and loky's, alone or inside joblib. A task's index is the executor's own number for it."""

from __future__ import annotations

import weakref
from collections import deque
from functools import partial

from shmtrace._native.writer import active, flow_in, span
from shmtrace.hook_events import CATEGORY, FLOW, FROM_WORKER, PICKLE_TASK, UNPICKLE_RESULT
from shmtrace.hooks.functions import error_name
from shmtrace.hooks.futures import watch_submit
from shmtrace.hooks.imports import hide
from shmtrace.hooks.owner import Owner
from shmtrace.hooks.patching import after, around
from shmtrace.hooks.pickling import wrapping
from shmtrace.hooks.processes import TICKETS, WORKERS, terminating, ticket_by_queue
from shmtrace.hooks.worker import Worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

    from shmtrace.hooks.processes import Args, Ticket


class _Outbox(deque["Any"]):
    """The buffer of a call queue. Its feeder thread pickles a task between taking it from here and sending it."""

    def __init__(self, pool: int, send_bytes: Any) -> None:
        self._pool, self._send_bytes = pool, send_bytes
        self._pickling: Any = None

    def popleft(self) -> Any:
        item = deque.popleft(self)
        if active(1, CATEGORY) and hasattr(item, "work_id"):
            self._pickling = span(PICKLE_TASK, category=CATEGORY, task=self._pool + item.work_id).__enter__()
        return item

    def pickled(self, **outcome: int | str) -> None:
        pickling, self._pickling = self._pickling, None
        if pickling is not None:
            pickling.set(**outcome)
            pickling.end()

    def send_bytes(self, data: Any) -> None:
        if self._pickling is not None:
            self.pickled(bytes=len(data))
        try:
            self._send_bytes(data)
        except BaseException as error:
            hide(error)
            raise


def _unpickling(pool: int, loads: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def unpickle(data: Any) -> Any:
        try:
            if not active(1, CATEGORY):
                return loads(data)
            with span(UNPICKLE_RESULT, category=CATEGORY) as unpickling:
                message = loads(data)
                if hasattr(message, "work_id"):
                    unpickling.set(task=pool + message.work_id)
                    flow_in(pool + message.work_id | FROM_WORKER, FLOW, category=CATEGORY)
                return message
        except BaseException as error:
            hide(error)
            raise

    return unpickle


def _made(executor: Any) -> None:
    library = type(executor).__module__.partition(".")[0]
    owner = Owner(library if library in ("joblib", "loky") else type(executor).__name__, executor._max_workers)
    pool, calls, reader = owner.pool, executor._call_queue, executor._result_queue._reader

    # Bound weakly: in a cycle, the reader would keep its descriptor open until the next garbage collection.
    if receive := wrapping("loads", partial(_unpickling, pool), reader.recv, weakref.proxy(reader)):
        reader.recv = receive
    calls._buffer = _Outbox(pool, calls._send_bytes)
    calls._send_bytes = calls._buffer.send_bytes
    TICKETS[calls] = (pool,)
    executor._shmtrace = owner


def _pickling_failed(calls: Any, error: BaseException, _: Any) -> None:
    if type(calls._buffer) is _Outbox:
        calls._buffer.pickled(error=type(error).__name__)


def _read_error(result: Any) -> str | None:
    return None if result.exception is None else error_name(result.exception)


def _equip(args: Args, ticket: Ticket, launch_ns: int) -> Args:
    def read_task(item: Any) -> tuple[int, Any, Any]:
        return ticket[0] + item.work_id, item.fn, item.args

    return *Worker(ticket[0], launch_ns).watch(args[0], args[1], read_task, _read_error), *args[2:]


def patch(module: ModuleType) -> None:
    WORKERS[module._process_worker] = ticket_by_queue, _equip
    after(module.ProcessPoolExecutor, "__init__", _made)
    around(module._SafeQueue, "_on_queue_feeder_error", _pickling_failed)
    watch_submit(
        module.ProcessPoolExecutor, module._WorkItem, lambda executor, owner: owner.pool + executor._queue_count
    )


def patch_loky(module: ModuleType) -> None:
    patch(module)
    around(module, "kill_process_tree", terminating)


def patch_reusable_loky(module: ModuleType) -> None:
    def resized(executor: Any) -> None:
        if owner := getattr(executor, "_shmtrace", None):
            owner.announce(executor._max_workers)

    after(module._ReusablePoolExecutor, "_resize", resized)
