"""The wrappers around a transport's request method."""

from __future__ import annotations

from contextvars import ContextVar
from types import ModuleType
from typing import Any

from faultlens.attempts.cutoff import read_within
from faultlens.attempts.exchange import SUCCESS_HEADERS, Exchange
from faultlens.attempts.observer import observer
from faultlens.attempts.requests import begin_exchange
from faultlens.attempts.scope import Scope, current_scope
from faultlens.integrations.httpx.connections import Patience
from faultlens.integrations.httpx.streams import (
    AsyncBody,
    SyncBody,
    followed_redirect,
    redirected,
    stream_type,
)
from faultlens.integrations.httpx.timeouts import Deadline
from faultlens.integrations.seams import Function, MakeWrapper, Seam
from faultlens.safety import contained, report

_WANTED = {name.encode(): name for name in SUCCESS_HEADERS}

# While a custom transport sends an observed request, which may end up in a stock one after all, this holds
# the scope that it was made in. It is emptied afterwards, as a task that the transport starts inherits it.
_delegated: ContextVar[list[Scope | None] | None] = ContextVar("faultlens.delegated", default=None)


class _Sending:
    """Surrounds the transport's work on a request that has a deadline, HTTP spans or a custom transport."""

    _context: Any = None
    _deadline: Deadline | None = None
    # Set where the deadline must cancel the wait, since no time-out may end it.
    cancel_by: Patience | None = None

    def __init__(self, exchange: Exchange, request: Any, stock: bool) -> None:
        self._exchange = exchange
        self._request = request
        self._stock = stock

    @contained
    def keep_deadline(self, library: ModuleType, transport: object, *, is_async: bool) -> None:
        governor = self._exchange.governor
        if governor and governor.deadline:
            patience = Patience(library, self._request, deadline=governor.deadline, governor=governor)
            self._deadline = Deadline(patience)
            if self._deadline.impose(transport, is_async=is_async):
                self.cancel_by = patience

    def __enter__(self) -> _Sending:
        exchange = self._exchange
        if not self._stock:
            self._scopes = [current_scope()]
            self._delegation = _delegated.set(self._scopes)
        if observer.nests_http_spans and exchange.telemetry and exchange.span:
            spans = exchange.telemetry.spans
            self._context = spans.attach(spans.context_of(exchange.span))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not self._stock:
            self._scopes.clear()
        if kind is not GeneratorExit:  # a collected coroutine exits in someone else's context
            if not self._stock:
                _delegated.reset(self._delegation)
            if self._context and self._exchange.telemetry:
                self._exchange.telemetry.spans.detach(self._context)
        if self._deadline:
            self._deadline.lift()


def _body_of(request: Any) -> bytes:
    return getattr(request, "_content", b"")  # `content` raises for an upload that is streamed


def _begin(request: Any) -> Exchange | None:
    scope = current_scope()
    if scope is None and observer.telemetry is None:
        return None
    # In another scope it is another request, such as an in-process application's own call to an SDK.
    if (delegated := _delegated.get()) and scope in delegated:
        return None
    if scope and scope.governor:
        scope.governor.refuse_if_late()
    try:
        if redirected.get() and (continued := followed_redirect(request)):
            return continued
        return begin_exchange(scope, request.method, request.url, request, _body_of)
    except Exception as error:
        report(error, "observing a request")
        return None


def _watch(response: Any, exchange: Exchange, request: Any, body_type: type[SyncBody | AsyncBody]) -> None:
    try:
        status = response.status_code
        # (name as sent, name in lower case, value). Every public view of it costs several times as much.
        fields = response.headers._list
        if status == 200:
            headers = {_WANTED[name]: value.decode("latin-1") for _, name, value in fields if name in _WANTED}
        else:
            headers = {name.decode("latin-1"): value.decode("latin-1") for _, name, value in fields}
        if response.is_closed:  # a transport that answers from memory, with its body already decoded
            headers.pop("content-encoding", None)
            exchange.answered(status, headers)
            exchange.reader.feed(response.content)
            exchange.drained()
            return
        exchange.answered(status, headers)
        response.stream = body_type(response, exchange, request)
    except Exception as error:
        exchange.drained()
        report(error, "observing a response")


def _named_request(kwargs: dict[str, Any]) -> Any:
    """A custom transport may have its own name for the parameter."""
    return kwargs.get("request") or next(iter(kwargs.values()), None)


def wrap_transport(library: ModuleType, *, stock: bool) -> MakeWrapper:
    body_type = stream_type(SyncBody, library)

    def make_wrapper(seam: Seam) -> Function:
        original = seam.original

        def handle_request(*args: Any, **kwargs: Any) -> Any:
            request = args[1] if len(args) > 1 else _named_request(kwargs)
            if not seam.live or (exchange := _begin(request)) is None:
                return original(*args, **kwargs)
            try:
                if stock and exchange.governor is None and not observer.nests_http_spans:
                    response = original(*args, **kwargs)
                else:
                    with _Sending(exchange, request, stock) as sending:
                        sending.keep_deadline(library, args[0], is_async=False)
                        response = original(*args, **kwargs)
            except BaseException as error:
                exchange.broke(error)
                raise
            _watch(response, exchange, request, body_type)
            return response

        return handle_request

    return make_wrapper


def wrap_async_transport(library: ModuleType, *, stock: bool) -> MakeWrapper:
    body_type = stream_type(AsyncBody, library)

    def make_wrapper(seam: Seam) -> Function:
        original = seam.original

        async def handle_async_request(*args: Any, **kwargs: Any) -> Any:
            request = args[1] if len(args) > 1 else _named_request(kwargs)
            if not seam.live or (exchange := _begin(request)) is None:
                return await original(*args, **kwargs)
            try:
                if stock and exchange.governor is None and not observer.nests_http_spans:
                    response = await original(*args, **kwargs)
                else:
                    with _Sending(exchange, request, stock) as sending:
                        sending.keep_deadline(library, args[0], is_async=True)
                        answer = original(*args, **kwargs)
                        limit = sending.cancel_by
                        response = await (
                            read_within(limit.seconds(), answer, limit.error) if limit else answer
                        )
            except BaseException as error:
                exchange.broke(error)
                raise
            _watch(response, exchange, request, body_type)
            return response

        return handle_async_request

    return make_wrapper
