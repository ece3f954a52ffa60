"""The scope of one call into an SDK, which names its requests and may retry them on its own."""

from __future__ import annotations

from faultlens.attempts.attempt import Attempt
from faultlens.attempts.observer import observer
from faultlens.attempts.scope import Scope, current_scope
from faultlens.safety import contained
from faultlens.taxonomy import StopReason


def is_observing() -> bool:
    """Without `instrument()`, only the calls inside `retry` are followed."""
    return observer.telemetry is not None or current_scope() is not None


class SdkCall(Scope):
    """One method call, closed when its block ends. Inside it, a request that follows a failure is a retry."""

    may_run_on = False  # it ends when the SDK stops waiting, however long that was told to wait

    def __init__(
        self,
        retrier: str,
        provider: str,
        max_attempts: int | None = None,
        wants_stream: bool = False,
        model: str | None = None,
        origin: tuple[str, int | None] | None = None,
    ) -> None:
        """`origin` is the API's host and port, where callbacks in the call could make their own requests."""
        Scope.__init__(self, retrier)
        self.provider = provider
        self.max_attempts = max_attempts
        self.wants_stream = wants_stream
        self.model = model
        self.origin = origin
        self._attempts = 0

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        Scope.__exit__(self, kind, error, traceback)
        if error is not None:
            self.close(error, self._give_up(error))
        else:
            self.close(None, self._hand_back() if self._attempts > 1 else None)

    def note_start(self, attempt: Attempt) -> None:
        self._attempts += 1
        if self.held:
            self.loop()
        self.latest = attempt

    def abandon(self) -> None:
        self.loop()  # with a failure in hand, the SDK is waiting to retry it
        super().abandon()

    def take_provisional(self) -> Attempt | None:
        """The attempt whose 401 the SDK is answering with a fresh credential, if that is what this is."""
        for attempt in list(self.held):
            if attempt.failure and not attempt.counted and self.held.pop(attempt, False):
                return attempt
        return None

    @contained
    def _give_up(self, error: BaseException) -> StopReason | None:
        if not isinstance(error, Exception):
            if any(attempt.failure for attempt in list(self.held)):
                self.loop()  # the SDK can only have been waiting to retry it
            return None
        if self.latest is None:
            return None
        failure = self.blame(error)
        if self.latest.token_use and failure.status is not None:
            self.latest.explain(error)
        return self._exhausted()

    def _hand_back(self) -> StopReason | None:
        """Some loops return their last refusal, for the layer above them to raise."""
        failure = self.latest and self.latest.failure
        return self._exhausted() if failure and (failure.status or 0) >= 400 else None

    def _exhausted(self) -> StopReason | None:
        return StopReason.EXHAUSTED if 1 < self._attempts == self.max_attempts else None
