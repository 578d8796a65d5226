"""Call a host's function, sync or async, from either kind of code.

Logic that must work both ways is written once, as a generator that yields each such call. `drive`
and `adrive` make the call, and send back its value or throw in its exception.

asyncio is imported only where it is used, because a hook process never needs it.
"""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Generator
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Work(NamedTuple):
    """A call that may block, or may be async."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    # Tells a function that runs in a thread to stop.
    on_cancel: Callable[[], None] | None = None

    def do(self) -> Any:
        return awaited(self.function(*self.arguments))


Steps = Generator[Work, Any, T]


def drive(steps: Steps[T]) -> T:
    resume: Callable[[Any], Work] = steps.send
    value: Any = None
    while True:
        try:
            work = resume(value)
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            resume, value = steps.send, work.do()
        except BaseException as error:
            resume, value = steps.throw, _throwable(error)


async def adrive(steps: Steps[T]) -> T:
    resume: Callable[[Any], Work] = steps.send
    value: Any = None
    while True:
        try:
            work = resume(value)
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            resume, value = (
                steps.send,
                await off_the_loop(work.function, *work.arguments, on_cancel=work.on_cancel),
            )
        except BaseException as error:
            resume, value = steps.throw, _throwable(error)


def _throwable(error: BaseException) -> BaseException:
    """To a generator, these two mean that it is to end."""
    is_special = isinstance(error, StopIteration | GeneratorExit)
    return RuntimeError(repr(error)) if is_special else error


def awaited(value: T | Awaitable[T]) -> T:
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
