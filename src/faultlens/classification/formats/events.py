"""Follows a stream of text events as its bytes go by, and parses only the events that decide how it ends."""

from __future__ import annotations

import codecs
import json
import re
from dataclasses import replace

from faultlens.classification.formats.base import (
    COMPLETE,
    DONE,
    Ending,
    Format,
    failed,
    graver,
    read_message,
)
from faultlens.classification.formats.markers import Test, searches_for, unmarked
from faultlens.classification.formats.results import UNUSABLE
from faultlens.taxonomy import ErrorClass, Stage

MAX_EVENT_SIZE = 1024 * 1024
MAX_KEEP_ALIVE_SIZE = 256
_CARRIAGE_RETURN = ord("\r")  # `in` finds an integer much faster than it finds bytes

_IDLE_NAME = rb"(?:ping|keep-?alive|heartbeat)"
_ANY_ID = rb"(?:id:[^\r\n]*+\r?\n|)"
IDLE_DATA = rb'\{\s*+"type"\s*+:\s*+"(?:ping|keepalive)"'
_only_keep_alives = re.compile(
    rb"(?:\s|(?:id|retry|):[^\n]*+|event: ?%s *+(?:\n[^\n]++)*+|data: ?(?:%s[^\n]*+|(?=\n)))*+"
    % (_IDLE_NAME, IDLE_DATA)
).fullmatch
_leading_comments = re.compile(rb"\n?(?::[^\n]*+\n)+").match
_is_event = re.compile(rb"^(?:data|event):", re.MULTILINE).search
_INTERRUPTED = failed(ErrorClass.STREAM_INTERRUPTED, stage=Stage.STREAM)
_NOT_JSON = object()


def parse(data: bytes) -> object:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return _NOT_JSON


