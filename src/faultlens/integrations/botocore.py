"""boto3's `bedrock-runtime`: an endpoint's `make_request` is the retry loop, and each `_send` an attempt."""

from __future__ import annotations

from collections.abc import Iterator
from time import monotonic
from types import ModuleType
from typing import Any

from faultlens.attempts.cutoff import shortest_timeout
from faultlens.attempts.exchange import Exchange
from faultlens.attempts.requests import begin_exchange, split_url
from faultlens.attempts.scope import Scope, current_scope
from faultlens.attempts.sdk import SdkCall
from faultlens.integrations.calls import around
from faultlens.integrations.seams import Function, Seam, Seams
from faultlens.safety import contained

_SERVICE = "bedrock-runtime"
_DEFAULT_ATTEMPTS = {"legacy": 5, "standard": 3, "adaptive": 3}


class _Raw:
    """Stands in for urllib3's response: shows each chunk to the attempt, and passes it on unchanged."""

    def __init__(self, raw: Any, exchange: Exchange) -> None:
        self._raw = raw
        self._exchange = exchange

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_raw"), name)

    def __del__(self) -> None:
        self._exchange.leave()

    def __iter__(self) -> Iterator[bytes]:
        return self._relay(iter(self._raw))

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        return self._relay(self._raw.stream(*args, **kwargs))

    def readlines(self) -> list[bytes]:
        return list(self)

    def read(self, *args: Any, **kwargs: Any) -> bytes:
        try:
            self._prepare_to_wait()
            chunk: bytes = self._raw.read(*args, **kwargs)
        except BaseException as error:
            self._exchange.broke(error)
            raise
        self._exchange.reader.feed(chunk)
        if self._raw.isclosed():
            self._end()
        return chunk

    def readinto(self, buffer: Any) -> int:
        chunk = self.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def close(self) -> None:
        self._exchange.leave()
        self._raw.close()

    def _relay(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        exchange = self._exchange
        feed, watch = exchange.reader.feed, exchange.watch
        try:
            self._prepare_to_wait()
            for chunk in chunks:
                feed(chunk)
                yield chunk
                if exchange.governor:
                    self._prepare_to_wait()
                elif watch:
                    watch.waiting_since = monotonic()
        except BaseException as error:
            self._exchange.broke(error)
            raise
        self._end()

    def _prepare_to_wait(self) -> None:
        exchange = self._exchange
        if exchange.watch:
            exchange.watch.waiting_since = monotonic()
        if (governor := exchange.governor) and not governor.closed and exchange.ended is None:
            governor.refuse_if_late()
            self._limit_wait(governor.stall_timeout if exchange.watch else 0.0, governor.deadline)

    @contained
    def _limit_wait(self, silence: float, deadline: float | None) -> None:
        # urllib3 sets the socket's time-out anew for each request, so this one ends with the response.
        connection = self._raw.connection
        if (silence or deadline) and connection and connection.sock:
            connection.sock.settimeout(shortest_timeout(deadline, silence, connection.timeout))

    def _end(self) -> None:
        if self._raw.length_remaining:  # botocore turns off urllib3's check, and raises for this itself
            self._exchange.broke(ConnectionError())
        self._exchange.drained()


def install(library: ModuleType, seams: Seams) -> None:
    seams.patch(library.Endpoint, "make_request", around(_enter))
    seams.patch(library.Endpoint, "_send", _wrap_send)


def _enter(endpoint: Any, operation_model: Any, request_dict: Any) -> SdkCall | None:
    if endpoint._endpoint_prefix != _SERVICE:
        return None
    retries = request_dict["context"]["client_config"].retries or {}
    attempts = retries.get("total_max_attempts") or _DEFAULT_ATTEMPTS.get(retries.get("mode", ""))
    return SdkCall("botocore", "aws.bedrock", attempts, operation_model.has_event_stream_output)


def _wrap_send(seam: Seam) -> Function:
    def send(endpoint: Any, request: Any) -> Any:
        if endpoint._endpoint_prefix != _SERVICE or not seam.live or (call := current_scope()) is None:
            return seam.original(endpoint, request)
        if call.governor:
            call.governor.refuse_if_late()
        if (exchange := _begin(call, request)) is None:
            return seam.original(endpoint, request)
        if exchange.governor and exchange.governor.deadline:
            _end_by(request, exchange.governor.deadline)
        try:
            response = seam.original(endpoint, request)
        except BaseException as error:
            exchange.broke(error)
            raise
        _watch(response, exchange)
        return response

    return send


@contained
def _begin(call: Scope, request: Any) -> Exchange | None:
    return begin_exchange(call, request.method, split_url(request.url), b"", bytes)


@contained
def _end_by(request: Any, deadline: float) -> None:
    # A copy, since botocore tells the server the time-out that it finds in the original.
    context = request.context
    own = context.get("read_timeout") or context["client_config"].read_timeout
    request.context = {**context, "read_timeout": shortest_timeout(deadline, own)}


@contained
def _watch(response: Any, exchange: Exchange) -> None:
    try:
        # Lower-case name -> (name as sent, *values). Each public view of it costs several times as much.
        headers = {name: field[-1] for name, field in response.raw.headers._container.items()}
    except AttributeError:  # a stand-in for urllib3's response, such as vcrpy's
        headers = {name.lower(): value for name, value in response.raw.headers.items()}
    exchange.answered(response.status_code, headers)
    if response._content is None:
        response.raw = _Raw(response.raw, exchange)
    else:
        exchange.reader.feed(response._content)
        exchange.drained()
