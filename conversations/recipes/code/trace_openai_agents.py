from agents import Runner
from openinference.instrumentation import OITracer, TraceConfig, using_session
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
OpenAIAgentsInstrumentor().instrument()  # This replaces the SDK's upload of traces to OpenAI.
tracer = OITracer(trace.get_tracer("agent"), TraceConfig())


async def answer_question(agent, session, question):
    # If you use the SDK's trace(), open it inside this span. Outside, it would split the turn in two.
    with (
        using_session(session.session_id),
        tracer.start_as_current_span("turn", openinference_span_kind="chain") as span,
    ):
        span.set_input(question)  # The instrumentation records no input if the model call fails.
        result = await Runner.run(agent, question, session=session)
    return result.final_output
