"""How a failure reads on a span."""

from __future__ import annotations

from typing import Any

from faultlens.taxonomy import Failure
from faultlens.telemetry.names import Attribute


def describe_failure(failure: Failure, attributes: dict[str, Any]) -> None:
    kind = failure.error_class
    attributes[Attribute.ERROR_TYPE] = str(kind)
    attributes[Attribute.REASON] = str(kind.reason)
    attributes[Attribute.STAGE] = str(failure.stage)
    attributes[Attribute.RETRYABLE] = kind.retryable
    for name, value in (
        (Attribute.CODE, failure.code),
        (Attribute.STATUS_CODE, failure.status),
        (Attribute.RETRY_AFTER, failure.retry_after),
        (Attribute.REMOTE_TRACE_ID, failure.trace_id),
        (Attribute.LIFECYCLE_ID, failure.lifecycle_id),
        (Attribute.REQUEST_ID, failure.request_id),
    ):
        if value is not None:
            attributes[name] = value