def _with_line_feeds(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


class EventScanner:
    """Scans server-sent events. The result does not depend on where the chunks are split."""

    __slots__ = (
        "_after_return",
        "_api",
        "_is_output",
        "_markers",
        "_oversized",
        "_pending",
        "_provider",
        "_saw_event",
        "_saw_other",
        "ending",
        "finished",
        "has_output",
        "latest",
    )
    separator = b"\n\n"
    # Whole events, the first of which is no keep-alive.
    _progress = (
        rb"(?=%s(?:event: ?+(?!%s)[\w.-]++\r?\n%s|)data: ?+(?!%s)\{"
        rb".*+(?:(?<=\n\n)|(?<=\n\r\n)))" % (_ANY_ID, _IDLE_NAME, _ANY_ID, IDLE_DATA)
    )

    def __init__(self, api: Format, provider: str | None) -> None:
        self._api = api
        self._provider = provider
        self._markers, self._is_output = searches_for(api)
        self._pending = bytearray()
        self.latest = b""
        self._after_return = self._oversized = self._saw_event = self._saw_other = False
        self.ending: Ending | None = None
        self.finished = False
        self.has_output = False

    def feed(self, chunk: bytes) -> bool | None:
        """Take the next bytes. True for progress, False for keep-alives, None if it is too early to say."""
        if self._after_return or _CARRIAGE_RETURN in chunk:
            chunk = self._unify_line_ends(chunk)
        if self._pending or not chunk.endswith(self.separator):
            could_be_spaces = len(self._pending) <= 1  # so that no byte is looked at twice
            chunk = self._take_whole_events(chunk)
            if not chunk:
                if self._shorten_padding(could_be_spaces):
                    return False
                return len(self._pending) > MAX_KEEP_ALIVE_SIZE or self._oversized or None
        if not self.has_output:
            return self._feed_opening(chunk)
        if _only_keep_alives(chunk):
            return False
        self.latest = chunk
        for marker in self._markers:
            if marker(chunk):
                self._read_events(chunk)
                break
        return True

    def routine_test(self) -> Test | None:
        """A quick test for chunks that need not be fed: they are progress, and only become `latest`.

        It holds until the next `feed`. There is none before the first output, or inside an event.
        """
        if self._pending or self._after_return or not self.has_output:
            return None
        return unmarked(self._api, self._progress)

    def at_end(self) -> Ending:
        """The verdict when the server has ended the body."""
        self._flush()
        if self.ending is not None:
            return self.ending
        if self._oversized or (self._saw_event and not self._api.has_terminal_event):
            return COMPLETE
        if self._saw_other and not self._saw_event:
            return UNUSABLE
        return _INTERRUPTED if self._api.has_terminal_event else COMPLETE

    def at_close(self) -> Ending | None:
        """The verdict when the reader has left, or None if it left a reply that was going well."""
        latest = _with_line_feeds(self.latest)
        self._flush()
        if self.ending is None and self._api.has_terminal_event:
            if not self._saw_event and self.latest.lstrip().startswith(b"<"):
                return UNUSABLE
            # An SDK closes the stream when it cannot parse an event. That is no caller's choice.
            for event in latest.split(self.separator):
                data = self._split_event(event)[1]
                if data.startswith(b"{") and parse(data) is _NOT_JSON:
                    return failed(ErrorClass.INVALID_OUTPUT, stage=Stage.STREAM)
        return self.ending

    def _flush(self) -> None:
        if self._pending and not self._oversized:
            self._after_return = False
            self.feed(self.separator)

    def _unify_line_ends(self, chunk: bytes) -> bytes:
        completes_a_pair = self._after_return and chunk.startswith(b"\n")
        if chunk:
            self._after_return = chunk.endswith(b"\r")
        return _with_line_feeds(chunk[completes_a_pair:])

    def _take_whole_events(self, chunk: bytes) -> bytes:
        pending, separator = self._pending, self.separator
        unsearched = max(len(pending) - 1, 0)
        pending += chunk
        if (last := pending.rfind(separator, unsearched)) < 0:
            if len(pending) > MAX_EVENT_SIZE:
                # Keep the last byte, which may be half of the separator, behind a comment mark,
                # so that the rest of the line is passed over.
                pending[:-1] = b":"
                self._oversized = self._saw_event = self.has_output = True
            return b""
        end = last + len(separator)
        events = bytes(pending[:end])
        del pending[:end]
        return events

    def _shorten_padding(self, could_be_spaces: bool) -> bool:
        """Whether only spaces or comments are pending. They are keep-alives with no blank line after them."""
        if could_be_spaces and self._pending.isspace():
            del self._pending[:-1]
            return True
        if not self._pending.endswith(b"\n") or (comments := _leading_comments(self._pending)) is None:
            return False
        self._pending[: comments.end()] = b":\n"
        return self._pending == b":\n"

    def _feed_opening(self, events: bytes) -> bool:
        """Until the first output it is not settled that this is a stream, so each event is looked at."""
        progress = False
        for event in events.split(self.separator):
            event = event.removeprefix(codecs.BOM_UTF8)
            if not event or _only_keep_alives(event + b"\n"):
                continue
            progress, self.latest = True, events
            if not self._holds_event(event):
                self._saw_other = True
            elif not self.has_output:
                self._saw_event = True
                self.has_output = bool(self._is_output(event))
            self._read_events(event)
        return progress

    def _read_events(self, events: bytes) -> None:
        for event in events.split(self.separator):
            if self.finished or len(event) > MAX_EVENT_SIZE:
                self._oversized |= not self.finished
            elif any(marker(event) for marker in self._markers):
                self._note(self._read_event(event))

    def _read_event(self, event: bytes) -> Ending | None:
        name, data = self._split_event(event)
        if data.startswith(b"[DONE]") and name == "message":
            return DONE
        payload = parse(data)
        return read_message(self._api, name, {} if payload is _NOT_JSON else payload, self._provider)

    def _note(self, ending: Ending | None) -> None:
        if ending is None or not (self._saw_event or ending.failure):
            return
        if ending.failure:
            ending = ending._replace(failure=replace(ending.failure, stage=Stage.STREAM))
        self.ending = graver(self.ending, ending)
        self.finished = ending.final

    @staticmethod
    def _holds_event(events: bytes) -> bool:
        return bool(_is_event(events))

    @staticmethod
    def _split_event(event: bytes) -> tuple[str, bytes]:
        if event.lstrip().startswith((b"{", b"[")):  # an error sent as bare JSON in place of an event
            return "message", event
        name, data = b"message", []
        for line in event.split(b"\n"):
            field, _, value = line.partition(b":")
            if field == b"data":
                data.append(value)
            elif field == b"event":
                name = value.strip() or name
        return name.decode("latin-1"), b"\n".join(data).strip()


class LineScanner(EventScanner):
    """Scans a stream of one JSON object per line."""

    __slots__ = ()
    separator = b"\n"
    _progress = rb"(?=\{.*+(?<=\n))"

    @staticmethod
    def _holds_event(events: bytes) -> bool:
        return events.lstrip().startswith(b"{")
