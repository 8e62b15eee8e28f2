"""The decorator `shmtrace.traced`. Every traced process imports this, so it imports late."""

from __future__ import annotations

from shmtrace._native.writer import Traced, span

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Callable, Generator
    from typing import Any, TypeVar, overload

    Function = TypeVar("Function", bound=Callable[..., Any])
    Wrap = Callable[[Callable[..., Any], Callable[[], span]], Callable[..., Any]]

# As in inspect, which is slow to import.
_GENERATOR, _COROUTINE, _ITERABLE_COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200


def _plain(function: Callable[..., Any], new_span: Callable[[], span]) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with new_span():
            return function(*args, **kwargs)

    return wrapper


def _coroutine(function: Callable[..., Any], new_span: Callable[[], span]) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with new_span():
            return await function(*args, **kwargs)

    return wrapper


def _generator(function: Callable[..., Any], new_span: Callable[[], span]) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with new_span() as running:
            try:
                return (yield from function(*args, **kwargs))
            except GeneratorExit:  # its consumer has had enough, which is no error
                running.end()
                raise

    return wrapper


def _async_generator(function: Callable[..., Any], new_span: Callable[[], span]) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with new_span() as running:
            inner = function(*args, **kwargs)
            resumed = inner.asend(None)
            while True:
                try:
                    value = await resumed
                except StopAsyncIteration:
                    return
                try:
                    resumed = inner.asend((yield value))
                except GeneratorExit:
                    await inner.aclose()
                    running.end()
                    raise
                except BaseException as error:
                    resumed = inner.athrow(error)

    return wrapper


_WRAPS: dict[int, Wrap] = {_GENERATOR: _generator, _COROUTINE: _coroutine, _ASYNC_GENERATOR: _async_generator}


def _trace(function: Any, name: str | None, level: int, category: str | None) -> Any:
    import functools
    import types

    if isinstance(function, staticmethod | classmethod):
        return type(function)(_trace(function.__func__, name, level, category))
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"traced takes a function or a name, not {function!r}")
    inner = function
    while isinstance(inner, functools.partial):
        inner = inner.func
    if name is None:
        name = getattr(inner, "__qualname__", type(inner).__qualname__)
    flags = getattr(getattr(inner, "__code__", None), "co_flags", 0)
    wrap = _WRAPS.get(flags & (_GENERATOR | _COROUTINE | _ASYNC_GENERATOR), _plain)
    wrapper = functools.wraps(function)(wrap(function, functools.partial(span, name, level=level, category=category)))
    if wrap is _plain:
        return Traced(function, wrapper, name, level, category)
    return types.coroutine(wrapper) if flags & _ITERABLE_COROUTINE else wrapper


if TYPE_CHECKING:

    @overload
    def traced(function: Function, /, *, level: int = 1, category: str | None = None) -> Function: ...
    @overload
    def traced(
        name: str | None = None, /, *, level: int = 1, category: str | None = None
    ) -> Callable[[Function], Function]: ...


def traced(name: Any = None, /, *, level: int = 1, category: str | None = None) -> Any:
    """Record a span for each call: `@traced`, or `@traced("name", level=2)`. The default name is `__qualname__`.

    The span of a coroutine or a generator lasts from when it first runs until it finishes.
    """
    span("", level=level, category=category)  # a wrong level is refused now, and not at each call
    if name is None or isinstance(name, str):
        return lambda function: _trace(function, name, level, category)
    return _trace(name, None, level, category)
