"""This module lets async code use a sync model, and sync code use an async one."""

from __future__ import annotations

import asyncio
import inspect
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Generator
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from hookengine.engine.sync_async import aside, awaited, settled
from hookengine.providers.model import Model, ModelRequest, ModelResponse

T = TypeVar("T")

_END: Any = object()
NO_RESPONSE = ModelResponse(incomplete="the stream gave no response")


def waited_for(value: T | Awaitable[T]) -> T:
    """Wait for the value, if it is awaitable, on a shared event loop.

    An async client keeps its connections open, so it needs the same loop each time.
    """
    if not inspect.isawaitable(value):
        return value
    loop, thread = _shared_loop(os.getpid())
    if threading.current_thread() is thread:
        return awaited(value)

    async def wait() -> Any:
        return await value

    running = asyncio.run_coroutine_threadsafe(wait(), loop)
    try:
        result: T = running.result()
    finally:
        running.cancel()
    return result


def answer_of(model: Model, request: ModelRequest, *, streams: bool) -> Generator[Any, None, None]:
    """Ask the model, and yield pieces of text and then the response."""
    if streams and hasattr(model, "stream"):
        return items_of(model.stream(request))
    return items_of(at_once(waited_for(model.respond(request))))


def at_once(response: ModelResponse) -> list[str | ModelResponse]:
    return [response.text, response] if response.text else [response]


def items_of(stream: Any) -> Generator[Any, None, None]:
    """Yield the items of a stream, and close it at the end.

    It may be sync or async, and may have to be awaited first.
    """
    stream = waited_for(stream)
    try:
        if hasattr(stream, "__aiter__"):
            iterator = aiter(stream)
            while (item := waited_for(anext(iterator, _END))) is not _END:
                yield item
        else:
            yield from stream
    finally:
        with suppress(RuntimeError):  # An interrupted async generator may still be running.
            waited_for(_close(stream))


async def aitems_of(stream: Any) -> AsyncGenerator[Any, None]:
    stream = await settled(stream)
    try:
        if hasattr(stream, "__aiter__"):
            async for item in stream:
                yield item
        elif isinstance(stream, list):
            for item in stream:
                yield item
        else:
            iterator = iter(stream)
            while (item := await aside(next, iterator, _END)) is not _END:
                yield item
    finally:
        with suppress(ValueError):  # After a cancellation, its thread may still be reading.
            await settled(_close(stream))


def _close(stream: Any) -> Any:
    close = getattr(stream, "aclose", None) or getattr(stream, "close", None)
    return close and close()


@cache
def _shared_loop(process: int) -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    """Return the shared event loop. Each process has its own, since a fork copies no thread."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="hookengine-models", daemon=True)
    thread.start()
    return loop, thread
