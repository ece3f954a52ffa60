"""OpenAI's chat completions, which most other servers speak too, and its Responses API."""

from __future__ import annotations

from faultlens.classification.formats.base import (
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
    reported_error,
    stopped,
)
from faultlens.taxonomy import ErrorClass

_FINISH_REASONS: StopReasons = {
    "length": TRUNCATED,
    "model_length": TRUNCATED,  # Mistral
    "max_output_tokens": TRUNCATED,
    "content_filter": ErrorClass.CONTENT_BLOCKED,
    "error": ErrorClass.SERVER_ERROR,
    "abort": ErrorClass.ABORTED,  # vLLM
    "insufficient_system_resource": ErrorClass.OVERLOADED,  # DeepSeek
}
_REFUSAL = failed(ErrorClass.CONTENT_BLOCKED, "refusal")


def _read_choice(choice: Json) -> Ending | None:
    if choice.get("error"):  # OpenRouter
        return reported_error(choice)
    if member(choice, "message").get("refusal") or member(choice, "delta").get("refusal"):
        return _REFUSAL
    return stopped(choice.get("finish_reason"), _FINISH_REASONS)


def _read_chat(event: str, payload: Json) -> Ending | None:
    if (groq := member(payload, "x_groq")).get("error"):
        return reported_error(groq)
    ending = None
    for choice in objects(payload.get("choices")):
        ending = graver(ending, _read_choice(choice))
    return ending


def _read_response(response: Json) -> Ending:
    if response.get("status") == "failed" or response.get("error"):
        return reported_error({"error": response.get("error")})
    for item in objects(response.get("output")):
        if any(part.get("type") == "refusal" for part in objects(item.get("content"))):
            return _REFUSAL
    if response.get("status") == "incomplete":
        ending = stopped(member(response, "incomplete_details").get("reason"), _FINISH_REASONS)
        return ending if ending and ending.failure else TRUNCATED
    return COMPLETE


def _read_responses(event: str, payload: Json) -> Ending | None:
    if not event:
        return _read_response(payload)
    if payload.get("type") in ("response.completed", "response.failed", "response.incomplete"):
        return _read_response(member(payload, "response"))._replace(final=True)
    return None


CHAT = Format(
    _read_chat,
    result_marker=rb'(?:finish_reason"\s*:\s*"(?!stop"|tool_calls")|refusal"\s*:\s*")',
    event_markers=(rb"\[DONE\]",),
    # `error`, `finish_reason` and `refusal` in one search, which is fast because they share its first letter.
    error_marker=rb'r(?:ror|(?:eason|efusal)"\s*:\s*"[^"])',
    output_marker=rb'"(?:content|text|refusal|reasoning\w*)"\s*:\s*(?:"[^"]|\[)|"(?:tool_calls|audio)"\s*:\s*[\[{]',
)

RESPONSES = Format(
    _read_responses,
    result_marker=rb'(?:refusal|incomplete|failed)"',
    event_markers=(rb'\.(?:completed|failed|incomplete)"',),
    output_marker=rb'\.delta"|\.partial_image"',
)
