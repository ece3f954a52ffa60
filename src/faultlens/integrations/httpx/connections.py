"""Limits how long one response waits on an httpcore connection, and touches no other response.

Nothing here runs for a request that is only observed, unless it is a refusal that is closed unread.
"""

from __future__ import annotations

import math
import selectors
import ssl
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from typing import Any

from faultlens.attempts.cutoff import SHORTEST_TIMEOUT
from faultlens.attempts.scope import Governor
from faultlens.safety import contained

# While another thread reads the connection, how often a waiting stream looks for its own data.
_TURN_CHECK = 0.05
# These use no descriptor of their own. `select` cannot take a high one, but Windows has nothing else.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


@dataclass(frozen=True, slots=True)
class Patience:
    """How long a read may wait. It must not refer to the response, which the pool would then keep alive."""

    library: Any
    request: Any
    silence: float = math.inf
    deadline: float = math.inf
    # The `retry` that set these limits. They lapse with it, as a stream that it returns outlives it.
    governor: Governor | None = None

    def seconds(self) -> float:
        """For a read that starts now."""
        if self.governor and self.governor.closed:
            return math.inf
        return max(min(self.silence, self.deadline - monotonic()), SHORTEST_TIMEOUT)

    def is_late(self) -> bool:
        return monotonic() >= self.deadline and not (self.governor and self.governor.closed)

    def error(self) -> Exception:
        error: Exception = self.library.ReadTimeout("The read operation timed out", request=self.request)
        return error


def connection_of(stream: object) -> Any:
    """The httpcore connection beneath a stock transport's response body. None for any other body."""
    for name in ("_httpcore_stream", "_stream", "_connection"):
        stream = getattr(stream, name, None)
    return stream


def is_exclusive(connection: object) -> bool:
    """An HTTP/1.1 connection is its response's alone, until that is closed."""
    return hasattr(connection, "_h11_state")


def limit_reads(connection: Any, patience: Patience) -> Callable[[], object]:
    """Shorten each read of an exclusive connection, sync or async. Returns how to undo that.

    httpcore looks up a request's own read time-out only once for the whole body.
    """
    network = connection._network_stream
    read = network.read

    def read_briefly(max_bytes: int, timeout: float | None = None) -> Any:
        seconds = patience.seconds()
        return read(max_bytes, timeout if seconds == math.inf else min(seconds, timeout or seconds))

    network.read = read_briefly
    return lambda: vars(network).pop("read", None)


def forbid_reuse(connection: Any) -> None:
    """Have an exclusive connection closed with its response, as it is when the body is left unread."""
    connection._h11_state.send_failed()


def give_up(connection: Any, patience: Patience) -> Exception:
    """The error for a wait that is over, on a connection that may be shared."""
    if patience.governor and hasattr(connection, "_h2_state"):
        # The connection may be dead, and httpcore cannot reset a stream. Its other streams run on,
        # but no new request, such as the retry, is put on it.
        connection._connection_error = True
    return patience.error()


class Wait:
    """A thread's wait for one HTTP/2 stream's next event. Other streams' frames do not prolong it."""

    __slots__ = ("give_up_at", "has_lock", "patience", "stream_id")

    def __init__(self, patience: Patience, stream_id: int) -> None:
        self.patience = patience
        self.stream_id = stream_id
        self.give_up_at = monotonic() + patience.seconds()
        self.has_lock = True


waiting: ContextVar[Wait | None] = ContextVar("faultlens.waiting", default=None)


class _GuardedLock:
    """Stands in for the lock that a thread takes in order to read a sync HTTP/2 connection.

    httpcore fails all of a connection's streams when a read raises, but only the reader's own when taking
    this lock does. So a stream with a limit does its waiting here. For any other this is the same lock.
    """

    def __init__(self, connection: Any) -> None:
        self._connection: Any = weakref.proxy(connection)
        self._lock = connection._read_lock._lock

    def __enter__(self) -> None:
        wait = waiting.get()
        if wait is None or wait.give_up_at == math.inf:
            self._lock.acquire()
            return
        patience, stream_id, give_up_at = wait.patience, wait.stream_id, wait.give_up_at
        wait.has_lock = True
        while not self._lock.acquire(timeout=min(max(give_up_at - monotonic(), 0), _TURN_CHECK)):
            if self._connection._events.get(stream_id):
                # Another thread has read it. httpcore will see that and not read, so no lock is needed.
                wait.has_lock = False
                return
            if monotonic() >= give_up_at:
                raise give_up(self._connection, patience)
        try:
            if not self._may_read(patience, stream_id, give_up_at - monotonic()):
                raise give_up(self._connection, patience)
        except BaseException:
            self._lock.release()
            raise

    def __exit__(self, *_: object) -> None:
        if (wait := waiting.get()) is None or wait.has_lock:
            self._lock.release()

    def _may_read(self, patience: Patience, stream_id: int, seconds: float) -> bool:
        connection = self._connection
        if (
            connection._events.get(stream_id)
            or connection._read_exception
            or connection._connection_terminated
        ):
            return True
        if seconds <= 0:
            return False  # though the socket may be busy with other streams' frames
        own_limit = (patience.request.extensions.get("timeout") or {}).get("read")
        if own_limit is not None and own_limit <= seconds:
            return True  # the application's time-out comes first, and must act as it always does
        return _readable(connection._network_stream, seconds)


def _readable(network: Any, seconds: float) -> bool:
    socket, tls = network.get_extra_info("socket"), network.get_extra_info("ssl_object")
    if socket.fileno() < 0 or (tls and tls.pending()):
        return True
    with _Selector() as selector:
        selector.register(socket, selectors.EVENT_READ)
        return bool(selector.select(seconds))


@contained
def guard_reads(connection: Any) -> bool:
    """Let the streams of a sync HTTP/2 connection give up one by one. False if that cannot be done."""
    if not hasattr(connection, "_h2_state"):
        return False
    # TLS inside a proxy's TLS is buffered where a look at the socket does not see it.
    if isinstance(connection._network_stream.get_extra_info("ssl_object"), ssl.SSLObject):
        return False
    if not isinstance(connection._read_lock, _GuardedLock):
        connection._read_lock = _GuardedLock(connection)
    return True


def read_guarded(stream: Any, patience: Patience) -> Iterator[bytes]:
    """The chunks of a stock transport's response body, on a connection whose reads are guarded."""
    return _read_guarded(iter(stream), patience, stream._httpcore_stream._stream._stream_id)


def _read_guarded(chunks: Iterator[bytes], patience: Patience, stream_id: int) -> Iterator[bytes]:
    while True:
        # Only during each read: between them the consumer runs, and may read other streams.
        token = waiting.set(Wait(patience, stream_id))
        try:
            chunk = next(chunks, None)
        finally:
            waiting.reset(token)
        if chunk is None:
            return
        yield chunk
