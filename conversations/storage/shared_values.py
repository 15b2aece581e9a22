"""References from stored spans and calls to the texts and tool lists that their trace already holds."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from conversations.parsers.otlp.spans import Span
from conversations.schemas import Trace

# A shorter prompt costs less in the payload than a reference to the prompt store does.
MIN_SHARED_PROMPT_LENGTH = 200
# Tool lists are found by comparison, so their number is limited. Further ones stay in the payload.
MAX_SHARED_TOOL_LISTS = 50


def list_call_prompts(trace: Trace, spans: Sequence[Span]) -> list[Any]:
    """Return the distinct system prompts and tool lists of model calls that differ from those of `trace`."""
    pairs = [(span.system, span.tools) for span in spans if span.system or span.tools]
    pairs += ((step.call.get("system_prompt"), step.call.get("tools", [])) for step in trace.steps if step.call)
    prompts: set[str] = set()
    tool_lists: list[list[Any]] = []
    for prompt, tools in pairs:
        if prompt and len(prompt) >= MIN_SHARED_PROMPT_LENGTH and prompt != trace.system_prompt:
            prompts.add(prompt)
        if tools and tools != trace.tools and len(tool_lists) < MAX_SHARED_TOOL_LISTS and tools not in tool_lists:
            tool_lists.append(tools)
    return [*sorted(prompts), *tool_lists]


class SharedValues:
    """The order of the values is part of the stored format. Encoding and decoding need an equal trace.

    `call_prompts` holds the system prompts and tool lists of the trace's other calls, which are in the prompt store. A
    negative index refers to it from the end.
    """

    def __init__(self, trace: Trace | None, call_prompts: Sequence[Any] = ()) -> None:
        self._tools = trace.tools if trace else []
        self._call_prompts = call_prompts
        values = (
            [trace.system_prompt, *(entry.content for entry in trace.history), *(step.output for step in trace.steps)]
            if trace
            else []
        )
        self._texts = [value for value in values if isinstance(value, str)]

    @cached_property
    def text_indexes(self) -> dict[str, int]:
        indexes = {text: index for index, text in enumerate(self._texts) if text}
        for index, value in enumerate(self._call_prompts, -len(self._call_prompts)):
            if isinstance(value, str):
                indexes[value] = index
        return indexes

    def encode_text(self, text: str) -> str | int:
        return self.text_indexes.get(text, text)

    def decode_text(self, value: str | int) -> str:
        if isinstance(value, str):
            return value
        return self._call_prompts[value] if value < 0 else self._texts[value]

    def encode_tools(self, tools: list[Any]) -> list[Any] | int:
        """Return True for the trace's tools, an index for a list in `call_prompts`, and otherwise `tools`."""
        if tools == self._tools:
            return True
        return self._call_prompts.index(tools) - len(self._call_prompts) if tools in self._call_prompts else tools

    def decode_tools(self, value: list[Any] | int) -> list[Any]:
        if isinstance(value, list):
            return value
        return self._tools if value is True else self._call_prompts[value]
