"""One invented conversation, a question with a tool call and a reply, in each provider's message format."""

QUESTION, REPLY, THOUGHT = "What is the pet fee?", "It is $45.", "Look it up."
ARGUMENTS, ARGUMENTS_JSON = {"pet": "cat"}, '{"pet": "cat"}'
RESULT, RESULT_JSON = {"fee": 45}, '{"fee": 45}'


def build_constructor(class_name, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", class_name], "kwargs": fields}


def build_dialogue(key, question, call, result, reply, *, result_role="user", agent_role="assistant"):
    roles = ("user", agent_role, result_role, agent_role)
    return [{"role": role, key: parts} for role, parts in zip(roles, (question, call, result, reply), strict=True)]


LANGCHAIN_CALL = {"id": "c1", "name": "fees", "args": ARGUMENTS, "type": "tool_call"}
MESSAGES_BY_FORMAT = {
    "openai chat": [
        {"role": "user", "content": [{"type": "text", "text": QUESTION}]},
        {
            "role": "assistant",
            "content": None,
            "reasoning_content": THOUGHT,
            "tool_calls": [{"id": "c1", "function": {"name": "fees", "arguments": ARGUMENTS_JSON}}],
        },
        {"role": "tool", "tool_call_id": "c1", "content": RESULT_JSON},
        {"role": "assistant", "content": REPLY, "refusal": None},
    ],
    "openai responses": [
        {"role": "user", "content": [{"type": "input_text", "text": QUESTION}]},
        {"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": THOUGHT}]},
        {"type": "function_call", "id": "fc", "call_id": "c1", "name": "fees", "arguments": ARGUMENTS_JSON},
        {"type": "function_call_output", "call_id": "c1", "output": RESULT_JSON},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": REPLY}]},
    ],
    "anthropic": build_dialogue(
        "content",
        QUESTION,
        [
            {"type": "thinking", "thinking": THOUGHT, "signature": "x"},
            {"type": "tool_use", "id": "c1", "name": "fees", "input": ARGUMENTS},
        ],
        [{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": RESULT_JSON}]}],
        [{"type": "text", "text": "It is "}, {"type": "text", "text": "$45.", "citations": [{"cited_text": "45"}]}],
    ),
    "gemini": build_dialogue(
        "parts",
        [{"inline_data": None, "text": QUESTION}],
        [{"text": THOUGHT, "thought": True}, {"functionCall": {"name": "fees", "args": ARGUMENTS}}],
        [{"function_response": {"name": "fees", "response": RESULT}}],
        [{"text": REPLY}, {"thoughtSignature": "x"}],
        agent_role="model",
    ),
    "bedrock": build_dialogue(
        "content",
        [{"guardContent": {"text": {"text": QUESTION}}}, {"cachePoint": {"type": "default"}}],
        [
            {"reasoningContent": {"reasoningText": {"text": THOUGHT}}},
            {"toolUse": {"toolUseId": "c1", "name": "fees", "input": ARGUMENTS}},
        ],
        [{"toolResult": {"toolUseId": "c1", "content": [{"json": RESULT}]}}],
        [{"text": REPLY}],
    ),
    "langchain dicts": [
        {"type": "human", "data": {"content": QUESTION, "type": "human"}},
        {"type": "ai", "content": [{"type": "reasoning", "reasoning": THOUGHT}], "tool_calls": [LANGCHAIN_CALL]},
        {"type": "tool", "content": RESULT_JSON, "tool_call_id": "c1", "status": "success"},
        {"type": "ai", "content": REPLY, "additional_kwargs": {"refusal": None}, "tool_calls": []},
    ],
    "langchain constructors": [
        build_constructor("HumanMessage", content=QUESTION),
        build_constructor(
            "AIMessage", content="", tool_calls=[LANGCHAIN_CALL], additional_kwargs={"reasoning_content": THOUGHT}
        ),
        build_constructor("ToolMessage", content=RESULT_JSON, tool_call_id="c1"),
        build_constructor("AIMessageChunk", content=REPLY),
    ],
    "llamaindex": [
        {"role": "user", "blocks": [{"block_type": "text", "text": QUESTION}]},
        {
            "role": "assistant",
            "blocks": [
                {"block_type": "thinking", "content": THOUGHT},
                {"block_type": "tool_call", "tool_call_id": "c1", "tool_name": "fees", "tool_kwargs": ARGUMENTS},
            ],
        },
        {
            "role": "tool",
            "additional_kwargs": {"tool_call_id": "c1"},
            "blocks": [{"block_type": "text", "text": RESULT_JSON}],
        },
        {"role": "assistant", "blocks": [{"block_type": "text", "text": REPLY}]},
    ],
    "vercel model messages": build_dialogue(
        "content",
        QUESTION,
        [
            {"type": "reasoning", "text": THOUGHT},
            {"type": "tool-call", "toolCallId": "c1", "toolName": "fees", "input": ARGUMENTS},
        ],
        [{"type": "tool-result", "toolCallId": "c1", "toolName": "fees", "output": {"type": "json", "value": RESULT}}],
        [{"type": "text", "text": REPLY}],
        result_role="tool",
    ),
    "vercel ui messages": [
        {"id": "1", "role": "user", "parts": [{"type": "text", "text": QUESTION}]},
        {
            "id": "2",
            "role": "assistant",
            "parts": [
                {"type": "step-start"},
                {"type": "reasoning", "text": THOUGHT},
                {
                    "type": "tool-fees",
                    "toolCallId": "c1",
                    "state": "output-available",
                    "input": ARGUMENTS,
                    "output": RESULT,
                },
                {"type": "step-start"},
                {"type": "text", "text": REPLY, "state": "done"},
                {"type": "source-url", "sourceId": "s", "url": "https://example.com/fees"},
            ],
        },
    ],
    "vercel 4 ui messages": [
        {"role": "user", "content": QUESTION},
        {
            "role": "assistant",
            "content": REPLY,
            "reasoning": THOUGHT,
            "toolInvocations": [
                {"state": "result", "toolCallId": "c1", "toolName": "fees", "args": ARGUMENTS, "result": RESULT}
            ],
        },
    ],
    "genai": build_dialogue(
        "parts",
        [{"type": "text", "content": QUESTION}],
        [
            {"type": "reasoning", "content": THOUGHT},
            {"type": "tool_call", "id": "c1", "name": "fees", "arguments": ARGUMENTS},
        ],
        [{"type": "tool_call_response", "id": "c1", "response": RESULT}],
        [{"type": "text", "content": REPLY}],
        result_role="tool",
    ),
    "sharegpt": [
        {"from": "human", "value": QUESTION},
        {"from": "function_call", "value": '{"name": "fees", "arguments": {"pet": "cat"}}'},
        {"from": "observation", "value": RESULT_JSON},
        {"from": "gpt", "value": f"<think>{THOUGHT}</think>\n{REPLY}"},
    ],
}
REPRS_BY_FORMAT = {
    "langchain": [
        f"HumanMessage(content={QUESTION!r}, additional_kwargs={{}}, id='1')",
        f"AIMessage(content='', additional_kwargs={{'refusal': None}}, tool_calls=[{LANGCHAIN_CALL!r}])",
        f"content={RESULT_JSON!r} name='fees' tool_call_id='c1'",
        f"content={REPLY!r} additional_kwargs={{}} response_metadata={{'logprob': -0.5}}",
    ],
    "llamaindex": [
        f"ChatMessage(role=<MessageRole.USER: 'user'>, blocks=[TextBlock(block_type='text', text={QUESTION!r})])",
        (
            "ChatMessage(role=<MessageRole.ASSISTANT: 'assistant'>, additional_kwargs={'tool_calls': "
            f"[ToolCall(id='c1', function=Function(arguments={ARGUMENTS_JSON!r}, name='fees'), type='function')]}}, "
            "blocks=[])"
        ),
        (
            "ChatMessage(role=<MessageRole.TOOL: 'tool'>, additional_kwargs={'tool_call_id': 'c1', 'raw': <a.B object>}"
            f", blocks=[TextBlock(block_type='text', text={RESULT_JSON!r})])"
        ),
        f"ChatMessage(role='assistant', blocks=[TextBlock(block_type='text', text={REPLY!r})])",
    ],
}
