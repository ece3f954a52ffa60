"""wexa: `Fabric.call` is the retry loop, and each POST that it sends is an attempt."""

from __future__ import annotations

import functools
from dataclasses import replace
from types import ModuleType
from typing import Any

from faultlens.attempts.cutoff import shortest_timeout
from faultlens.attempts.exchange import Exchange
from faultlens.attempts.requests import split_url
from faultlens.attempts.scope import current_scope
from faultlens.attempts.sdk import SdkCall
from faultlens.attempts.target import Target
from faultlens.attempts.tokens import find_token
from faultlens.integrations.calls import around
from faultlens.integrations.seams import Function, Seam, Seams
from faultlens.safety import contained, identifier
from faultlens.telemetry.names import OTHER

_NAME = "wexa"


def install(library: ModuleType, seams: Seams) -> None:
    seams.patch(library.Fabric, "call", around(_ToolCall))
    # `_send` includes the resend after a token refresh, and still has the headers that a 202's error drops.
    seams.patch(library.Fabric, "_send", _wrap_send)


class _ToolCall(SdkCall):
    def __init__(self, fabric: Any, /, tool: str, *, retry: bool = False, **arguments: object) -> None:
        self.operation = identifier(tool.replace("-", "_")) or OTHER
        model = identifier(arguments.get("model")) if self.operation == "run_model" else None
        SdkCall.__init__(self, _NAME, _NAME, fabric.retries if retry else 1, False, model)


@functools.lru_cache(maxsize=256)
def _target(url: str, operation: str, model: str | None) -> Target:
    host, port, _path = split_url(url)
    return replace(Target.of(_NAME, operation, model, "POST", host, port), shows_tokens=True)


@contained
def _begin(method: str, url: str, body: object = None, **_: object) -> Exchange | None:
    call = current_scope()
    if method != "POST" or not isinstance(call, _ToolCall):
        return None
    token = find_token(body.get("resume_token")) if isinstance(body, dict) else None
    return Exchange(call, call.governor, _target(url, call.operation, call.model), token)


def _wrap_send(seam: Seam) -> Function:
    def send(fabric: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (scope := current_scope()) and scope.governor:
            scope.governor.refuse_if_late()
        exchange = _begin(*args, **kwargs) if seam.live else None
        if exchange is None:
            return seam.original(fabric, *args, **kwargs)
        if exchange.governor and (deadline := exchange.governor.deadline):
            kwargs["timeout"] = shortest_timeout(deadline, kwargs.get("timeout") or fabric.timeout)
        try:
            answer = seam.original(fabric, *args, **kwargs)
        except BaseException as error:
            exchange.broke(error)
            raise
        _record(exchange, answer)
        return answer

    return send


@contained
def _record(exchange: Exchange, answer: Any) -> None:
    try:
        status, body, headers = answer
        # wexa returns a 200 that it could not parse as if it were the tool's result.
        if status == 200 and isinstance(body, dict) and body.get("error") == "invalid_response":
            exchange.answered_unusably(status, headers)
        else:
            exchange.answered_whole(status, headers, body)
    finally:
        exchange.leave()
