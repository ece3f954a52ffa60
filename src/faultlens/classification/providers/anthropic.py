"""Anthropic. Its wording also arrives through Bedrock, Vertex and Foundry."""

from __future__ import annotations

from faultlens.classification.providers.table import BAD_REQUEST, SERVER_FAULT, THROTTLED, Phrase, Provider
from faultlens.taxonomy import ErrorClass

PROVIDER = Provider(
    hosts={"api.anthropic.com": "anthropic"},
    codes={
        "cmek_key_disabled": ErrorClass.CONFIGURATION,
        "cmek_key_network_blocked": ErrorClass.CONFIGURATION,
        "request_body_too_large_after_decoding": ErrorClass.CONTEXT_TOO_LARGE,
        "request_json_values_limit_exceeded": ErrorClass.CONTEXT_TOO_LARGE,
        "request_too_large": ErrorClass.CONTEXT_TOO_LARGE,
        "organization_on_hold": ErrorClass.FORBIDDEN,
        "overloaded_error": ErrorClass.OVERLOADED,
        "billing_error": ErrorClass.QUOTA_EXHAUSTED,
        "contract_spend_limit_reached": ErrorClass.QUOTA_EXHAUSTED,
        "enforced_spend_limit_reached": ErrorClass.QUOTA_EXHAUSTED,
        "linked_organization_billing_unavailable": ErrorClass.QUOTA_EXHAUSTED,
        "linked_organization_spend_limit_reached": ErrorClass.QUOTA_EXHAUSTED,
        "cmek_context_unavailable": ErrorClass.UPSTREAM_UNAVAILABLE,
        "cmek_key_unreachable": ErrorClass.UPSTREAM_UNAVAILABLE,
        "storage_not_ready": ErrorClass.UPSTREAM_UNAVAILABLE,
    },
    kinds={
        "api_error": ErrorClass.SERVER_ERROR,
        "authentication_error": ErrorClass.AUTHENTICATION,
        "not_found_error": ErrorClass.NOT_FOUND,
        "permission_error": ErrorClass.FORBIDDEN,
        "rate_limit_error": ErrorClass.RATE_LIMITED,
        "timeout_error": ErrorClass.TIMEOUT,
    },
    phrases=(
        Phrase(
            ErrorClass.QUOTA_EXHAUSTED,
            BAD_REQUEST | THROTTLED,
            r"credit balance is too low|reached your (?:specified )?(?:workspace )?api usage limits"
            r"|out of extra usage|extra usage is required",
        ),
        Phrase(
            ErrorClass.CONTEXT_TOO_LARGE,
            BAD_REQUEST,
            r"prompt is too long|exceed context limit|too many total text bytes",
        ),
        Phrase(
            ErrorClass.CONTENT_BLOCKED, BAD_REQUEST | SERVER_FAULT, r"blocked by content filtering policy"
        ),
        Phrase(ErrorClass.FORBIDDEN, BAD_REQUEST, r"organization has been disabled"),
    ),
)
