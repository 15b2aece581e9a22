"""The same invented turn as OTLP spans in each supported attribute convention."""

import json

from tests.support.spans import (
    ARGUMENTS,
    QUESTION,
    REPLY,
    RESULT,
    build_agent_attributes,
    build_chat_attributes,
    build_span,
    build_tool_attributes,
)
from tests.support.turns import PROMPT


def flatten_attributes(prefix, value):
    if not isinstance(value, dict | list):
        return {prefix: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, item in items for key, leaf in flatten_attributes(f"{prefix}.{name}", item).items()}


INITIAL_MESSAGES = [{"role": "system", "content": PROMPT}, {"role": "user", "content": QUESTION}]
FUNCTION_CALL = {"id": "call-1", "function": {"name": "open_slots", "arguments": ARGUMENTS}}
TOOL_MESSAGE = {"role": "tool", "tool_call_id": "call-1", "content": RESULT}
REPLY_MESSAGE = {"role": "assistant", "content": REPLY}


def build_openinference_spans():
    def build_call(inputs, output, token_count):
        return {
            "openinference.span.kind": "LLM",
            "llm.model_name": "some-model",
            "llm.token_count.prompt": token_count * 10,
            "llm.token_count.completion": token_count,
            "output.value": '{"id": "the provider\'s own JSON"}',
            **flatten_attributes("llm.input_messages", [{"message": message} for message in inputs]),
            **flatten_attributes("llm.output_messages", [{"message": output}]),
        }

    tool_request = {"role": "assistant", "tool_calls": [{"tool_call": FUNCTION_CALL}]}
    root = {"openinference.span.kind": "CHAIN", "session.id": "c-1", "input.value": QUESTION, "output.value": REPLY}
    tool_execution = {"openinference.span.kind": "TOOL", "tool.name": "open_slots", "input.value": ARGUMENTS}
    return [
        build_span(1, None, 0, 5, root),
        build_span(2, 1, 1, 2, build_call(INITIAL_MESSAGES, tool_request, 10)),
        build_span(3, 1, 2, 3, tool_execution | {"output.value": RESULT}),
        build_span(4, 1, 3, 4, build_call([*INITIAL_MESSAGES, tool_request, TOOL_MESSAGE], REPLY_MESSAGE, 20)),
    ]


def build_openllmetry_spans():
    def build_call(inputs, output, token_count):
        return {
            "llm.request.type": "chat",
            "gen_ai.request.model": "some-model",
            "gen_ai.usage.prompt_tokens": token_count * 10,
            "gen_ai.usage.completion_tokens": token_count,
            **flatten_attributes("gen_ai.prompt", inputs),
            **flatten_attributes("gen_ai.completion", [output]),
        }

    def build_entity(kind, name, arguments, output):
        values = {"name": name, "input": json.dumps({"args": arguments, "kwargs": {}}), "output": output}
        return {"traceloop.span.kind": kind, **flatten_attributes("traceloop.entity", values)}

    tool_request = {"role": "assistant", "tool_calls": [{"id": "call-1", **FUNCTION_CALL["function"]}]}
    session = {"traceloop.association.properties.session_id": "c-1"}
    return [
        build_span(1, None, 0, 5, build_entity("workflow", "answer", ["c-1", QUESTION], json.dumps(REPLY)) | session),
        build_span(2, 1, 1, 2, build_call(INITIAL_MESSAGES, tool_request, 10)),
        build_span(3, 1, 2, 3, build_entity("tool", "open_slots", ["4B"], RESULT)),
        build_span(4, 1, 3, 4, build_call([*INITIAL_MESSAGES, tool_request, TOOL_MESSAGE], REPLY_MESSAGE, 20)),
    ]


def build_vercel_spans():
    def build_call(token_count, **overrides):
        usage = {"inputTokens": token_count * 10, "outputTokens": token_count}
        values = {"operationId": "ai.streamText.doStream", "model.id": "some-model", "usage": usage, **overrides}
        return flatten_attributes("ai", values | {"prompt.messages": json.dumps(INITIAL_MESSAGES)})

    calls = json.dumps([{"toolCallId": "call-1", "toolName": "open_slots", "input": ARGUMENTS}])
    root = {
        "operationId": "ai.streamText",
        "prompt": json.dumps({"system": PROMPT, "prompt": QUESTION}),
        "response.text": REPLY,
        "usage.inputTokens": 300,
        "telemetry.metadata.conversationId": "c-1",
    }
    tool_execution = {"name": "open_slots", "id": "call-1", "args": ARGUMENTS, "result": RESULT}
    return [
        build_span(1, None, 0, 5, flatten_attributes("ai", root)),
        build_span(2, 1, 1, 2, build_call(10, response={"toolCalls": calls})),
        build_span(3, 1, 2, 3, flatten_attributes("ai", {"operationId": "ai.toolCall", "toolCall": tool_execution})),
        build_span(4, 1, 3, 4, build_call(20, response={"text": REPLY})),
    ]


