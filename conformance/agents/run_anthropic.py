import os

from anthropic import Anthropic, beta_tool
from harness import API_KEY, PROMPTS, Quote, find_slots, run_scenarios, start_request_span
from trace_anthropic import answer_question

MODEL_OPTIONS = {"model": "claude-sonnet-5-6", "max_tokens": 1024}


def build_client(scenario):
    return Anthropic(base_url=scenario.model_url, api_key=API_KEY)


def ask_questions(scenario, **options):
    request = {**MODEL_OPTIONS, "system": PROMPTS["leasing"], **options}
    client, messages, responses = build_client(scenario), [], []
    for question in scenario.questions:
        messages.append({"role": "user", "content": question})
        responses.append(answer_question(client, scenario.conversation_id, messages, **request))
        messages.append({"role": "assistant", "content": responses[-1].content[0].text})
    return responses


def generate_text(scenario, prompt_name, text):
    messages = [{"role": "user", "content": text}]
    response = build_client(scenario).messages.create(**MODEL_OPTIONS, system=PROMPTS[prompt_name], messages=messages)
    return response.content[0].text


async def run_default(scenario, tool=find_slots, **options):
    return [response.content[0].text for response in ask_questions(scenario, tools=[beta_tool(tool)], **options)]


async def run_streaming(scenario):
    return await run_default(scenario, stream=True)


async def run_sub_agent(scenario):
    def billing(question: str) -> str:
        """Ask billing."""
        return generate_text(scenario, "billing", question)

    return await run_default(scenario, billing)


async def run_side_call(scenario):
    with start_request_span():
        [reply] = await run_default(scenario)
        generate_text(scenario, "title", f"User: {scenario.question}\nAgent: {reply}")
    return [reply]


async def run_structured_output(scenario):
    return [response.parsed_output.model_dump() for response in ask_questions(scenario, tools=[], output_format=Quote)]


async def run_content_off(scenario):
    del os.environ["ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE"]
    return await run_default(scenario)


run_scenarios(globals())
