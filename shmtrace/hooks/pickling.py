"""Getting between a queue and its pickler, so as to time pickling apart from waiting on locks and pipes.

A queue's method finds its pickler among its module's globals. The same code, given a copy of those globals with the
pickler wrapped, is hooked for that one queue: no other traffic pays, and tracebacks are unchanged.
"""

from __future__ import annotations

from functools import partial
from types import FunctionType, MethodType, SimpleNamespace

from shmtrace.hooks.imports import hide

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Wrap = Callable[[Callable[[Any], Any]], Callable[[Any], Any]]


def _with_options(wrap: Wrap, dumps: Any) -> Callable[..., Any]:
    def wrapped(message: Any, **options: Any) -> Any:
        try:
            return wrap(partial(dumps, **options))(message)
        except BaseException as error:
            hide(error)
            raise

    return wrapped


def with_globals(function: Any, **replaced: Any) -> Callable[..., Any]:
    """Keep the copy in a variable or an attribute while it runs. Free-threaded CPython 3.14 takes a function that only
    its own frame refers to for garbage, and empties its globals in mid-call.
    """
    # Code keeps what it has learned of its globals, so each set of them gets a copy.
    code, scope = function.__code__.replace(), function.__globals__ | replaced
    copy = FunctionType(code, scope, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def wrapping_in(name: str, wrap: Wrap, function: Any) -> Callable[..., Any] | None:
    """`function`, with `wrap` around the `dumps` or the `loads` that it calls; None if that cannot be seen."""
    if type(function) is not FunctionType:
        return None
    theirs, used = function.__globals__, function.__code__.co_names
    if "_ForkingPickler" in used and "_ForkingPickler" in theirs:
        pickler = SimpleNamespace(**{name: wrap(getattr(theirs["_ForkingPickler"], name))})
        return with_globals(function, _ForkingPickler=pickler)
    if name in used and name in theirs:  # loky
        return with_globals(function, **{name: _with_options(wrap, theirs[name])})
    return None


def wrapping(name: str, wrap: Wrap, method: Any, bound_to: Any = None) -> Callable[..., Any] | None:
    """The same for a bound method."""
    function = wrapping_in(name, wrap, getattr(method, "__func__", None))
    return function and MethodType(function, method.__self__ if bound_to is None else bound_to)
