"""OpenRouter, whose `code` is a status and whose `metadata` says more."""

from __future__ import annotations

from faultlens.classification.evidence import Evidence, mapping
from faultlens.classification.providers.table import BAD_REQUEST, DENIED, THROTTLED, Phrase, Provider
from faultlens.taxonomy import ErrorClass


def _decide(evidence: Evidence) -> ErrorClass | None:
    metadata = mapping(evidence.error.get("metadata"))
    # This 402 clears once the requests that hold the credit have ended.
    if metadata.get("limit_source") == "openrouter_in_flight_budget":
        return ErrorClass.RATE_LIMITED
    return ErrorClass.CONTENT_BLOCKED if "flagged_input" in metadata else None


def _relayed(evidence: Evidence) -> object:
    return mapping(evidence.error.get("metadata")).get("raw")


PROVIDER = Provider(
    hosts={"openrouter.ai": "openrouter", "eu.openrouter.ai": "openrouter"},
    request_id_headers=("x-generation-id",),
    codes={
        "provider_overloaded": ErrorClass.OVERLOADED,
        "token_limit_exceeded": ErrorClass.QUOTA_EXHAUSTED,
    },
    kinds={"provider_unavailable": ErrorClass.UPSTREAM_UNAVAILABLE},
    phrases=(
        Phrase(ErrorClass.QUOTA_EXHAUSTED, THROTTLED | DENIED, r"free-models-per-day|key limit exceeded"),
        Phrase(ErrorClass.QUOTA_EXHAUSTED, DENIED, r"budget (?:of \S{1,20} |is )?(?:exceeded|exhausted)"),
        Phrase(ErrorClass.CONTENT_BLOCKED, DENIED, r"input was flagged"),
        Phrase(ErrorClass.NOT_FOUND, BAD_REQUEST, r"is not a valid model id"),
    ),
    decide=_decide,
    relayed=_relayed,
)
