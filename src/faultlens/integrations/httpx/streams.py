"""Stands in for a response's body: shows each chunk to the attempt, and passes it on unchanged."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from time import monotonic
from types import AsyncGeneratorType, ModuleType
from typing import Any, TypeVar

from faultlens.attempts.cutoff import read_within
from faultlens.attempts.exchange import Exchange
from faultlens.attempts.watchdog import watchdog
from faultlens.integrations.httpx import connections
from faultlens.integrations.httpx.connections import Patience
from faultlens.safety import contained, pass_on_interruption

# SDKs close a refusal unread when they retry a stream, though only its body tells a throttle from a
# spent quota. It has nearly always arrived with the headers, so this wait is seldom used.
MAX_ERROR_BODY_WAIT = 0.1

redirected: ContextVar[weakref.ref[Body] | None] = ContextVar("faultlens.redirected", default=None)


class Body:
    """All its names are private or httpx's, so that those of a custom transport's stream show through."""

    _library: Any
    _location = ""

    def __init__(self, response: Any, exchange: Exchange, request: Any) -> None:
        self._stream = response.stream
        self._exchange = exchange
        self._request = request
        self._reading = False
        # Once set, the attempt is over or has gone on to another response, and this one has no say in it.
        self._retired = False
        self._lift_limit: Callable[[], object] | None = None
        self._redirect: weakref.ref[Any] | None = None
        if 300 <= exchange.status < 400 and response.has_redirect_location:
            self._redirect, self._location = weakref.ref(response), response.headers["location"]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_stream"), name)

    def __del__(self) -> None:
        if not self._retired:
            self._exchange.leave()

    def _patience(self) -> Patience | None:
        """The limits that `retry` puts on reading this body."""
        governor = self._exchange.governor
        if governor is None or governor.closed:
            return None
        silence = governor.stall_timeout if self._exchange.watch else 0.0
        if not silence and not governor.deadline:
            return None
        limits = silence or math.inf, governor.deadline or math.inf
        return Patience(self._library, self._request, *limits, governor)

    def _brief_patience(self) -> Patience:
        return Patience(self._library, self._request, deadline=monotonic() + MAX_ERROR_BODY_WAIT)

    @contained
    def _limit_own_connection(self, patience: Patience) -> bool:
        connection = connections.connection_of(self._stream)
        if not connections.is_exclusive(connection):
            return False
        self._lift_limit = connections.limit_reads(connection, patience)
        if patience.governor is None:
            connections.forbid_reuse(connection)
        return True

    def _drained(self) -> None:
        # httpx sets `next_request` before it reads a redirect that it does not follow.
        response = self._redirect and self._redirect()
        if response and response.next_request is None:
            redirected.set(weakref.ref(self))
        else:
            self._redirect = None
            self._exchange.drained()

    def _wants_error_body(self) -> bool:
        if self._retired or watchdog.in_collection():
            return False
        return bool(self._exchange.lacks_error_body())

    def _closed(self) -> None:
        if self._lift_limit:
            lift, self._lift_limit = self._lift_limit, None
            lift()
        followed = self._redirect and (latest := redirected.get()) and latest() is self
        if not followed and not self._retired:
            if self._exchange.ended is None:
                self._exchange.leave()
            self._retired = self._exchange.ended is not None

    def _leads_to(self, request: Any) -> bool:
        # httpx hands a redirect its original's time-outs, as the same object.
        timeouts = request.extensions.get("timeout")
        if timeouts is not None and timeouts is self._request.extensions.get("timeout"):
            return True
        return bool(self._request.url.join(self._location).raw_path == request.url.raw_path)


class SyncBody(Body):
    def __iter__(self) -> Iterator[bytes]:
        self._reading = True
        exchange = self._exchange
        feed, watch = exchange.reader.feed, exchange.watch
        patience = self._patience() if exchange.governor else None
        late = patience if patience and patience.deadline < math.inf else None
        try:
            if watch:
                watch.waiting_since = monotonic()
            for chunk in (patience and self._limited(patience)) or self._stream:
                feed(chunk)
                yield chunk
                if watch:
                    watch.waiting_since = monotonic()
                if late and late.is_late() and exchange.ended is None:
                    raise late.error()
        except BaseException as error:
            if not self._retired:
                exchange.broke(error)
            raise
        self._drained()

    def close(self) -> None:
        try:
            if not self._reading and self._wants_error_body():
                self._salvage_error_body()
        finally:
            try:
                self._closed()
            finally:
                self._stream.close()

    @contained
    def _limited(self, patience: Patience) -> Iterator[bytes] | None:
        """The chunks, each waited for only so long. None where a blocked read cannot be ended."""
        if self._limit_own_connection(patience):
            chunks: Iterator[bytes] = iter(self._stream)
            return chunks
        if connections.guard_reads(connections.connection_of(self._stream)):
            return connections.read_guarded(self._stream, patience)
        return None

    def _salvage_error_body(self) -> None:
        patience = self._brief_patience()
        try:
            for chunk in self._limited(patience) or ():
                self._exchange.reader.feed(chunk)
                if not self._exchange.lacks_error_body() or patience.is_late():
                    return
        except Exception as error:
            pass_on_interruption(error)


class AsyncBody(Body):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        self._reading = True
        exchange = self._exchange
        feed, watch = exchange.reader.feed, exchange.watch
        patience = self._patience() if exchange.governor else None
        late = patience if patience and patience.deadline < math.inf else None
        chunks = aiter(self._stream)
        try:
            if watch:
                watch.waiting_since = monotonic()
            async for chunk in self._limited(chunks, patience) if patience else chunks:
                feed(chunk)
                yield chunk
                if watch:
                    watch.waiting_since = monotonic()
                if late and late.is_late() and exchange.ended is None:
                    await self._break_off(chunks)
                    raise late.error()
        except BaseException as error:
            if not self._retired:
                exchange.broke(error)
            await _close(chunks)
            raise
        self._drained()

    async def aclose(self) -> None:
        try:
            if not self._reading and self._wants_error_body():
                await self._salvage_error_body()
        finally:
            try:
                self._closed()
            finally:
                await self._stream.aclose()

    async def _salvage_error_body(self) -> None:
        patience = self._brief_patience()
        try:
            chunks = aiter(self._stream)
            async for chunk in self._limited(chunks, patience):
                self._exchange.reader.feed(chunk)
                if not self._exchange.lacks_error_body() or patience.is_late():
                    await self._break_off(chunks)
                    return
        except Exception as error:
            pass_on_interruption(error)

    def _limited(self, chunks: AsyncIterator[bytes], patience: Patience) -> AsyncIterator[bytes]:
        return chunks if self._limit_own_connection(patience) else _Impatient(self._stream, chunks, patience)

    async def _break_off(self, chunks: AsyncIterator[bytes]) -> None:
        """Closing httpcore's outermost generator abandons those inside it, and trio warns of each."""
        if connections.connection_of(self._stream) is None:
            await _close(chunks)
            return
        import anyio

        with anyio.CancelScope() as cancelled:
            cancelled.cancel()
            async for _ in chunks:  # only what has arrived, since the first wait unwinds them all
                pass


