from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
tracer = trace.get_tracer("agent")


def answer_question(client, conversation_id, messages, **request):
    """Return the final message. `messages` ends with the question, and `request` has the model, system and tools."""
    # The client traces its own requests. This span joins those of one turn.
    with tracer.start_as_current_span("turn", attributes={"gen_ai.conversation.id": conversation_id}):
        return client.beta.messages.tool_runner(messages=messages, **request).until_done()
