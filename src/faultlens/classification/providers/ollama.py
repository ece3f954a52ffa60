"""Ollama and llama.cpp. Ollama sends only text, and most of it under a 500."""

from __future__ import annotations

from faultlens.classification.providers.table import BAD_REQUEST, SERVER_FAULT, THROTTLED, Phrase, Provider
from faultlens.taxonomy import ErrorClass

PROVIDER = Provider(
    hosts={"ollama.com": "ollama"},
    codes={"exceed_context_size_error": ErrorClass.CONTEXT_TOO_LARGE},
    phrases=(
        Phrase(
            ErrorClass.CONFIGURATION,
            SERVER_FAULT,
            r"requires more system memory|(?:unable|failed) to load model|error loading model"
            r"|unknown model architecture|model is not supported by your version"
            r"|memory layout cannot be allocated"
            r"|runner process has terminated.{0,80}(?:out of memory|unable to allocate)",
        ),
        Phrase(
            ErrorClass.CONTEXT_TOO_LARGE,
            BAD_REQUEST | SERVER_FAULT,
            r"exceeds the (?:available context size|context length)|exceeded max context length"
            r"|context size (?:has been )?exceeded",
        ),
        Phrase(ErrorClass.TIMEOUT, SERVER_FAULT, r"timed out waiting for llama"),
        Phrase(ErrorClass.OVERLOADED, SERVER_FAULT, r"maximum pending requests exceeded"),
        Phrase(
            ErrorClass.INVALID_OUTPUT, SERVER_FAULT, r"error parsing tool call|invalid tool call arguments"
        ),
        Phrase(ErrorClass.QUOTA_EXHAUSTED, THROTTLED, r"reached your \w{1,10} usage limit"),
    ),
)