class _Impatient:
    """An async iterator that cancels the wait for an item that takes too long."""

    def __init__(self, stream: object, chunks: AsyncIterator[bytes], patience: Patience) -> None:
        self._chunks, self._patience = chunks, patience
        self._give_up = functools.partial(connections.give_up, connections.connection_of(stream), patience)

    def __aiter__(self) -> _Impatient:
        return self

    async def __anext__(self) -> bytes:
        return await read_within(self._patience.seconds(), anext(self._chunks), self._give_up)


async def _close(chunks: AsyncIterator[bytes]) -> None:
    if isinstance(chunks, AsyncGeneratorType) and not chunks.ag_running:
        await chunks.aclose()


BodyT = TypeVar("BodyT", bound=Body)


@functools.cache
def stream_type(body: type[BodyT], library: ModuleType) -> type[BodyT]:
    """httpx insists that a body be an instance of its own stream classes."""
    base = library.SyncByteStream if body is SyncBody else library.AsyncByteStream
    return type(body.__name__, (body, base), {"_library": library})


def followed_redirect(request: Any) -> Exchange | None:
    """The attempt that this request continues, if it goes where that attempt was redirected."""
    latest = redirected.get()
    redirected.set(None)
    body = latest() if latest else None
    if body is None or body._exchange.ended is not None:
        return None
    if not body._leads_to(request):
        body._exchange.leave()
        return None
    body._retired = True
    body._exchange.resend()
    return body._exchange


def exchange_of(response: Any) -> Exchange | None:
    """Each layer around a body keeps the next as `_stream`."""
    stream = getattr(response, "stream", None)
    while stream is not None and not isinstance(stream, Body):
        stream = getattr(stream, "_stream", None)
    return stream._exchange if stream else None
