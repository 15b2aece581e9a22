"""The stored form of the model calls that a sender supplied. It is versioned as part of `payloads.TRACE_FORMAT`.

Each distinct message is stored once, and a call lists indexes. A text that the trace already holds is an index too.
"""

from typing import Any, cast

from pydantic_core import to_json

from conversations.schemas import ModelCall, Trace
from conversations.storage.shared_values import SharedValues
from conversations.storage.versioning import JsonDocument

_MESSAGE_LIST_KEYS = ("messages", "output")


def encode_calls(trace: Trace, shared: SharedValues) -> JsonDocument:
    indexes_by_message: dict[bytes, int] = {}
    messages: list[JsonDocument] = []

    def add_message(message: JsonDocument) -> int:
        index = indexes_by_message.setdefault(to_json(message), len(messages))
        if index == len(messages):
            content = {"content": shared.encode_text(message["content"])} if "content" in message else {}
            messages.append(message | content)
        return index

    records = []
    for step_index, step in enumerate(trace.steps):
        if step.call is not None:
            record: dict[str, Any] = dict(step.call)
            record |= {key: list(map(add_message, record[key])) for key in _MESSAGE_LIST_KEYS if key in record}
            if record.get("system_prompt"):
                record["system_prompt"] = shared.encode_text(record["system_prompt"])
            if record.get("tools"):
                record["tools"] = shared.encode_tools(record["tools"])
            records.append((step_index, record))
    return {"messages": messages, "steps": records}


def decode_calls(document: JsonDocument, shared: SharedValues) -> dict[int, ModelCall]:
    """Return the calls by the index of their step."""
    messages = [
        message | {"content": shared.decode_text(message["content"])} if "content" in message else message
        for message in document["messages"]
    ]
    calls = {}
    for step_index, record in document["steps"]:
        call = record | {key: [messages[index] for index in record[key]] for key in _MESSAGE_LIST_KEYS if key in record}
        if call.get("system_prompt") is not None:
            call["system_prompt"] = shared.decode_text(call["system_prompt"])
        if "tools" in call:
            call["tools"] = shared.decode_tools(call["tools"])
        calls[step_index] = cast(ModelCall, call)
    return calls
