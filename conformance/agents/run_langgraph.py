import json

from harness import API_KEY, PROMPTS, Quote, find_slots, hide_openinference_content, run_scenarios
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from openinference.instrumentation.langchain import LangChainInstrumentor
from trace_langgraph import answer_question


class TitledState(MessagesState):
    title: str


def build_model(scenario):
    return ChatOpenAI(model="gpt-4o", base_url=scenario.model_url, api_key=API_KEY, stream_usage=True)


def build_agent(scenario, name="leasing", **options):
    return create_agent(build_model(scenario), system_prompt=PROMPTS[name], name=name, **options)


async def ask_questions(scenario, graph):
    return [await answer_question(graph, scenario.conversation_id, question) for question in scenario.questions]


async def run_default(scenario):
    return await ask_questions(scenario, build_agent(scenario, tools=[find_slots], checkpointer=InMemorySaver()))


async def run_streaming(scenario):
    config = {"configurable": {"thread_id": scenario.conversation_id}}
    stream = build_agent(scenario, tools=[find_slots]).astream(
        {"messages": [("user", scenario.question)]}, config, stream_mode="messages"
    )
    chunks = [chunk async for chunk, _ in stream]
    return ["".join(chunk.text for chunk in chunks if chunk.id == chunks[-1].id)]


async def run_sub_agent(scenario):
    @tool
    async def billing(question: str) -> str:
        """Ask billing."""
        state = await build_agent(scenario, "billing").ainvoke({"messages": [("user", question)]})
        return state["messages"][-1].text

    return await ask_questions(scenario, build_agent(scenario, tools=[billing]))


async def run_handoff(scenario):
    @tool
    def transfer_to_billing(runtime: ToolRuntime) -> Command:
        """Hand the conversation to billing."""
        messages = [*runtime.state["messages"], ToolMessage("Transferred.", tool_call_id=runtime.tool_call_id)]
        return Command(goto="billing", update={"messages": messages}, graph=Command.PARENT)

    graph = StateGraph(MessagesState)
    graph.add_node("leasing", build_agent(scenario, tools=[transfer_to_billing]), destinations=("billing",))
    graph.add_node("billing", build_agent(scenario, "billing"))
    return await ask_questions(scenario, graph.add_edge(START, "leasing").compile())


async def run_side_call(scenario):
    async def write_title(state):
        response = await build_model(scenario).ainvoke([("system", PROMPTS["title"]), *state["messages"]])
        return {"title": response.text}

    graph = StateGraph(TitledState).add_sequence([("leasing", build_agent(scenario)), write_title])
    return await ask_questions(scenario, graph.add_edge(START, "leasing").compile())


async def run_structured_output(scenario):
    return [json.loads(reply) for reply in await ask_questions(scenario, build_agent(scenario, response_format=Quote))]


async def run_content_off(scenario):
    hide_openinference_content(LangChainInstrumentor())
    return await run_default(scenario)


run_scenarios(globals())
