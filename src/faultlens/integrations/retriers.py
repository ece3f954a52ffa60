"""What the application's retry libraries have in common: runs, with a decision and a wait between them."""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import weakref
from time import monotonic
from types import CodeType, FrameType

from faultlens.attempts.flows import current_flow
from faultlens.attempts.observer import observer
from faultlens.attempts.scope import MAX_HOLD_SECONDS, Scope, active_scope, current_scope
from faultlens.attempts.sdk import SdkCall
from faultlens.attempts.watchdog import watchdog
from faultlens.safety import contained
from faultlens.taxonomy import StopReason

_YIELDS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR

# By the id of the object in which the library keeps the loop's state. The library is left to own it.
_loops: dict[int, LibraryLoop] = {}


class LibraryLoop(Scope):
    """Takes requests only during a run: those of the library's callbacks are no part of the loop."""

    running = False
    wait_ends: float | None = None
    waiter: object = None  # the task or thread that waits
    _generator: FrameType | None = None

    def __init__(self, retrier: str, state: object) -> None:
        super().__init__(retrier)
        self._key = id(state)
        self._state: object = weakref.ref(state, self._on_state_freed)
        _loops[self._key] = self
        self.__enter__()

    @property
    def paused(self) -> bool:  # type: ignore[override]
        # A generator shares its context with its consumer, so only its frame shows whose turn it is.
        return not self.running or (self._generator is not None and _is_at_yield(self._generator))

    def begin_run(self, frame: FrameType | None = None) -> None:
        """`frame` is the one that a run in the form of a block stands in."""
        self.running, self.wait_ends = True, None
        if frame is not None and frame.f_code.co_flags & _YIELDS:
            self._generator = frame
        active_scope.set(self)

    @contained
    def end_run(self, error: BaseException | None) -> None:
        self.running, self._generator = False, None
        if isinstance(error, Exception) and (self.held or self.latest):
            self.blame(error)

    @contained
    def wait(self, seconds: float) -> None:
        """The library will run again, after this long."""
        self.wait_ends, self.waiter = monotonic() + seconds, current_flow()
        active_scope.set(self)
        self.loop()
        if self.due:
            self.limit_hold()

    def finish(self, error: BaseException | None = None, *, exhausted: bool = False) -> None:
        self.__exit__(None, None, None)
        self._release(error, StopReason.EXHAUSTED if exhausted else None)

    def check(self, now: float) -> None:
        if (wait_ends := self.wait_ends) and now - wait_ends >= MAX_HOLD_SECONDS:
            self._abandon()
        super().check(now)

    def _on_state_freed(self, reference: object) -> None:
        _loops.pop(self._key, None)  # before another object can get its id
        if watchdog.in_collection() and (self.held or self.due):
            watchdog.defer(self._abandon)
        else:
            self._abandon()

    def _abandon(self) -> None:
        """The loop was left in a way that its library does not announce. This runs in any context."""
        self._release(GeneratorExit() if self.wait_ends else None, None)

    def _release(self, error: BaseException | None, stop_reason: StopReason | None) -> None:
        # A context may keep this loop, which must then keep nothing else.
        self._outer = self._state = self._generator = None
        if _loops.get(self._key) is self:
            _loops.pop(self._key, None)
        self.close(error, stop_reason)


@contained
def start_loop(retrier: str, state: object) -> LibraryLoop | None:
    """None where nothing is observed, and inside an SDK's call: those retries are the SDK's."""
    scope = current_scope()
    if isinstance(scope, SdkCall) or (scope is None and observer.telemetry is None):
        return None
    return LibraryLoop(retrier, state)


def loop_of(state: object) -> LibraryLoop | None:
    return _loops.get(id(state))


def _is_at_yield(frame: FrameType) -> bool:
    if frame.f_back is not None:
        return False
    return bool(frame.f_code.co_flags & inspect.CO_GENERATOR) or frame.f_lasti in _yields(frame.f_code)


@functools.lru_cache(maxsize=256)
def _yields(code: CodeType) -> frozenset[int]:
    """Where an async generator can rest at a `yield`. At an `await` its run goes on, in other tasks."""
    return frozenset(
        offset
        for before, step in itertools.pairwise(dis.get_instructions(code))
        if step.opname == "YIELD_VALUE" and before.opname != "SEND"
        for offset in (step.offset, step.offset + 2)
    )
