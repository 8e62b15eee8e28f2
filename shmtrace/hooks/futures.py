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


class _Map:
    """A call of an executor's `map`. All its chunks share one `partial`."""

    def __init__(self, runner: Any, args: Any) -> None:
        self.function, self.items = describe(runner, args)[0], 0
        self._watch = weakref.ref(runner, partial(_maps.pop, id(runner)))


_maps: dict[int, _Map] = {}  # by the id of that partial, while it lives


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
        if type(function) is partial and getattr(function.func, "__name__", None) == "_process_chunk":
            call = _maps.get(id(function)) or _maps.setdefault(id(function), _Map(function, args))
            first, call.items = call.items, call.items + len(args[0])
            if active(1, CATEGORY):
                owner.submit(task, call.function, first_item=first, items=call.items - first)
        elif active(1, CATEGORY):
            name, items = describe(function, args)
            place = joblib_place(function)
            owner.submit(task, name, **(place | {"items": items} if place else place))

    around(executor_class, "submit", submitting)
    after(item_class, "__init__", made)


def patch(module: ModuleType) -> None:
    def cancelling(future: Any) -> None:
        if future._state == module.CANCELLED and (task := future.__dict__.get("_shmtrace")):
            instant(CANCEL, category=CATEGORY, task=task)

    after(module.Future, "cancel", cancelling)
