"""A retry loop, as seen by the attempts made inside it. Loops nest: an SDK's inside tenacity's, say.

A scope holds each attempt that ends inside it for as long as it could still retry it. When it loops,
the failed attempt becomes *due*, and the next attempt to start is its retry. When it closes, it passes
what it holds to the scope around it; the outermost one settles it.

Scopes are shared by the tasks and threads that inherit their context, and take no lock: whoever
removes an attempt from `held` or `due` is the one that may act on it.
"""

from __future__ import annotations

import sys
from contextvars import ContextVar
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING

from faultlens import errors
from faultlens.attempts.attempt import Attempt, failure_of
from faultlens.attempts.flows import current_flow
from faultlens.attempts.watchdog import watchdog
from faultlens.safety import contained, report
from faultlens.taxonomy import ErrorClass, Failure, Outcome, ResumeResult, Stage, StopReason

if TYPE_CHECKING:
    from opentelemetry.trace import Span

# A worker's whole main loop may be one run of a retrier, and its calls must not go uncounted for that long.
MAX_HOLD_SECONDS = 30.0
MAX_HELD_FAILURES = 64

active_scope: ContextVar[Scope | None] = ContextVar("faultlens.scope", default=None)


def current_scope() -> Scope | None:
    scope = active_scope.get()
    # A background task can outlive the loop that started it.
    while scope is not None and (scope.closed or scope.paused):
        scope = scope.parent
    return scope


