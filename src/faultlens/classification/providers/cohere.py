"""Cohere, whose errors have a message and seldom a code."""

from __future__ import annotations

from faultlens.classification.evidence import Evidence
from faultlens.classification.providers.table import BAD_REQUEST, THROTTLED, Phrase, Provider
from faultlens.taxonomy import ErrorClass


def _decide(evidence: Evidence) -> ErrorClass | None:
    # The "token" of the SDK's InvalidTokenError is a deny-listed word in the prompt or the answer, not
    # a credential. Groq sends the same status for capacity.
    ours = evidence.provider == "cohere" or "x-debug-trace-id" in evidence.headers
    return ErrorClass.CONTENT_BLOCKED if ours and evidence.status == 498 else None


PROVIDER = Provider(
    hosts={"api.cohere.com": "cohere", "api.cohere.ai": "cohere"},
    request_id_headers=("x-debug-trace-id",),
    phrases=(
        # Only under a 400: the same words are a throttle at Bedrock. They also open the refusal of a
        # `max_tokens` above the model's output limit, which a shorter prompt does not cure.
        Phrase(
            ErrorClass.CONTEXT_TOO_LARGE,
            BAD_REQUEST,
            r"too many tokens",
            unless=r"wait|try(?:ing)? again|per day|max tokens must be",
        ),
        Phrase(ErrorClass.QUOTA_EXHAUSTED, THROTTLED, r"api calls / month"),
        Phrase(
            ErrorClass.INVALID_OUTPUT,
            BAD_REQUEST,
            r"invalid tool generation|no (?:valid |tool calls? or ){1,2}response (?:was )?generated",
        ),
    ),
    decide=_decide,
)
