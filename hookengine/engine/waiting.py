"""Call a host's function, sync or async, from either kind of code.

asyncio is imported only where it is used, because a hook process never needs it.
"""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

T = TypeVar("T")


def resolved(value: T | Awaitable[T]) -> T:
    """The value, waited for if need be, from code that is not async."""
    if not inspect.isawaitable(value):
        return value
    import asyncio
    import contextvars
    from concurrent.futures import ThreadPoolExecutor

    async def wait() -> Any:
        return await value

    result: T
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        result = asyncio.run(wait())
        return result
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(contextvars.copy_context().run, lambda: asyncio.run(wait())).result()
    return result


async def off_the_loop(
    function: Callable[..., Any], *args: Any, on_cancel: Callable[[], None] | None = None
) -> Any:
    """Await an async function, or run a blocking one in a thread."""
    import asyncio

    if inspect.iscoroutinefunction(function):
        return await function(*args)
    work = asyncio.ensure_future(asyncio.to_thread(_catching_exit, function, *args))
    try:
        value = await asyncio.shield(work)
    except asyncio.CancelledError:
        work.add_done_callback(lambda done: done.cancelled() or done.exception())
        if on_cancel is not None:
            on_cancel()
            await asyncio.wait([work], timeout=1)
        raise
    return await value if inspect.isawaitable(value) else value


def _catching_exit(function: Callable[..., T], *args: Any) -> T:
    try:
        return function(*args)
    except (SystemExit, StopIteration) as error:
        # In a task the first would stop the event loop, and the second would hang it.
        raise RuntimeError(repr(error)) from error
