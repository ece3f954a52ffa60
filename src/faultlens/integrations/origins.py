"""Where an SDK on httpx sends its own requests. Its callback for a credential may send others."""

from __future__ import annotations

import functools

import httpx


@functools.lru_cache(maxsize=64)
def origin_of(base_url: str) -> tuple[str, int | None]:
    url = httpx.URL(base_url)
    return url.host, url.port