class Scope:
    """A loop whose integration reports it: `blame` when a run raises, `loop` to go again, then `close`."""

    may_run_on = True  # for any length of time, with no retry in sight
    paused = False  # in the context, but not running the application's code
    # What became of a resume token that was used up inside this loop. No rerun could send it again.
    token_fate: ResumeResult | None = None

    def __init__(self, retrier: str) -> None:
        self.retrier = retrier
        self.parent = parent = current_scope()
        self.governor: Governor | None = parent.governor if parent else None
        self.closed = self._watched = False
        self.latest: Attempt | None = None
        self.held: dict[Attempt, bool] = {}
        self.due: list[Attempt] = []

    def __enter__(self) -> None:
        """Make this the scope of the requests in the block. It may be entered again, for each step."""
        self._outer: Scope | None = active_scope.get()
        active_scope.set(self)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A coroutine that is collected unfinished exits in whatever context the collector ran in.
        if active_scope.get() is self:
            active_scope.set(self._outer)

    def admit(self, attempt: Attempt) -> tuple[Attempt, str] | None:
        """Note an attempt's start. Returns the attempt that it retries, and who retried."""
        retried = None
        scope: Scope | None = self
        while scope is not None:
            if not scope.closed:
                scope.note_start(attempt)
                if retried is None and scope.due and (previous := scope._take_due()):
                    retried = previous, scope.retrier
            scope = scope.parent
        return retried

    def note_start(self, attempt: Attempt) -> None:
        self.latest = attempt
        if self.held:
            # The application went on after these, so they are over. A failure may yet be raised if it is
            # another task's, or if this request is made on the way out, as in a `finally` block.
            flow = None if sys.exception() else current_flow()
            self.settle([held for held in list(self.held) if held.failure is None or held.flow == flow])

    def hold(self, attempt: Attempt) -> None:
        if self.held:
            earlier = list(self.held)
            self.settle([held for held in earlier if held.failure is None] + earlier[:-MAX_HELD_FAILURES])
        self.held[attempt] = True
        if self.closed:
            self._pass_on()
        elif self.may_run_on:
            self.limit_hold()

    def settle(self, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            if self.held.pop(attempt, False):
                attempt.settle()

    def limit_hold(self) -> None:
        self._watched = True
        watchdog.watch(self, MAX_HOLD_SECONDS)

    def check(self, now: float) -> None:
        self.settle([held for held in list(self.held) if now - (held.ended or now) >= MAX_HOLD_SECONDS])
        if self.closed:
            watchdog.forget(self)

    def blame(self, error: Exception) -> Failure:
        """A run has raised: keep only the attempt behind that, and return the failure to decide on."""
        raised = failure_of(error)
        culprit = self._find_culprit(raised)
        self.settle([held for held in list(self.held) if held is not culprit])
        if culprit is None:
            return raised
        if culprit.failure is None:
            if not self._fails_on_output(culprit, raised) or not self.held.pop(culprit, False):
                return raised
            timed_out = culprit.outcome is Outcome.CANCELLED and raised.error_class is ErrorClass.TIMEOUT
            culprit.overrule(raised if timed_out else replace(raised, stage=Stage.OUTPUT))
            self.held[culprit] = True
        elif not _stems_from(raised, culprit.failure):
            # The application's own exception may be its way of reporting that failure. Any other is not.
            if raised.error_class is not ErrorClass.UNKNOWN:
                self.settle([culprit])
            return raised
        return replace(culprit.failure or raised, cause=error)

    def may_overrule(self, attempt: Attempt, raised: Failure) -> bool:
        """Whether a run that raised this makes an attempt without an error the failed one."""
        if attempt.outcome is Outcome.CANCELLED and raised.error_class is ErrorClass.TIMEOUT:
            return True
        return attempt.outcome is not Outcome.TRUNCATED and raised.error_class is ErrorClass.INVALID_OUTPUT

    def loop(self) -> None:
        """The retrier will run again, so the next attempt is the retry of the last failed one."""
        held = list(self.held)
        failed = next((attempt for attempt in reversed(held) if attempt.failure), None)
        if failed and self.held.pop(failed, False):
            failed.left_waiting, failed.stop_reason = False, None
            self.due.append(failed)
        self.settle(held)
        self.latest = None

    def close(self, error: BaseException | None = None, stop_reason: StopReason | None = None) -> None:
        """The loop is over, and raised `error` if there is one."""
        self.closed = True
        self.governor = self.latest = None  # each may lead back here, in a cycle for the collector to find
        try:
            if self._watched:
                watchdog.forget(self)
            while self.due and (attempt := self._take_due()):
                attempt.left_waiting = error is not None and not isinstance(error, Exception)
                self.held[attempt] = True
            if self.held:
                self._pass_on(stop_reason)
        except Exception as fault:
            report(fault, "closing a retry loop")

    def abandon(self) -> None:
        """The process is leaving."""
        self.close(SystemExit())

    def note_token_used(self, fate: ResumeResult) -> None:
        if self.token_fate in (None, ResumeResult.REDEEMED):
            self.token_fate = fate
        if self.parent:
            self.parent.note_token_used(fate)

    def first_span(self) -> Span | None:
        """The first span of the call that the next attempt will continue."""
        for due in self.due[:1]:
            return due.first_span or due.span
        return self.parent.first_span() if self.parent else None

    def _find_culprit(self, raised: Failure) -> Attempt | None:
        for attempt in reversed(list(self.held)):
            if attempt.failure and _resembles(raised, attempt.failure):
                return attempt
        if self.latest is not None and self.latest.ended is None:
            self.latest.leave()  # a response that the exception has left open
        return next(reversed(list(self.held)), None)

    def _fails_on_output(self, attempt: Attempt, raised: Failure) -> bool:
        # Matilda's `run()` raises for a stall even after its retry succeeded. That stall has been counted.
        echo = attempt.retried_class is raised.error_class is ErrorClass.STALLED
        return not echo and self.may_overrule(attempt, raised)

    def _take_due(self) -> Attempt | None:
        try:
            return self.due.pop(0)
        except IndexError:
            return None

    def _pass_on(self, stop_reason: StopReason | None = None) -> None:
        for attempt in list(self.held):
            if self.held.pop(attempt, False):
                if stop_reason:
                    attempt.stop_reason = stop_reason
                if attempt.failure:
                    attempt.count()  # a provisional one is final by now
                if self.parent is None:
                    attempt.settle()
                else:
                    self.parent.hold(attempt)


class Parsing(Scope):
    """An SDK's method that parses an answer after its request: invalid output fails that attempt."""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        super().__exit__(kind, error, traceback)
        if isinstance(error, Exception):
            contained(self.blame)(error)
        self.close(error)


class Governor(Scope):
    """The loop of `retry`, the only one that acts on its requests: it observes all, and can cut them off."""

    operation: str
    stall_timeout: float
    deadline: float | None = None  # on the monotonic clock
    streams: bool  # whether it wraps a generator

    def deadline_error(self) -> errors.Timeout:
        return errors.Timeout(Failure(ErrorClass.TIMEOUT, Stage.STREAM if self.streams else Stage.RESPONSE))

    def is_late(self) -> bool:
        return self.deadline is not None and monotonic() >= self.deadline

    def refuse_if_late(self) -> None:
        """Keep an SDK's own retries from sending anything after the deadline."""
        if self.deadline and not self.closed and self.is_late():
            raise self.deadline_error()


def _resembles(raised: Failure, seen: Failure) -> bool:
    return raised.error_class is seen.error_class or (raised.status or 0) == seen.status


def _stems_from(raised: Failure, seen: Failure) -> bool:
    """Whether an exception reports the failure that was seen on the wire, which is the fuller account."""
    if raised.status is not None and seen.status is not None:
        return raised.status == seen.status
    if seen.status is not None and seen.status < 300:
        return True  # code that trusts a 200 can trip over a failure inside it in any way
    parsed_a_refusal = seen.status is not None and raised.error_class is ErrorClass.INVALID_OUTPUT
    return parsed_a_refusal or raised.error_class is seen.error_class
