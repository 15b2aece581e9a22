from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
LangChainInstrumentor().instrument()


async def answer_question(graph, conversation_id, question):
    config = {"configurable": {"thread_id": conversation_id}}
    state = await graph.ainvoke({"messages": [{"role": "user", "content": question}]}, config)
    return state["messages"][-1].text
