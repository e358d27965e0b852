"""One body of code for a store's blocking client and its asynchronous one.

A wrapper's logic is a coroutine that reaches its client only through `call` and `entered`. Under
`finish`, those never wait, so the coroutine runs to its end with no event loop.
"""

import asyncio
import functools
import inspect
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

from pinproof._errors import PinproofError

_P = ParamSpec("_P")
_T = TypeVar("_T")
_thread = threading.local()
_is_uninterrupted = ContextVar("is_uninterrupted", default=False)


def is_blocking() -> bool:
    return getattr(_thread, "is_blocking", False)


@contextmanager
def _mode(*, blocks: bool) -> Iterator[None]:
    before, _thread.is_blocking = is_blocking(), blocks
    try:
        yield
    finally:
        _thread.is_blocking = before


def _needs_async() -> PinproofError:
    return PinproofError(
        "INVALID_ARGUMENT", "the client is asynchronous; use the async wrapper or method"
    )


async def call(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """What `function` gives. On an event loop, one that blocks is run on a thread."""
    if is_blocking():
        with _mode(blocks=False):
            result = function(*args, **options)
        if inspect.iscoroutine(result):
            result.close()
            raise _needs_async()
        return result
    if not _is_uninterrupted.get():
        return await _on_loop(function, args, options)
    task = asyncio.ensure_future(_on_loop(function, args, options))
    try:
        return await asyncio.shield(task)
    finally:
        while not task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([task])


async def _on_loop(function: Callable[..., Any], args: Any, options: Any) -> Any:
    if inspect.iscoroutinefunction(function):
        return await function(*args, **options)
    result = await asyncio.to_thread(function, *args, **options)
    return await result if inspect.isawaitable(result) else result


@contextmanager
def uninterrupted(is_on: bool) -> Iterator[None]:
    """Within it, a task that is cancelled first waits for the `call` that it has begun."""
    token = _is_uninterrupted.set(is_on)
    try:
        yield
    finally:
        _is_uninterrupted.reset(token)


async def pause(seconds: float) -> None:
    if is_blocking():
        time.sleep(seconds)
    else:
        await asyncio.sleep(seconds)


@asynccontextmanager
async def entered(manager: Any) -> AsyncIterator[Any]:
    """`manager`, which may be for `with` or for `async with`."""
    if not hasattr(manager, "__aenter__"):
        with manager as value:
            yield value
    elif is_blocking():
        raise _needs_async()
    else:
        async with manager as value:
            yield value


def finish(work: Coroutine[Any, Any, _T]) -> _T:
    try:
        with _mode(blocks=True):
            work.send(None)
    except StopIteration as end:
        result: _T = end.value
        return result
    work.close()
    raise _needs_async()


def blocking(method: Callable[_P, Coroutine[Any, Any, _T]]) -> Callable[_P, _T]:
    """The blocking form of `method`."""

    @functools.wraps(method)
    def run(*args: _P.args, **options: _P.kwargs) -> _T:
        return finish(method(*args, **options))

    return run


def by_name(function: Callable[..., Any], args: tuple[Any, ...]) -> dict[str, Any]:
    """`args`, as keyword arguments of `function`."""
    return dict(inspect.signature(function).bind_partial(*args).arguments) if args else {}
