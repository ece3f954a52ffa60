"""faultlens and its peers, each on the real OpenTelemetry SDK pipeline, and how one is timed."""

import contextlib
import functools
import importlib
import statistics
import time

from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

PEERS = {
    "httpx instrumentation": ("opentelemetry.instrumentation.httpx", "HTTPX2ClientInstrumentor"),
    "genai-openai": ("opentelemetry.instrumentation.genai.openai", "OpenAIInstrumentor"),
    "OpenLLMetry": ("opentelemetry.instrumentation.openai", "OpenAIInstrumentor"),
}
FAULTLENS, UNSAMPLED = "faultlens", "faultlens, sampling off"
# These decorate the function under test in place of patching a library.
RETRY_ALONE, TENACITY, TENACITY_BY_HAND = "retry alone", "tenacity", "tenacity, span and counter"


# The least that any tracer adds: an attempt's span with its attributes, and nothing to find them out.
SPAN_ALONE = "the span alone"
_DECORATORS = RETRY_ALONE, TENACITY, TENACITY_BY_HAND, SPAN_ALONE
_AT_START, _AT_END = {f"start.{number}": "value" for number in range(6)}, {"a": 200, "b": "req_1", "c": "ok"}


class Counting(SpanExporter):
    spans = 0

    def export(self, spans):
        self.spans += len(spans)
        return SpanExportResult.SUCCESS


class Contender:
    def __init__(self, name):
        self.name = name
        self.exporter = Counting()
        self.tracing = TracerProvider(sampler=sampling.ALWAYS_OFF if name == UNSAMPLED else None)
        self.tracing.add_span_processor(BatchSpanProcessor(self.exporter, max_queue_size=100_000))
        self.metering = MeterProvider([InMemoryMetricReader()])

    @contextlib.contextmanager
    def switched_on(self):
        import faultlens

        if self.name in PEERS:
            from openai.resources.chat import AsyncCompletions, Completions

            originals = {owner: vars(owner)["create"] for owner in (Completions, AsyncCompletions)}
            module, name = PEERS[self.name]
            peer = getattr(importlib.import_module(module), name)()
            peer.instrument(tracer_provider=self.tracing, meter_provider=self.metering, skip_dep_check=True)
            yield
            peer.uninstrument()
            for owner, original in originals.items():  # OpenLLMetry leaves its wrappers on
                owner.create = original
        else:
            if self.name in (FAULTLENS, UNSAMPLED):
                faultlens.instrument(tracer_provider=self.tracing)
            yield
            faultlens.uninstrument()

    def decorate(self, function):
        import prometheus_client
        import tenacity

        import faultlens

        tracer = trace.get_tracer("application", tracer_provider=self.tracing)

        def in_a_span():
            span = tracer.start_span("attempt", attributes=_AT_START)
            function()
            span.set_attributes(_AT_END)
            span.end()

        if self.name == SPAN_ALONE:
            return in_a_span
        if self.name not in (TENACITY, TENACITY_BY_HAND):
            return faultlens.retry()(function)
        retried = tenacity.retry(stop=tenacity.stop_after_attempt(3), wait=tenacity.wait_random_exponential())
        if self.name == TENACITY:
            return retried(function)
        counter = prometheus_client.Counter("attempts", "", ["operation", "outcome"], registry=None)

        @retried
        def by_hand():
            with tracer.start_as_current_span("attempt", attributes={"operation": "work"}):
                function()
                counter.labels("work", "ok").inc()

        return by_hand

    def time(self, work, repeats):
        """CPU seconds per repeat, the export thread's included, and the spans exported per repeat."""
        # Patching a class, or undoing that, makes the interpreter specialise the code that uses it anew.
        for _ in range(repeats):
            work()
        self.tracing.force_flush()
        spans, started = self.exporter.spans, time.process_time()
        for _ in range(repeats):
            work()
        self.tracing.force_flush()
        return (time.process_time() - started) / repeats, (self.exporter.spans - spans) / repeats


@functools.cache
def _prepared(name, workload_name):
    import workloads

    contender, workload = _contender(name), workloads.ALL[workload_name]
    bare = workload.make()
    decorated = workload.decorated or name in _DECORATORS
    return contender, workload, bare, contender.decorate(bare) if decorated else bare


_contender = functools.cache(Contender)


def one_round(name, workload_name):
    """(bare, added) CPU seconds per unit of work, from off, on, on, off, so that drift cancels out."""
    import prometheus_client

    contender, workload, bare, measured = _prepared(name, workload_name)
    timings = {False: [], True: []}
    for on in (False, True, True, False):
        with contender.switched_on() if on else contextlib.nullcontext():
            seconds, spans = contender.time(measured if on else bare, workload.repeats)
            counted = sum(
                sample.value
                for family in prometheus_client.REGISTRY.collect()
                for sample in family.samples
                if sample.name == "faultlens_attempts_total"
            )
        # A contender that emits nothing, or that cannot be switched off, would look free.
        expected = workload.spans(name) if on else 0
        assert spans == expected, f"{name} made {spans} spans for {workload_name}, not {expected}"
        if on and name in (FAULTLENS, UNSAMPLED):
            made = workload.attempts * workload.repeats * 2  # the warm-up, and the timed batch
            assert counted == made, f"{counted} attempts in {workload_name}, not {made}"
        timings[on].append(seconds / workload.units)
    off, on = min(timings[False]), min(timings[True])
    return off, on - off


def summarise(rounds):
    """The medians of (bare, added), in microseconds."""
    return tuple(statistics.median(column) * 1e6 for column in zip(*rounds, strict=True))
