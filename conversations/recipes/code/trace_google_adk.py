from google.genai.types import UserContent
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)


async def answer_question(runner, user_id, session_id, question):
    """Return the reply. `session_id` becomes the conversation id."""
    run = runner.run_async(user_id=user_id, session_id=session_id, new_message=UserContent(question))
    events = [event async for event in run]
    return events[-1].content.parts[0].text
