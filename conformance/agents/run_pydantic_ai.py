from harness import API_KEY, PROMPTS, Quote, find_slots, run_scenarios, start_request_span
from pydantic_ai import Agent, InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from trace_pydantic_ai import answer_question


def build_agent(scenario, name="leasing", **options):
    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=scenario.model_url, api_key=API_KEY))
    return Agent(model, name=name, instructions=PROMPTS[name], **options)


async def ask_questions(scenario, **options):
    agent, history = build_agent(scenario, **options), []
    return [
        await answer_question(agent, scenario.conversation_id, history, question) for question in scenario.questions
    ]


async def run_default(scenario):
    return await ask_questions(scenario, tools=[find_slots])


async def run_streaming(scenario):
    agent = build_agent(scenario, tools=[find_slots])
    async with agent.run_stream_events(scenario.question, conversation_id=scenario.conversation_id) as stream:
        events = [event async for event in stream]
    return [events[-1].result.output]


async def run_sub_agent(scenario):
    async def billing(question: str) -> str:
        """Ask billing."""
        return (await build_agent(scenario, "billing").run(question)).output

    return await ask_questions(scenario, tools=[billing])


async def run_side_call(scenario):
    with start_request_span():
        [reply] = await run_default(scenario)
        await build_agent(scenario, "title").run(f"User: {scenario.question}\nAgent: {reply}")
    return [reply]


async def run_structured_output(scenario):
    return [quote.model_dump() for quote in await ask_questions(scenario, output_type=Quote)]


async def run_content_off(scenario):
    Agent.instrument_all(InstrumentationSettings(include_content=False))
    return await run_default(scenario)


run_scenarios(globals())
