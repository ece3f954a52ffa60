"""Bedrock's Converse API, and `invoke`, which passes on each model's reply in that model's own format."""

from __future__ import annotations

from faultlens.classification.formats import anthropic, openai
from faultlens.classification.formats.base import (
    AWS_EVENT_STREAM,
    COMPLETE,
    TRUNCATED,
    Ending,
    Format,
    Json,
    StopReasons,
    failed,
    graver,
    member,
    objects,
    stopped,
)
from faultlens.taxonomy import ErrorClass

_STOP_REASONS: StopReasons = {
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded", "length"), TRUNCATED),
    **dict.fromkeys(("guardrail_intervened", "content_filtered", "error_toxic"), ErrorClass.CONTENT_BLOCKED),
    **dict.fromkeys(("malformed_model_output", "malformed_tool_use"), ErrorClass.INVALID_OUTPUT),
}
# Nova; Llama and Mistral; Titan; Cohere.
_REASON_FIELDS = "stopReason", "stop_reason", "completionReason", "finish_reason"
_RESULT_LISTS = "outputs", "results", "generations"


def _read_converse(event: str, payload: Json) -> Ending | None:
    return stopped(payload.get("stopReason"), _STOP_REASONS)


def _read_invoke(event: str, payload: Json) -> Ending | None:
    if payload.get("amazon-bedrock-guardrailAction") == "INTERVENED":
        return failed(ErrorClass.CONTENT_BLOCKED, "guardrail_intervened")
    ending = graver(anthropic.MESSAGES.read(event, payload), openai.CHAT.read(event, payload))
    listed = (result for key in _RESULT_LISTS for result in objects(payload.get(key)))
    for result in (payload, member(payload, "messageStop"), member(payload, "delta"), *listed):
        for reason in map(result.get, _REASON_FIELDS):
            if isinstance(reason, str):
                ending = graver(ending, stopped(reason.lower(), _STOP_REASONS))
    # Bedrock adds its metrics to the last event, whichever model it comes from.
    return ending or (COMPLETE if "amazon-bedrock-invocationMetrics" in payload else None)


CONVERSE = Format(
    _read_converse,
    result_marker=rb'stopReason"\s*:\s*"(?!end_turn"|tool_use")',
    event_markers=(rb"geStop",),  # messageStop
    output_marker=rb"contentBlockDelta",
    stream_type=AWS_EVENT_STREAM,
)

INVOKE = Format(
    _read_invoke,
    result_marker=rb'(?:(?:stop_r|stopR|finish_r|completionR)eason"\s*:\s*"(?!end_turn"|stop")|INTERVENED")',
    event_markers=(rb'Reason"\s*:\s*"', rb"message_stop"),
    # `error`, `stop_reason` and `amazon-bedrock-`, in one search.
    error_marker=rb'r(?:ror|eason"\s*:\s*"|ock-[a-z])',
    output_marker=rb'"(?:text|generation|outputText|completion|content|partial_json|thinking)"\s*:\s*"[^"]'
    rb'|"contentBlockDelta"',
    stream_type=AWS_EVENT_STREAM,
)
