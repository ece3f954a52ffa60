"""Ends a wait that takes too long: by a socket's time-out, or by cancelling an await where none can."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TypeVar

T = TypeVar("T")

SHORTEST_TIMEOUT = 0.001  # 0 would make the socket non-blocking, which fails with another error


def shortest_timeout(deadline: float | None, *limits: float | None) -> float:
    """For a socket: the time left until `deadline`, or the least of `limits` that are set."""
    left = deadline and max(deadline - monotonic(), SHORTEST_TIMEOUT)
    return min(filter(None, (left, *limits)))


async def read_within(seconds: float, awaitable: Awaitable[T], make_error: Callable[[], Exception]) -> T:
    """`within` for a transport's own work. That leaves no cancel scope open, so trio can end it too."""
    if seconds == math.inf:
        return await awaitable
    if asyncio._get_running_loop():
        return await within(seconds, awaitable, make_error)
    import anyio

    with anyio.move_on_after(seconds):
        return await awaitable
    raise make_error()


async def within(
    seconds: float,
    awaitable: Awaitable[T],
    make_error: Callable[[], Exception],
    applies: Callable[[], bool] = lambda: True,
) -> T:
    """Raise `make_error()` after `seconds`, if the limit still `applies` then. Needs asyncio to act."""
    loop = asyncio._get_running_loop()
    if loop is None:
        return await awaitable
    try:
        async with asyncio.timeout(None) as limit:
            timer = loop.call_later(seconds, lambda: limit.reschedule(0) if applies() else None)
            try:
                return await awaitable
            finally:
                timer.cancel()
    except TimeoutError:
        if limit.expired():
            raise make_error() from None
        raise
