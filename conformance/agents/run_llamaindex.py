from harness import API_KEY, PROMPTS, Quote, find_slots, hide_openinference_content, run_scenarios, start_request_span
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import Memory
from llama_index.llms.openai import OpenAI
from openinference.instrumentation import using_session
from openinference.instrumentation.llama_index import LlamaIndexInstrumentor
from trace_llamaindex import answer_question


def build_model(scenario):
    return OpenAI(model="gpt-4o", api_base=scenario.model_url, api_key=API_KEY)


def build_agent(scenario, name="leasing", streaming=False, **options):
    model = build_model(scenario)
    return FunctionAgent(
        name=name, description=name, system_prompt=PROMPTS[name], llm=model, streaming=streaming, **options
    )


async def ask_questions(scenario, agent):
    memory = Memory.from_defaults(session_id=scenario.conversation_id)
    return [str(await answer_question(agent, memory, question)) for question in scenario.questions]


async def run_default(scenario):
    return await ask_questions(scenario, build_agent(scenario, tools=[find_slots]))


async def run_streaming(scenario):
    return await ask_questions(scenario, build_agent(scenario, tools=[find_slots], streaming=True))


async def run_sub_agent(scenario):
    async def billing(question: str) -> str:
        """Ask billing."""
        return str(await build_agent(scenario, "billing").run(question))

    return await ask_questions(scenario, build_agent(scenario, tools=[billing]))


async def run_handoff(scenario):
    agents = [build_agent(scenario, can_handoff_to=["billing"]), build_agent(scenario, "billing")]
    return await ask_questions(scenario, AgentWorkflow(agents=agents, root_agent="leasing"))


async def run_side_call(scenario):
    with start_request_span():
        [reply] = await run_default(scenario)
        transcript = f"User: {scenario.question}\nAgent: {reply}"
        await build_model(scenario).achat([ChatMessage(PROMPTS["title"], role="system"), ChatMessage(transcript)])
    return [reply]


async def run_structured_output(scenario):
    messages = [ChatMessage(PROMPTS["leasing"], role="system"), ChatMessage(scenario.question)]
    with start_request_span(), using_session(scenario.conversation_id):
        response = await build_model(scenario).as_structured_llm(Quote).achat(messages)
    return [response.raw.model_dump()]


async def run_content_off(scenario):
    hide_openinference_content(LlamaIndexInstrumentor())
    return await run_default(scenario)


run_scenarios(globals())
