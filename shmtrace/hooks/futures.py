"""What executors of threads, executors of processes and loky have in common: submitting and cancelling."""

from __future__ import annotations

import threading
import weakref
from functools import partial

from shmtrace._native.writer import active, instant
from shmtrace.hook_events import CANCEL, CATEGORY
from shmtrace.hooks.functions import describe, joblib_place
from shmtrace.hooks.owner import Owner, note_made_too_early
from shmtrace.hooks.patching import after, around

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any


class _Submitting(threading.local):
    executor: Callable[[], Any] | None = None


_submitting = _Submitting()


def call_of(item: Any) -> tuple[Any, Any]:
    """The function and the arguments of a work item."""
    return (item.fn, item.args) if hasattr(item, "fn") else (item.task[0], item.task[1])


def _first_item(function: Any, args: Any) -> int | None:
    """All the chunks of one `map` share one `partial`, which counts their items."""
    if type(function) is not partial or getattr(function.func, "__name__", None) != "_process_chunk":
        return None
    first = _items_so_far.get(function, 0)
    _items_so_far[function] = first + len(args[0])
    return first


_items_so_far: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def watch_submit(executor_class: type, item_class: type, number: Callable[[Any, Owner], int]) -> None:
    """Record each task when its work item is made: under the executor's lock, and before any worker can have it."""

    def submitting(executor: Any, /, *_: Any, **__: Any) -> None:
        _submitting.executor = weakref.ref(executor)

    def made(item: Any) -> None:
        reference, _submitting.executor = _submitting.executor, None
        executor = reference and reference()
        if executor is None:
            return
        try:
            owner = executor._shmtrace
        except AttributeError:
            owner = executor._shmtrace = None
            note_made_too_early(executor)
        if owner is None:
            return
        task = item.future._shmtrace = number(executor, owner)
        function, args = call_of(item)
        first = _first_item(function, args)
        if active(1, CATEGORY):
            name, items = describe(function, args)
            place = joblib_place(function) if first is None else {"first_item": first}
            owner.submit(task, name, **(place | {"items": items} if place else place))

    around(executor_class, "submit", submitting)
    after(item_class, "__init__", made)


def patch(module: ModuleType) -> None:
    def cancelling(future: Any) -> None:
        if future._state == module.CANCELLED and (task := future.__dict__.get("_shmtrace")):
            instant(CANCEL, category=CATEGORY, task=task)

    after(module.Future, "cancel", cancelling)
