"""Genkit: parts, which are identified by their key. `text` and `toolResponse` are as in Gemini."""

from collections.abc import Sequence
from typing import Any

from conversations.parsers.json_values import get_first_text, get_first_value
from conversations.parsers.messages.parts import Part, PartParser, build_call


def _parse_tool_request(part: dict[str, Any]) -> Sequence[Part]:
    call = part["toolRequest"]
    return (build_call(get_first_text(call, "ref"), get_first_text(call, "name"), get_first_value(call, "input")),)


PARSERS_BY_KEY: dict[str, PartParser] = {"toolRequest": _parse_tool_request}
