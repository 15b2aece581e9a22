"""Tool calls and results that open models exchange as text, between tags."""

from conversations.parsers.json_values import get_first_text, get_first_value, parse_embedded_json
from conversations.parsers.messages.parts import Part, Text, ToolResult, build_call

TAG_PREFIX = "<tool_"


def expand_tool_tags(role: str, parts: list[Part]) -> list[Part]:
    """Replace each text of `parts` that ends in tagged calls, or is only tagged results, by those parts.

    A user's text stays text, whatever tags it has.
    """
    if role not in ("assistant", "tool"):
        return parts
    parse_text = _parse_calls if role == "assistant" else _parse_results
    expanded_parts: list[Part] = []
    for part in parts:
        if type(part) is Text and TAG_PREFIX in part.text:
            expanded_parts += parse_text(part.text) or [part]
        else:
            expanded_parts.append(part)
    return expanded_parts


def _parse_calls(text: str) -> list[Part]:
    prefix, bodies = _split_blocks(text, "tool_call")
    calls = list(map(parse_embedded_json, bodies))
    if not calls or not all(get_first_text(call, "name") for call in calls):
        return []
    return [
        Text(prefix),
        *(
            build_call("", get_first_text(call, "name"), get_first_value(call, "arguments", "parameters"))
            for call in calls
        ),
    ]


def _parse_results(text: str) -> list[Part]:
    prefix, bodies = _split_blocks(text, "tool_response")
    return [] if prefix else list(map(_build_result, bodies))


def _build_result(body: str) -> ToolResult:
    result = parse_embedded_json(body)
    if isinstance(result, dict) and result.keys() == {"name", "content"}:
        return ToolResult("", get_first_text(result, "name"), result["content"])
    return ToolResult("", "", body)


def _split_blocks(text: str, tag: str) -> tuple[str, list[str]]:
    """Return the text before the first `tag` block, and each block's body. Any other text means there are no blocks."""
    prefix, *blocks = text.split(f"<{tag}>")
    bodies = []
    for block in blocks:
        body, _, suffix = block.partition(f"</{tag}>")
        if suffix.strip():
            return text, []
        bodies.append(body.strip())
    return prefix.strip(), bodies
