"""Timing the pickling that a queue does, apart from its waiting on locks and pipes.

A queue's method finds its pickler among its module's globals. The same code, given a copy of those globals with the
pickler replaced, is timed for that one queue: no other traffic pays, and tracebacks are unchanged.
"""

from __future__ import annotations

from types import FunctionType, MethodType, SimpleNamespace

from shmtrace._native.writer import active, span
from shmtrace.hook_events import CATEGORY
from shmtrace.hooks.imports import hide

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    # Gives the number of a message's task, or None. It is called inside the span, so it may begin or end an arrow.
    Identify = Callable[[Any], int | None]


def _replacing(method: Any, name: str, wrap: Callable[[Any], Any]) -> Callable[..., Any] | None:
    function = getattr(method, "__func__", None)
    if type(function) is not FunctionType:
        return None
    theirs, used = function.__globals__, function.__code__.co_names
    if "_ForkingPickler" in used and "_ForkingPickler" in theirs:
        ours = {"_ForkingPickler": SimpleNamespace(**{name: wrap(getattr(theirs["_ForkingPickler"], name))})}
    elif name in used and name in theirs:  # loky
        ours = {name: wrap(theirs[name])}
    else:
        return None
    copy = FunctionType(function.__code__, theirs | ours, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return MethodType(copy, method.__self__)


def timing_dumps(method: Any, event: str, identify: Identify) -> Callable[..., Any] | None:
    """`method`, with a span around its pickling; None if it does none that can be seen."""

    def wrap(dumps: Any) -> Any:
        def timed(message: Any, /, **options: Any) -> Any:
            try:
                with span(event, category=CATEGORY) as pickling:
                    pickling.set(task=identify(message))
                    data = dumps(message, **options)
                    pickling.set(bytes=len(data))
                    return data
            except BaseException as error:
                hide(error)
                raise

        return timed

    return _replacing(method, "dumps", wrap)


def timing_loads(method: Any, event: str, identify: Identify) -> Callable[..., Any] | None:
    """`method`, with a span around its unpickling; None if it does none that can be seen."""

    def wrap(loads: Any) -> Any:
        def timed(data: Any) -> Any:
            try:
                if not active(1, CATEGORY):
                    return loads(data)
                with span(event, category=CATEGORY, bytes=len(data)) as unpickling:
                    message = loads(data)
                    unpickling.set(task=identify(message))
                    return message
            except BaseException as error:
                hide(error)
                raise

        return timed

    return _replacing(method, "loads", wrap)
