"""The typed content parts that each provider's module yields, and the message that they are combined into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from conversations.parsers.json_values import get_first_value, parse_embedded_json


class Text(NamedTuple):
    text: str
    # A provider splits a reply with citations mid-sentence, so its parts are joined without a separator.
    has_citations: bool = False
    # The text is that of an attached document.
    is_attachment: bool = False


class Reasoning(NamedTuple):
    text: str


class Refusal(NamedTuple):
    text: str


class Media(NamedTuple):
    """An image, a recording or a file. It is shown as `[type]`, and is a gap in the evidence."""

    type: str


class UnknownPart(NamedTuple):
    """A part that no parser reads. It adds no text, and is a gap in the evidence."""

    type: str


class ToolCallRequest(NamedTuple):
    id: str
    name: str
    arguments: Any


class ToolCall(NamedTuple):
    request: ToolCallRequest
    is_provider_run: bool = False


class ToolResult(NamedTuple):
    """A tool's result. `content` is a JSON value, or a tuple of parts if the provider's module has parsed it."""

    call_id: str
    tool: str
    content: Any
    failed: bool = False
    # The part that holds this result also holds its call, so the result does not end a model call.
    is_inline: bool = False


class CallBoundary(NamedTuple):
    """The start of another model call within one message."""


Part = Text | Reasoning | Refusal | Media | UnknownPart | ToolCall | ToolResult | CallBoundary
PartParser = Callable[[dict[str, Any]], Sequence[Part]]


@dataclass(slots=True)
class ParsedMessage:
    """A message in any provider's format. A tool result has the role `tool`, regardless of the provider's role."""

    role: str
    text: str = ""
    reasoning: str = ""
    refusal: str = ""
    calls: tuple[ToolCallRequest, ...] = ()
    # Calls that the provider ran within its response. Their results, where recorded, are the next messages.
    provider_calls: tuple[ToolCallRequest, ...] = ()
    call_id: str = ""
    tool: str = ""
    failed: bool = False
    media_types: tuple[str, ...] = ()
    unknown_types: tuple[str, ...] = ()
    # The texts of the documents that a user sent with `text`.
    attachments: tuple[str, ...] = ()
    # The source is one part or item of a message or response, not a message of its own.
    is_fragment: bool = False
    # The model marked the text as a progress note, not as its answer.
    is_commentary: bool = False

    @property
    def visible_text(self) -> str:
        """Return the text that the recipient saw, which is the refusal if there is no other."""
        return self.text or self.refusal

    @property
    def has_content(self) -> bool:
        return bool(self.visible_text or self.calls or self.provider_calls) or self.role == "tool"

    def list_gaps(self, location: str) -> list[str]:
        """Describe the content that was not read. `location` names this message, such as "a user message"."""
        return [f"{location} holds content that is not text ({name})" for name in self.media_types] + [
            f"{location} holds a part of an unknown type ({name})" for name in self.unknown_types
        ]


def build_call(call_id: str, name: str, arguments: Any, *, is_provider_run: bool = False) -> ToolCall:
    """Build a call. Arguments that are not valid JSON stay text, because they are still evidence."""
    return ToolCall(ToolCallRequest(call_id, name, parse_embedded_json(arguments)), is_provider_run)


def build_media_parsers(*part_types: str) -> dict[str, PartParser]:
    def build_parser(part_type: str) -> PartParser:
        return lambda part: (Media(part_type),)

    return {part_type: build_parser(part_type) for part_type in part_types}


def skip_part(part: dict[str, Any]) -> Sequence[Part]:
    """Parse a part that holds nothing that a model or a user read, such as a cache marker."""
    return ()


def parse_text_part(part: dict[str, Any]) -> Sequence[Part]:
    """Parse a text part. Every format has one, and they differ only in the key of the text."""
    text = get_first_value(part, "text", "content", "value")
    if isinstance(text, dict):
        text = text.get("value", text)  # OpenAI's Assistants API nests the text beside its annotations.
    if isinstance(text, str):
        return (Text(text, bool(part.get("citations"))),)
    if text is None and part.keys() <= {"type", "text", "content", "value"}:
        return (Text(""),)  # The sender did not capture content.
    if isinstance(text, int | float):
        return (Text(str(text)),)
    return (UnknownPart(f"text with the keys {', '.join(part)}"),)


def parse_reasoning_part(part: dict[str, Any]) -> Sequence[Part]:
    """Parse a reasoning part. The types `reasoning` and `thinking` occur in six formats, each with its own key."""
    texts = []
    for key in ("thinking", "reasoning", "text", "content", "summary"):
        value = part.get(key)
        texts += [get_first_value(item, "text") for item in value] if isinstance(value, list) else [value]
    return (Reasoning("\n".join(text for text in texts if text and isinstance(text, str))),)
