import trace_openai_agents
from agents import Agent, OpenAIResponsesModel, Runner, SQLiteSession, function_tool
from harness import API_KEY, PROMPTS, Quote, find_slots, hide_openinference_content, run_scenarios, start_request_span
from openai import AsyncOpenAI
from openinference.instrumentation import OITracer, TraceConfig, using_session
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry.trace import get_tracer
from trace_openai_agents import answer_question


def build_agent(scenario, name="leasing", **options):
    model = OpenAIResponsesModel("gpt-4o", AsyncOpenAI(base_url=scenario.model_url, api_key=API_KEY))
    return Agent(name=name, instructions=PROMPTS[name], model=model, **options)


async def ask_questions(scenario, **options):
    agent, session = build_agent(scenario, **options), SQLiteSession(scenario.conversation_id)
    return [await answer_question(agent, session, question) for question in scenario.questions]


async def run_default(scenario):
    return await ask_questions(scenario, tools=[function_tool(find_slots)])


async def run_streaming(scenario):
    with using_session(scenario.conversation_id):
        result = Runner.run_streamed(build_agent(scenario, tools=[function_tool(find_slots)]), scenario.question)
        async for _ in result.stream_events():
            pass
    return [result.final_output]


async def run_sub_agent(scenario):
    return await ask_questions(scenario, tools=[build_agent(scenario, "billing").as_tool("billing", "Ask billing.")])


async def run_handoff(scenario):
    return await ask_questions(scenario, handoffs=[build_agent(scenario, "billing")])


async def run_side_call(scenario):
    with start_request_span():
        [reply] = await run_default(scenario)
        await Runner.run(build_agent(scenario, "title"), f"User: {scenario.question}\nAgent: {reply}")
    return [reply]


async def run_structured_output(scenario):
    return [quote.model_dump() for quote in await ask_questions(scenario, output_type=Quote)]


async def run_content_off(scenario):
    hide_openinference_content(OpenAIAgentsInstrumentor())
    trace_openai_agents.tracer = OITracer(get_tracer("agent"), TraceConfig())
    return await run_default(scenario)


run_scenarios(globals())
