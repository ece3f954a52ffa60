"""Ollama's own API, which streams one JSON object per line."""

from __future__ import annotations

from faultlens.classification.formats.base import DONE, JSON_LINES, TRUNCATED, Ending, Format, Json


def _read(event: str, payload: Json) -> Ending | None:
    if payload.get("done") is not True:
        return None
    return TRUNCATED._replace(final=True) if payload.get("done_reason") == "length" else DONE


GENERATE = Format(
    _read,
    result_marker=rb'done_reason"\s*:\s*"length',
    event_markers=(rb'done"\s*:\s*true',),
    stream_type=JSON_LINES,
    shares_its_path=True,
)
