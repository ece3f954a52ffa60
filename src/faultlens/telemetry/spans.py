"""Starts and ends spans on the application's tracer provider, whenever the application sets one."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from opentelemetry import context, trace
from opentelemetry.trace import Link, Span, SpanKind, Status, StatusCode, Tracer, TracerProvider

from faultlens.safety import contained, report

Attributes = Mapping[str, str | bool | int | float]

_TRACER_NAME = "faultlens"
_CLIENT, _INTERNAL = SpanKind.CLIENT, SpanKind.INTERNAL
_FAILED = Status(StatusCode.ERROR)


class Spans:
    def __init__(
        self, provider: TracerProvider | None, fallback: Callable[[], TracerProvider] | None
    ) -> None:
        """`fallback` gives the provider to use while there is neither `provider` nor a global one."""
        self._provider = provider
        self._fallback = fallback
        self._tracer: Tracer | None = None
        self._fallback_tracer: Tracer | None = None

    def disown(self) -> None:
        """In a forked child: the spans that are open are the parent's to end."""
        self.end = lambda *_: None  # type: ignore[method-assign]

    def start(
        self,
        name: str,
        attributes: Attributes | None,
        started_ns: int | None,
        first: Span | None,
        *,
        request: bool,
    ) -> Span | None:
        """Start a span under the current one, or under the call's `first` where that keeps it one trace."""
        try:
            tracer = self._tracer or self._find_tracer()
            if tracer is None:
                return None
            parent, links = context.get_current(), []
            if first is not None:
                current = trace.get_current_span(parent).get_span_context()
                if current.trace_id != first.get_span_context().trace_id:
                    parent = trace.set_span_in_context(first, parent)
                    links = [Link(current)] if current.is_valid else []
            kind = _CLIENT if request else _INTERNAL
            return tracer.start_span(name, parent, kind, attributes, links, started_ns)
        except Exception as error:
            report(error, "starting a span")
            return None

    @staticmethod
    def end(span: Span, attributes: Attributes, failed: bool, ended_ns: int | None) -> None:
        try:
            span.set_attributes(attributes)
            if failed:
                span.set_status(_FAILED)
            span.end(ended_ns)
        except Exception as error:
            report(error, "ending a span")

    @staticmethod
    @contained
    def sampled_trace_id(span: Span) -> int:
        identity = span.get_span_context()
        return identity.trace_id if identity.trace_flags.sampled else 0

    context_of = staticmethod(trace.set_span_in_context)
    current_context = staticmethod(context.get_current)
    attach = staticmethod(context.attach)
    detach = staticmethod(context.detach)

    def _find_tracer(self) -> Tracer | None:
        if provider := self._provider or global_provider():
            self._tracer = provider.get_tracer(_TRACER_NAME)
            return self._tracer
        if self._fallback and self._fallback_tracer is None:
            self._fallback_tracer = self._fallback().get_tracer(_TRACER_NAME)
        return self._fallback_tracer


def global_provider() -> TracerProvider | None:
    provider = trace.get_tracer_provider()
    return None if isinstance(provider, trace.ProxyTracerProvider) else provider
