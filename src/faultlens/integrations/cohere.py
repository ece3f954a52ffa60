"""cohere: `request` retries by calling itself. Streams are never retried, so they need no hook."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from faultlens.attempts.sdk import SdkCall
from faultlens.integrations.calls import around
from faultlens.integrations.seams import Seams

_NAME = "cohere"


def install(library: ModuleType, seams: Seams) -> None:
    seams.patch(library.HttpClient, "request", around(_enter))
    seams.patch(library.AsyncHttpClient, "request", around(_enter, awaited=True))


def _enter(
    client: Any, *_: object, retries: int = 0, request_options: Any = None, **__: object
) -> SdkCall | None:
    if retries:
        return None
    return SdkCall(_NAME, _NAME, (request_options or {}).get("max_retries", client.base_max_retries) + 1)
