"""Matilda: an `error` event is `{"code", "error"}`, and a 404 on resuming means expiry."""

from __future__ import annotations

import re

from faultlens.classification.evidence import MAX_MESSAGE, Evidence, text
from faultlens.classification.providers.table import Provider
from faultlens.taxonomy import ErrorClass

RESUME_PATH = re.compile(r"/chat/stream/[^/]+/?$")

# Codes of `AuthError` that logging in again does not fix.
LOGIN_SETUP_CODES = frozenset(
    {
        "device_unsupported",
        "discovery_failed",
        "discovery_invalid",
        "insecure_endpoint",
        "invalid_base_url",
        "issuer_mismatch",
        "port_in_use",
    }
)

# These words mean other things at other providers, or only as an event's `code`.
EVENT_CODES = {
    "request_budget_exceeded": ErrorClass.QUOTA_EXHAUSTED,
    "unknown": ErrorClass.UNKNOWN,
    "url_read_incomplete": ErrorClass.UPSTREAM_UNAVAILABLE,
}


def _decide(evidence: Evidence) -> ErrorClass | None:
    if evidence.status == 404 and RESUME_PATH.search(evidence.path[-MAX_MESSAGE:]):
        return ErrorClass.STREAM_EXPIRED
    if evidence.status is not None:
        return None
    if decided := EVENT_CODES.get(text(evidence.body.get("code"))):
        return decided
    # An older server sends only text, and a newer one new codes. The SDKs report both as `unknown`.
    unlisted = evidence.provider == "matilda" and not any(code in PROVIDER.codes for code in evidence.codes)
    return ErrorClass.UNKNOWN if unlisted else None


PROVIDER = Provider(
    hosts={"matilda.maincode.com": "matilda"},
    codes={
        "content_blocked": ErrorClass.CONTENT_BLOCKED,
        "context_too_large": ErrorClass.CONTEXT_TOO_LARGE,
        "deadline_exceeded": ErrorClass.TIMEOUT,
        "internal_error": ErrorClass.SERVER_ERROR,
        "quota_exceeded": ErrorClass.QUOTA_EXHAUSTED,
        "rate_limited": ErrorClass.RATE_LIMITED,
        "stalled": ErrorClass.STALLED,
        "stream_aborted": ErrorClass.STREAM_INTERRUPTED,
        "stream_expired": ErrorClass.STREAM_EXPIRED,
        "upstream_unavailable": ErrorClass.UPSTREAM_UNAVAILABLE,
        # Its login is OAuth.
        "invalid_client": ErrorClass.AUTHENTICATION,
        "invalid_grant": ErrorClass.AUTHENTICATION,
    },
    decide=_decide,
)
