"""What OpenTelemetry's own SDK receives."""

from dataclasses import replace

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from pinproof.stores import Guard, Record
from pinproof.vectorpin import Signer


def test_signing_and_verifying_are_counted_and_traced():
    reader, spans, tracing = InMemoryMetricReader(), InMemorySpanExporter(), TracerProvider()
    tracing.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(tracing)
    metrics.set_meter_provider(MeterProvider([reader]))

    guard = Guard(signer=Signer.generate("k"), model="m")
    row = Record("a", [1.0], "secret")
    [pin] = guard.sign("traced", [row])
    pinned = replace(row, fields={"vectorpin": pin})
    assert guard.keep("traced", [pinned, replace(pinned, text="other")]) == [0]

    names = [(span.name, span.attributes["pinproof.rows"]) for span in spans.get_finished_spans()]
    assert names == [("pinproof.sign", 1), ("pinproof.verify", 2)]
    [resource] = reader.get_metrics_data().resource_metrics
    assert {
        (metric.name, *point.attributes.values()): point.value
        for scope in resource.scope_metrics
        for metric in scope.metrics
        for point in metric.data.data_points
    } == {
        ("pinproof.rows", "traced", "sign"): 1,
        ("pinproof.rows", "traced", "verify"): 2,
        ("pinproof.findings", "traced", "SOURCE_MISMATCH", False): 1,
    }
    tracing.shutdown()
