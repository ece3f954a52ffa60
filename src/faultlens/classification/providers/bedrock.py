"""Amazon Bedrock. The code is an exception's name, in a header or in `__type`."""

from __future__ import annotations

from faultlens.classification.providers.table import (
    BAD_REQUEST,
    DENIED,
    SERVER_FAULT,
    THROTTLED,
    Phrase,
    Provider,
)
from faultlens.taxonomy import ErrorClass

PROVIDER = Provider(
    hosts={
        "bedrock-runtime.*.amazonaws.com": "aws.bedrock",
        "bedrock-runtime-fips.*.amazonaws.com": "aws.bedrock",
        "bedrock-agent-runtime.*.amazonaws.com": "aws.bedrock",
        "bedrock-mantle.*.api.aws": "aws.bedrock",
    },
    request_id_headers=("x-amzn-requestid",),
    codes={
        "AccessDeniedException": ErrorClass.FORBIDDEN,
        "ExpiredTokenException": ErrorClass.AUTHENTICATION,
        "IncompleteSignatureException": ErrorClass.AUTHENTICATION,
        "InternalServerException": ErrorClass.SERVER_ERROR,
        "InvalidClientTokenId": ErrorClass.AUTHENTICATION,
        "InvalidSignatureException": ErrorClass.AUTHENTICATION,
        "MissingAuthenticationTokenException": ErrorClass.AUTHENTICATION,
        "ModelErrorException": ErrorClass.SERVER_ERROR,
        "ModelNotReadyException": ErrorClass.UPSTREAM_UNAVAILABLE,
        "ModelStreamErrorException": ErrorClass.STREAM_INTERRUPTED,
        "ModelTimeoutException": ErrorClass.TIMEOUT,
        "ResourceNotFoundException": ErrorClass.NOT_FOUND,
        "ServiceQuotaExceededException": ErrorClass.QUOTA_EXHAUSTED,
        "ServiceUnavailableException": ErrorClass.UPSTREAM_UNAVAILABLE,
        "ThrottlingException": ErrorClass.RATE_LIMITED,
        "UnrecognizedClientException": ErrorClass.AUTHENTICATION,
        "ValidationException": ErrorClass.INVALID_REQUEST,
    },
    kinds={
        "BadGatewayException": ErrorClass.UPSTREAM_UNAVAILABLE,
        "ConflictException": ErrorClass.CONFLICT,
    },
    phrases=(
        Phrase(ErrorClass.QUOTA_EXHAUSTED, THROTTLED, r"too many (?:tokens|requests) per day"),
        Phrase(
            ErrorClass.CONTEXT_TOO_LARGE,
            BAD_REQUEST,
            r"input is too long|too many input tokens|(?:prompt|inputtext): expected maxlength",
        ),
        Phrase(ErrorClass.QUOTA_EXHAUSTED, DENIED, r"denied due to invalid_payment_instrument"),
        Phrase(ErrorClass.OVERLOADED, SERVER_FAULT, r"too many connections, please wait"),
        # The whole message, for an account that may not use Bedrock.
        Phrase(ErrorClass.FORBIDDEN, BAD_REQUEST, r"^operation not allowed\.?$"),
        Phrase(ErrorClass.NOT_FOUND, BAD_REQUEST, r"model identifier is invalid"),
        Phrase(
            ErrorClass.AUTHENTICATION,
            DENIED,
            r"security token included in the request is|bearer token has expired"
            r"|make sure your api key is valid|invalid api key format",
        ),
        Phrase(ErrorClass.CONTENT_BLOCKED, BAD_REQUEST, r"blocked by our content filters"),
        Phrase(
            ErrorClass.INVALID_OUTPUT,
            SERVER_FAULT | {ErrorClass.STREAM_INTERRUPTED},
            r"model produced invalid sequence",
        ),
    ),
)
