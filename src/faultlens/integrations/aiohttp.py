"""aiohttp, for the requests of google-genai alone, whose async client prefers it to httpx."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Awaitable
from time import monotonic
from types import ModuleType
from typing import Any

from faultlens.attempts.cutoff import within
from faultlens.attempts.exchange import Exchange
from faultlens.attempts.requests import begin_exchange, split_url
from faultlens.attempts.scope import current_scope
from faultlens.integrations import genai
from faultlens.integrations.seams import Function, Seam, Seams
from faultlens.safety import contained


class _Content:
    """Stands in for a response's `content`: shows each chunk to the attempt, and passes it on unchanged."""

    def __init__(self, library: ModuleType, content: Any, exchange: Exchange) -> None:
        self._library = library
        self._content = content
        self._exchange = exchange

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_content"), name)

    def __del__(self) -> None:
        self._exchange.leave()

    def iter_any(self) -> AsyncIterator[bytes]:
        read = functools.partial(self._observe, self._content.readany)
        chunks: AsyncIterator[bytes] = self._library.streams.AsyncStreamIterator(read)
        return chunks

    def readany(self) -> Awaitable[bytes]:
        return self._observe(self._content.readany)

    def read(self, n: int = -1) -> Awaitable[bytes]:
        return self._observe(self._content.read, n)

    def set_exception(self, *causes: BaseException) -> None:
        """How the response says that it has been closed or released."""
        self._exchange.leave()
        self._content.set_exception(*causes)

    async def _observe(self, read: Function, *arguments: int) -> bytes:
        exchange = self._exchange
        watch, governor = exchange.watch, exchange.governor
        reading = read(*arguments)
        if watch:
            watch.waiting_since = monotonic()
            if governor and governor.stall_timeout and not governor.closed:
                reading = within(governor.stall_timeout, reading, self._timed_out)
        try:
            chunk: bytes = await reading
        except BaseException as error:
            exchange.broke(error)
            raise
        exchange.reader.feed(chunk)
        if self._content.at_eof():
            exchange.drained()
        return chunk

    def _timed_out(self) -> Exception:
        error: Exception = self._library.SocketTimeoutError("Timeout on reading data from socket")
        return error


def install(library: ModuleType, seams: Seams) -> None:
    seams.patch(library.ClientSession, "_request", functools.partial(_wrap_request, library))


def _wrap_request(library: ModuleType, seam: Seam) -> Function:
    async def request(session: Any, /, *args: Any, **kwargs: Any) -> Any:
        scope = current_scope()
        if scope is None or scope.retrier != genai.NAME or not seam.live:
            return await seam.original(session, *args, **kwargs)
        if scope.governor:
            scope.governor.refuse_if_late()
        exchange = _begin(*args, **kwargs)
        try:
            response = await seam.original(session, *args, **kwargs)
        except BaseException as error:
            if exchange:
                exchange.broke(error)
            raise
        if exchange:
            _watch(library, response, exchange)
        return response

    return request


@contained
def _begin(method: str, str_or_url: object, **_: object) -> Exchange | None:
    # An httpx transport that is built on aiohttp has begun the attempt already.
    scope = current_scope()
    if scope and scope.latest and scope.latest.ended is None:
        return None
    return begin_exchange(scope, method.upper(), split_url(str(str_or_url)), b"", bytes)


@contained
def _watch(library: ModuleType, response: Any, exchange: Exchange) -> None:
    response.content = _Content(library, response.content, exchange)
    headers = {name.lower(): value for name, value in response.headers.items()}
    if headers.pop("content-encoding", None):  # aiohttp has decoded the body by the time that it is read
        headers.pop("content-length", None)
    exchange.answered(response.status, headers)
