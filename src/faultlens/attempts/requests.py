"""Decides whether an outgoing HTTP request is observed, and if so starts its attempt."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar
from urllib.parse import unquote, urlsplit

from faultlens.attempts.exchange import Exchange
from faultlens.attempts.observer import observer
from faultlens.attempts.scope import Scope
from faultlens.attempts.sdk import SdkCall
from faultlens.attempts.target import MAX_MODEL_LENGTH, find_target
from faultlens.attempts.tokens import find_token
from faultlens.classification.formats.paths import WELL_KNOWN_ENDINGS
from faultlens.classification.providers import provider_for_host
from faultlens.classification.routes import MAX_PATH_LENGTH, top_level_string

Request = TypeVar("Request")


class Url(Protocol):
    """Each part is read only if it is needed: most requests are none of our business, and pay for it too."""

    @property
    def host(self) -> str: ...
    @property
    def port(self) -> int | None: ...
    @property
    def path(self) -> str: ...


class SplitUrl(NamedTuple):
    """For a library that has its URLs as text."""

    host: str
    port: int | None
    path: str


@functools.lru_cache(maxsize=256)
def split_url(url: str) -> SplitUrl:
    parts = urlsplit(url)
    return SplitUrl(parts.hostname or "", parts.port, unquote(parts.path))


def begin_exchange(
    scope: Scope | None, method: str, url: Url, request: Request, read_body: Callable[[Request], bytes]
) -> Exchange | None:
    """`read_body` gives the request's body if it is in memory. It is only called where that is needed."""
    host = url.host
    # The scope that the request belongs to, and the SDK that is making it.
    sdk = governor = None
    while scope is not None and isinstance(scope, SdkCall):
        if scope.origin is None or scope.origin == (host, url.port):
            sdk = scope
            break
        scope = scope.parent
    if scope and scope.governor and not scope.governor.closed:
        governor = scope.governor
    hosts = observer.hosts
    listed = (hosts.get(f"{host}:{url.port}") or hosts.get(host)) if hosts else None
    if governor is None:
        known = sdk or listed or provider_for_host(host)
        if not (known or (method == "POST" and url.path.rstrip("/").endswith(WELL_KNOWN_ENDINGS))):
            return None
        if observer.telemetry is None:
            return None

    model, provider = (sdk.model and sdk.model[:MAX_MODEL_LENGTH], sdk.provider) if sdk else (None, None)
    operation = governor.operation if governor else None
    facts = method, host, url.port, url.path[:MAX_PATH_LENGTH], listed, provider, operation
    if (target := find_target(facts, model)) is None:
        return None
    if sdk and sdk.held and isinstance(refused := sdk.take_provisional(), Exchange):
        refused.resend()
        return refused

    token, body = None, b""
    if (sdk is None or target.lacks_model) and (body := read_body(request)):
        if target.api is None:
            token = find_token(top_level_string(body, "resume_token"))
        elif target.lacks_model and (model := top_level_string(body, "model")):
            target = find_target(facts, model[:MAX_MODEL_LENGTH]) or target
    exchange = Exchange(scope, governor, target, token)
    if (sdk and sdk.wants_stream) or (target.api and target.api.always_streams):
        exchange.wants_stream = True
    elif body and target.api:
        exchange.request_body = body
    return exchange
