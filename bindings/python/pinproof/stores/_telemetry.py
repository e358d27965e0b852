"""Spans and counters for OpenTelemetry, if it is installed. They hold no id and no text."""

from collections.abc import Iterator
from contextlib import contextmanager

try:
    from opentelemetry import metrics, trace
except ImportError:
    _tracer = None
else:
    _tracer, _meter = trace.get_tracer("pinproof"), metrics.get_meter("pinproof")
    _rows = _meter.create_counter("pinproof.rows", "{row}", "Rows that were signed or verified")
    _findings = _meter.create_counter("pinproof.findings", "{row}", "Rows that failed a read")


@contextmanager
def measured(operation: str, collection: str, rows: int) -> Iterator[None]:
    if _tracer is None:
        yield
        return
    labels = {"db.collection.name": collection, "pinproof.operation": operation}
    # An error's message can quote a row.
    with _tracer.start_as_current_span(
        f"pinproof.{operation}",
        attributes=labels | {"pinproof.rows": rows},
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield
        except Exception:
            span.set_status(trace.StatusCode.ERROR)
            raise
    _rows.add(rows, labels)


def count_finding(collection: str, code: str, *, served: bool) -> None:
    if _tracer is not None:
        labels = {"pinproof.code": code, "pinproof.served": served}
        _findings.add(1, {"db.collection.name": collection, **labels})
