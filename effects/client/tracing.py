"""OpenTelemetry: a run remembers the trace that opened it, and a worker's steps become spans of that trace.

A process that has not imported OpenTelemetry has no tracer, so it is never imported here just to find that out.
"""

import sys
from contextlib import AbstractContextManager, nullcontext

from effects.core.dispatch import Assignment

_HEADER = "traceparent"


def _in_use() -> bool:
    return "opentelemetry.trace" in sys.modules


def current() -> str | None:
    if not _in_use():
        return None
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier.get(_HEADER)


class StepSpan:
    """It may be made current several times, on different threads."""

    def __init__(self, work: Assignment) -> None:
        self._span = None
        if _in_use():
            from opentelemetry import trace
            from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

            self._span = trace.get_tracer("quiesce").start_span(
                f"{work.step} {work.tool}",
                context=TraceContextTextMapPropagator().extract({_HEADER: work.trace or ""}),
                kind=trace.SpanKind.CONSUMER,
                attributes={"quiesce.run": work.run, "quiesce.effect": work.effect, "quiesce.attempt": work.attempt},
            )

    def current(self) -> AbstractContextManager[object]:
        if self._span is None:
            return nullcontext()
        from opentelemetry import trace

        return trace.use_span(self._span)

    def end(self) -> None:
        if self._span is not None:
            self._span.end()


def mark_failed(error: str) -> None:
    if _in_use():
        from opentelemetry import trace

        trace.get_current_span().set_status(trace.StatusCode.ERROR, error)
