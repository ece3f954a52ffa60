"""Matilda's chat stream."""

from __future__ import annotations

from faultlens.classification.formats.base import DONE, TRUNCATED, Ending, Format, Json, failed
from faultlens.taxonomy import ErrorClass

_EVENTS = {
    "done": DONE,
    "truncated": TRUNCATED,
    "safety_replace": failed(ErrorClass.CONTENT_BLOCKED, "safety_replace"),
}


def _read(event: str, payload: Json) -> Ending | None:
    return _EVENTS.get(event)


CHAT = Format(
    _read,
    result_marker=rb'error"',
    event_markers=(rb":\s*(?:done|truncated|safety_replace)",),
    output_marker=rb"event:\s*(?:token|client_tool_call)",
    always_streams=True,
)
