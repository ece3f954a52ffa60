"""OpenAI. Most compatible servers borrow its envelope, codes and wording."""

from __future__ import annotations

from faultlens.classification.providers.table import BAD_REQUEST, SERVER_FAULT, THROTTLED, Phrase, Provider
from faultlens.taxonomy import ErrorClass

PROVIDER = Provider(
    hosts={"api.openai.com": "openai", "*.api.openai.com": "openai"},
    codes={
        "account_deactivated": ErrorClass.AUTHENTICATION,
        "invalid_api_key": ErrorClass.AUTHENTICATION,
        "bio_policy": ErrorClass.CONTENT_BLOCKED,
        "content_policy_violation": ErrorClass.CONTENT_BLOCKED,
        "cyber_policy": ErrorClass.CONTENT_BLOCKED,
        "image_content_policy_violation": ErrorClass.CONTENT_BLOCKED,
        "misalignment_policy_violation": ErrorClass.CONTENT_BLOCKED,
        "moderation_blocked": ErrorClass.CONTENT_BLOCKED,
        "context_length_exceeded": ErrorClass.CONTEXT_TOO_LARGE,
        "max_tokens_per_request": ErrorClass.CONTEXT_TOO_LARGE,
        "access_terminated": ErrorClass.FORBIDDEN,
        "unsupported_country_region_territory": ErrorClass.FORBIDDEN,
        "model_not_found": ErrorClass.NOT_FOUND,
        "previous_response_not_found": ErrorClass.NOT_FOUND,
        "flex_unavailable": ErrorClass.OVERLOADED,
        "resource_unavailable": ErrorClass.OVERLOADED,
        "server_is_overloaded": ErrorClass.OVERLOADED,
        "server_overloaded": ErrorClass.OVERLOADED,
        "api_key_spend_limit_exceeded": ErrorClass.QUOTA_EXHAUSTED,
        "billing_hard_limit_reached": ErrorClass.QUOTA_EXHAUSTED,
        "billing_not_active": ErrorClass.QUOTA_EXHAUSTED,
        "credit_balance_exhausted": ErrorClass.QUOTA_EXHAUSTED,
        "insufficient_quota": ErrorClass.QUOTA_EXHAUSTED,
        "organization_spend_limit_exceeded": ErrorClass.QUOTA_EXHAUSTED,
        "organization_usage_limit_exceeded": ErrorClass.QUOTA_EXHAUSTED,
        "project_spend_limit_exceeded": ErrorClass.QUOTA_EXHAUSTED,
        "session_budget_exceeded": ErrorClass.QUOTA_EXHAUSTED,
        "usage_limit_exceeded": ErrorClass.QUOTA_EXHAUSTED,
        "usage_limit_reached": ErrorClass.QUOTA_EXHAUSTED,
        "rate_limit_exceeded": ErrorClass.RATE_LIMITED,
        "vector_store_timeout": ErrorClass.TIMEOUT,
    },
    kinds={
        "data_residency_mismatch": ErrorClass.INVALID_REQUEST,
        "empty_image_file": ErrorClass.INVALID_REQUEST,
        "failed_to_download_image": ErrorClass.INVALID_REQUEST,
        "image_file_too_large": ErrorClass.INVALID_REQUEST,
        "image_parse_error": ErrorClass.INVALID_REQUEST,
        "image_too_large": ErrorClass.INVALID_REQUEST,
        "image_too_small": ErrorClass.INVALID_REQUEST,
        "invalid_base64_image": ErrorClass.INVALID_REQUEST,
        "invalid_image": ErrorClass.INVALID_REQUEST,
        "invalid_image_format": ErrorClass.INVALID_REQUEST,
        "invalid_image_mode": ErrorClass.INVALID_REQUEST,
        "invalid_image_url": ErrorClass.INVALID_REQUEST,
        "invalid_prompt": ErrorClass.INVALID_REQUEST,
        "invalid_request_error": ErrorClass.INVALID_REQUEST,
        "unsupported_image_media_type": ErrorClass.INVALID_REQUEST,
        "image_file_not_found": ErrorClass.NOT_FOUND,
        "resource_not_found": ErrorClass.NOT_FOUND,
        "slow_down": ErrorClass.RATE_LIMITED,
        "server_error": ErrorClass.SERVER_ERROR,
        "request_timeout": ErrorClass.TIMEOUT,
        "service_unavailable_error": ErrorClass.UPSTREAM_UNAVAILABLE,
    },
    phrases=(
        Phrase(ErrorClass.CONTEXT_TOO_LARGE, THROTTLED, r"request too large for"),
        Phrase(
            ErrorClass.CONTEXT_TOO_LARGE,
            BAD_REQUEST | SERVER_FAULT,
            r"maximum context length|exceeds the context window|input tokens exceed the configured limit"
            r"|reduce the length of the messages",
        ),
        Phrase(
            ErrorClass.CONTEXT_TOO_LARGE,
            BAD_REQUEST,
            r"maximum input length is \d{1,9} tokens|(?:max|request size is) \d{1,9} tokens per request",
        ),
        # Gemini's per-minute throttle opens with the same sentence, and proxies pass it on as text.
        Phrase(
            ErrorClass.QUOTA_EXHAUSTED,
            THROTTLED,
            r"exceeded your current quota",
            unless=r"gemini|google|vertex|resource_exhausted",
        ),
        Phrase(ErrorClass.QUOTA_EXHAUSTED, THROTTLED, r"on (?:requests|tokens|seconds of audio) per day"),
        Phrase(
            ErrorClass.CONTENT_BLOCKED,
            BAD_REQUEST,
            r"(?:by|result of) (?:our|the) safety system|flagged as potentially violating"
            r"|limited access to this content for safety",
        ),
        # A model that exists but is withheld has the code `model_not_found` or `unsupported_value`.
        Phrase(
            ErrorClass.FORBIDDEN,
            BAD_REQUEST | {ErrorClass.NOT_FOUND},
            r"organization must be verified to|project \S{1,80} does not have access to model",
        ),
        Phrase(ErrorClass.AUTHENTICATION, BAD_REQUEST, r"incorrect api key"),
        Phrase(ErrorClass.INVALID_OUTPUT, SERVER_FAULT, r"model produced invalid content"),
    ),
)
