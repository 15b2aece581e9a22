"""ShareGPT: messages with `from` and `value`, including the tool messages of fine-tuning data sets."""

from typing import Any

from conversations.parsers.json_values import parse_embedded_json


def is_message(message: dict[str, Any]) -> bool:
    return "value" in message and isinstance(message.get("from"), str)


def convert_message(message: dict[str, Any]) -> dict[str, Any]:
    """Return `message` with the keys of an OpenAI chat message."""
    if message["from"] not in ("function_call", "tool_call"):
        return message | {"role": message["from"], "content": message["value"]}
    calls = parse_embedded_json(message["value"])
    return {"role": "assistant", "tool_calls": calls if isinstance(calls, list) else [calls]}
