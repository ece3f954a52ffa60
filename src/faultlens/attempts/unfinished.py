"""Winds up the attempts that are unfinished or held, before a flush or the process's end."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import suppress

from faultlens.attempts.exchange import Exchange
from faultlens.attempts.observer import observer
from faultlens.attempts.scope import Scope, current_scope
from faultlens.attempts.watchdog import watchdog
from faultlens.safety import contained
from faultlens.taxonomy import Outcome


def settle_held_successes() -> None:
    """Count what the caller's own retry loops hold, but for failures: those may yet be retried."""
    scope = current_scope()
    while scope is not None:
        scope.settle([held for held in list(scope.held) if held.failure is None])
        scope = scope.parent


@contained
def end_unfinished() -> None:
    """The process is leaving, so open requests are cancelled and no retry can follow."""
    telemetry = observer.telemetry
    if telemetry is None or not telemetry.metrics.used:
        return
    watchdog.catch_up()
    living = _instances(Exchange, Scope)
    # The heap also holds what another thread is still making. That lacks attributes, and has sent nothing.
    for exchange in living:
        with suppress(AttributeError):
            if isinstance(exchange, Exchange) and exchange.telemetry is telemetry:
                exchange.leave()
                exchange.end(Outcome.CANCELLED)  # if it was waiting for its SDK's verdict
    scopes = [scope for scope in living if isinstance(scope, Scope) and not getattr(scope, "closed", True)]
    for scope in sorted(scopes, key=_depth, reverse=True):
        with suppress(AttributeError):
            scope.abandon()


def _depth(scope: Scope) -> int:
    return 1 + _depth(scope.parent) if scope.parent else 0


def _instances(*kinds: type) -> list[object]:
    # One search of the heap at exit spares every request the upkeep of a list.
    classes = {each for kind in kinds for each in _family(kind)}
    return [found for found in gc.get_referrers(*classes) if type(found) in classes]


def _family(kind: type[object]) -> Iterator[type]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _family(subclass)
