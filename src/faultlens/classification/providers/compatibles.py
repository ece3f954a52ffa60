"""Other APIs in OpenAI's format, and wording that many providers share."""

from __future__ import annotations

from faultlens.classification.providers.table import (
    BAD_REQUEST,
    DENIED,
    NO_CODE_OR_STATUS,
    SERVER_FAULT,
    THROTTLED,
    Phrase,
    Provider,
)
from faultlens.taxonomy import ErrorClass

PROVIDER = Provider(
    hosts={
        "api.cerebras.ai": "cerebras",
        "api.deepinfra.com": "deepinfra",
        "api.deepseek.com": "deepseek",
        "api.fireworks.ai": "fireworks",
        "api.llama.com": "llama_api",
        "api.moonshot.ai": "moonshot_ai",
        "api.perplexity.ai": "perplexity",
        "api.sambanova.ai": "sambanova",
        "api.together.ai": "together",
        "api.together.xyz": "together",
        "api.writer.com": "writer",
        "api.x.ai": "x_ai",
        "router.huggingface.co": "huggingface",
    },
    codes={
        "data_inspection_failed": ErrorClass.CONTENT_BLOCKED,
        "engine_overloaded_error": ErrorClass.OVERLOADED,
        "exceeded_current_quota_error": ErrorClass.QUOTA_EXHAUSTED,
        "model_context_window_exceeded": ErrorClass.CONTEXT_TOO_LARGE,
        "queue_exceeded": ErrorClass.OVERLOADED,
    },
    phrases=(
        Phrase(
            ErrorClass.QUOTA_EXHAUSTED,
            BAD_REQUEST | THROTTLED | DENIED,
            r"insufficient (?:balance|credits?)|used all available credits|doesn't have any credits"
            r"|monthly spending limit|have no credits remaining|(?:hard billing|billing hard) limit",
        ),
        Phrase(
            ErrorClass.QUOTA_EXHAUSTED,
            THROTTLED,
            r"(?:daily|weekly|monthly) (?:\w{1,10} )?(?:quota|limit)|per day limit exceeded"
            r"|^subscription quota exceeded",
            unless=r"per[ -]min",
        ),
        Phrase(
            ErrorClass.CONTEXT_TOO_LARGE,
            BAD_REQUEST,
            r"maximum prompt length is|exceeded model token limit"
            r"|context (?:length|window) (?:exceeded|exceeds limit)|greater than the context length"
            r"|model's maximum context limit|current length is \d{1,9} while limit is|input too long: \d"
            r"|maximum allowed input length|range of input length should be"
            r"|max allowed tokens per submitted batch",
        ),
        Phrase(
            ErrorClass.CONTENT_BLOCKED,
            BAD_REQUEST | DENIED,
            r"content exists risk|content violates usage guidelines",
        ),
        Phrase(ErrorClass.NOT_FOUND, BAD_REQUEST, r"invalid model name|model name is invalid"),
        # A retired model, under a 400 or a 410.
        Phrase(
            ErrorClass.NOT_FOUND,
            BAD_REQUEST | {ErrorClass.UNKNOWN},
            r"\bmodel (?:\S{1,100}|associated with the deployment) "
            r"(?:has been (?:retired|decommissioned)|has reached its end of life"
            r"|is deprecated and no longer)",
        ),
        Phrase(
            ErrorClass.OVERLOADED,
            SERVER_FAULT | THROTTLED,
            r"\boverloaded\b|(?:over|at|insufficient) capacity|experiencing high (?:demand|traffic)",
        ),
        Phrase(ErrorClass.RATE_LIMITED, NO_CODE_OR_STATUS, r"rate[ -]limit|too many requests"),
        Phrase(ErrorClass.TIMEOUT, NO_CODE_OR_STATUS, r"timed out|deadline exceeded"),
    ),
)