def build_google_adk_spans():
    def build_call(contents, part, token_count):
        body = {"config": {"system_instruction": PROMPT}, "contents": contents}
        return {
            "gen_ai.request.model": "some-model",
            "gen_ai.usage.input_tokens": token_count * 10,
            "gen_ai.usage.output_tokens": token_count,
            "gcp.vertex.agent.llm_request": json.dumps(body),
            "gcp.vertex.agent.llm_response": json.dumps({"content": {"role": "model", "parts": [part]}}),
        }

    question = {"role": "user", "parts": [{"text": QUESTION}]}
    tool_request = {"function_call": {"name": "open_slots", "args": json.loads(ARGUMENTS)}}
    result = {"role": "user", "parts": [{"function_response": {"name": "open_slots", "response": json.loads(RESULT)}}]}
    return [
        build_span(1, None, 0, 5, build_agent_attributes()),
        build_span(2, 1, 1, 2, build_call([question], tool_request, 10)),
        build_span(
            4, 1, 3, 4, build_call([question, {"role": "model", "parts": [tool_request]}, result], {"text": REPLY}, 20)
        ),
    ]


def build_event_spans():
    def build_call(number, start, events, choice, token_count):
        events = [*events, ("gen_ai.choice", {"message": json.dumps([choice])})]
        return build_span(
            number,
            1,
            start,
            start + 1,
            build_chat_attributes([], system=None, tokens=(token_count * 10, token_count)),
            events=events,
        )

    question = [("gen_ai.user.message", {"content": json.dumps([{"text": QUESTION}])})]
    tool_request = {"toolUse": {"toolUseId": "call-1", "name": "open_slots", "input": json.loads(ARGUMENTS)}}
    tool_execution = [
        ("gen_ai.tool.message", {"content": ARGUMENTS}),
        ("gen_ai.choice", {"message": json.dumps([{"text": RESULT}])}),
    ]
    return [
        build_span(1, None, 0, 5, build_agent_attributes(system_prompt=PROMPT), events=question),
        build_call(2, 1, question, tool_request, 10),
        build_span(3, 1, 2, 3, build_tool_attributes(arguments=None, result=None), events=tool_execution),
        build_call(4, 3, question, {"text": REPLY}, 20),
    ]


TOOL_REQUEST = {"role": "assistant", "content": None, "tool_calls": [FUNCTION_CALL]}
SECOND_MESSAGES = [*INITIAL_MESSAGES, TOOL_REQUEST, TOOL_MESSAGE]


def build_langfuse_spans():
    def build_observation(kind, observation_input, output, **values):
        values |= {"type": kind, "input": observation_input, "output": output}
        return {
            f"langfuse.observation.{key}": value if isinstance(value, str) else json.dumps(value)
            for key, value in values.items()
        }

    def build_call(messages, output, token_count):
        values = {"model.name": "some-model", "usage_details": {"input": token_count * 10, "output": token_count}}
        return build_observation("generation", {"messages": messages}, output, **values)

    root = build_observation("span", {"args": [QUESTION], "kwargs": {}}, REPLY) | {"session.id": "c-1"}
    return [
        build_span(1, None, 0, 5, root),
        build_span(2, 1, 1, 2, build_call(INITIAL_MESSAGES, TOOL_REQUEST, 10)),
        build_span(3, 1, 2, 3, build_observation("tool", {"args": ["4B"], "kwargs": {}}, RESULT), name="open_slots"),
        build_span(4, 1, 3, 4, build_call(SECOND_MESSAGES, REPLY_MESSAGE, 20)),
    ]


def build_mlflow_spans():
    def build_values(kind, inputs, outputs, **values):
        values |= {"mlflow.spanType": kind, "mlflow.spanInputs": inputs, "mlflow.spanOutputs": outputs}
        return {key: json.dumps(value) for key, value in values.items()}

    def build_call(messages, output, token_count):
        usage = {"input_tokens": token_count * 10, "output_tokens": token_count}
        values = {"mlflow.llm.model": "some-model", "mlflow.chat.tokenUsage": usage}
        return build_values("CHAT_MODEL", {"messages": messages}, {"choices": [{"message": output}]}, **values)

    return [
        build_span(1, None, 0, 5, build_values("AGENT", {"question": QUESTION}, REPLY, **{"session.id": "c-1"})),
        build_span(2, 1, 1, 2, build_call(INITIAL_MESSAGES, TOOL_REQUEST, 10)),
        build_span(3, 1, 2, 3, build_values("TOOL", {"unit": "4B"}, json.loads(RESULT)), name="open_slots"),
        build_span(4, 1, 3, 4, build_call(SECOND_MESSAGES, REPLY_MESSAGE, 20)),
    ]


def build_langsmith_spans():
    def build_run(kind, inputs, outputs, **values):
        content = {"gen_ai.prompt": json.dumps(inputs), "gen_ai.completion": json.dumps(outputs)}
        return {"langsmith.span.kind": kind, "langsmith.metadata.thread_id": "c-1", **content, **values}

    def build_call(messages, output, token_count):
        values = {"request.model": "some-model", "usage.input_tokens": token_count * 10}
        values = flatten_attributes("gen_ai", values | {"usage.output_tokens": token_count})
        return build_run("llm", {"messages": [messages]}, {"generations": [[{"message": output}]]}, **values)

    state = [{"type": "human", "content": QUESTION}, {"type": "ai", "content": REPLY}]
    result = {"output": {"type": "tool", "content": RESULT, "tool_call_id": "call-1"}}
    return [
        build_span(1, None, 0, 5, build_run("chain", {"messages": [["user", QUESTION]]}, {"messages": state})),
        build_span(2, 1, 1, 2, build_call(INITIAL_MESSAGES, TOOL_REQUEST, 10)),
        build_span(3, 1, 2, 3, build_run("tool", {"unit": "4B"}, result), name="open_slots"),
        build_span(4, 1, 3, 4, build_call(SECOND_MESSAGES, REPLY_MESSAGE, 20)),
    ]
