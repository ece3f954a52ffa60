"""A LiteLLM proxy, which puts its exception's name and the provider's error into the message."""

from __future__ import annotations

import re

from faultlens.classification.evidence import MAX_MESSAGE, Evidence
from faultlens.classification.providers.table import (
    BAD_REQUEST,
    DENIED,
    SERVER_FAULT,
    THROTTLED,
    Phrase,
    Provider,
)
from faultlens.taxonomy import ErrorClass


def _decide(evidence: Evidence) -> ErrorClass | None:
    if not evidence.message.startswith("litellm."):
        return None
    found = re.match(r"(?:litellm\.\w{1,40}: ){0,3}?litellm\.(ContextWindow|ContentPolicy)", evidence.message)
    return found and (
        ErrorClass.CONTEXT_TOO_LARGE if found[1] == "ContextWindow" else ErrorClass.CONTENT_BLOCKED
    )


def _relayed(evidence: Evidence) -> object:
    found = re.match(r'litellm\.[^{\'"]{0,400}(?=\{\s*")', evidence.message[:MAX_MESSAGE])
    return found and evidence.message[found.end() :]


PROVIDER = Provider(
    request_id_headers=("x-litellm-call-id",),
    codes={
        "expired_key": ErrorClass.AUTHENTICATION,
        "token_not_found_in_db": ErrorClass.AUTHENTICATION,
        "agent_model_access_denied": ErrorClass.FORBIDDEN,
        "customer_model_access_denied": ErrorClass.FORBIDDEN,
        "key_model_access_denied": ErrorClass.FORBIDDEN,
        "org_model_access_denied": ErrorClass.FORBIDDEN,
        "project_model_access_denied": ErrorClass.FORBIDDEN,
        "team_model_access_denied": ErrorClass.FORBIDDEN,
        "user_model_access_denied": ErrorClass.FORBIDDEN,
        "budget_exceeded": ErrorClass.QUOTA_EXHAUSTED,
    },
    phrases=(
        Phrase(
            ErrorClass.QUOTA_EXHAUSTED,
            BAD_REQUEST | THROTTLED | DENIED,
            r"budget has been exceeded|exceededbudget|crossed budget",
        ),
        Phrase(
            ErrorClass.FORBIDDEN, DENIED, r"only (?:master key|proxy admin) can|not allowed to access model"
        ),
        Phrase(ErrorClass.NOT_FOUND, BAD_REQUEST, r"no healthy deployments for this model"),
        # A provider's throttle that the proxy failed to map, and so sent as its own 500.
        Phrase(ErrorClass.RATE_LIMITED, SERVER_FAULT, r"^[^{]{0,120}error code: 429 - "),
        Phrase(
            ErrorClass.CONTENT_BLOCKED,
            BAD_REQUEST,
            r"violated (?:\w{1,20} )?(?:guardrail|content safety|moderation) policy",
        ),
        Phrase(
            ErrorClass.UPSTREAM_UNAVAILABLE,
            SERVER_FAULT,
            r"^litellm\..{0,120}(?:connection error|cannot connect to host)",
        ),
    ),
    decide=_decide,
    relayed=_relayed,
)
