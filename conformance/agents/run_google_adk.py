import json
import os

from google.adk.agents import Agent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.models import Gemini
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools.agent_tool import AgentTool
from google.genai.types import UserContent
from harness import API_KEY, PROMPTS, Quote, find_slots, run_scenarios, start_request_span
from trace_google_adk import answer_question

USER_ID = "renter-1"


def build_agent(scenario, name="leasing", **options):
    model = Gemini(model="gemini-2.5-flash", base_url=scenario.model_url, client_kwargs={"api_key": API_KEY})
    return Agent(name=name, instruction=PROMPTS[name], model=model, **options)


def build_runner(agent):
    return Runner(app_name="leasing", agent=agent, session_service=InMemorySessionService(), auto_create_session=True)


async def ask_questions(scenario, **options):
    runner = build_runner(build_agent(scenario, **options))
    return [
        await answer_question(runner, USER_ID, scenario.conversation_id, question) for question in scenario.questions
    ]


async def run_default(scenario):
    return await ask_questions(scenario, tools=[find_slots])


async def run_streaming(scenario):
    run = build_runner(build_agent(scenario, tools=[find_slots])).run_async(
        user_id=USER_ID,
        session_id=scenario.conversation_id,
        new_message=UserContent(scenario.question),
        run_config=RunConfig(streaming_mode=StreamingMode.SSE),
    )
    events = [event async for event in run]
    return [events[-1].content.parts[0].text]


async def run_sub_agent(scenario):
    return await ask_questions(scenario, tools=[AgentTool(build_agent(scenario, "billing"))])


async def run_handoff(scenario):
    return await ask_questions(scenario, sub_agents=[build_agent(scenario, "billing")])


async def run_side_call(scenario):
    with start_request_span():
        [reply] = await run_default(scenario)
        title_runner = build_runner(build_agent(scenario, "title"))
        await answer_question(title_runner, USER_ID, "title-job", f"User: {scenario.question}\nAgent: {reply}")
    return [reply]


async def run_structured_output(scenario):
    return [json.loads(reply) for reply in await ask_questions(scenario, output_schema=Quote)]


async def run_content_off(scenario):
    del os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"], os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"]
    return await run_default(scenario)


run_scenarios(globals())
