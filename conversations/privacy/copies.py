"""Remove the copies of removed turns from a later trace and its spans.

A model's input repeats the conversation in any wording, so only what is known to remain is kept there. The turn's own
prompt and steps lose only their quotes.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from conversations.encoding.text import to_text
from conversations.parsers.otlp.spans import ModelMessage, Span, SpanKind
from conversations.privacy.quotes import QuoteFinder, iter_strings, map_strings
from conversations.schemas import CallMessage, HistoryEntry, ModelCall, Step, StepType, Trace

_STRUCTURAL_KEYS = ("role", "type")
_USER_ROLES, _SYSTEM_ROLES = ("user", "human"), ("system", "developer")


@dataclass(frozen=True)
class RemovedText:
    """`messages` matches what was said in the removed turns. `turns` also matches what their steps held."""

    messages: QuoteFinder
    turns: QuoteFinder


class CopyRemover:
    """Cleans one trace. `removed` is None for a trace that arrives after the removed text is gone."""

    def __init__(self, trace: Trace, retained_messages: Collection[str], removed: RemovedText | None) -> None:
        """`retained_messages` holds the content of the conversation's remaining messages, stripped."""
        self._trace, self._retained_messages, self._removed = trace, retained_messages, removed
        own_values = [step.text for step in trace.steps] + [
            value for step in trace.steps if step.type != StepType.LLM_CALL for value in (step.input, step.output)
        ]
        self._own_texts = {to_text(value).strip() for value in own_values}

    def clean_trace(self) -> Trace:
        trace = self._trace
        texts = self._clean_messages([(entry.role, entry.content) for entry in trace.history])
        return trace.model_copy(
            update={
                "system_prompt": self._remove_quotes(trace.system_prompt),
                # An emptied entry keeps its index, which citations refer to.
                "history": [
                    HistoryEntry.model_construct(role=entry.role, content=text)
                    for entry, text in zip(trace.history, texts, strict=True)
                ],
                "steps": [self._clean_step(step) for step in trace.steps],
            }
        )

    def clean_span(self, span: Span) -> Span:
        is_tool = span.kind in (SpanKind.TOOL, SpanKind.RETRIEVAL)
        clean_value = self._remove_quotes if is_tool else self._keep_retained
        own_outputs = [
            message._replace(
                text=self._remove_quotes(message.text),
                calls=tuple(call._replace(arguments=self._remove_quotes(call.arguments)) for call in message.calls),
            )
            for message in span.outputs
        ]
        return replace(
            span,
            attributes=self._clean_attributes(span.attributes),
            error=self._remove_quotes(span.error),
            system=self._remove_quotes(span.system),
            input=clean_value(span.input),
            result=clean_value(span.result),
            inputs=self._clean_model_messages(span.inputs),
            # The output of a graph or chain is its whole state.
            outputs=own_outputs if span.kind == SpanKind.MODEL else self._clean_model_messages(span.outputs),
        )

    def _clean_step(self, step: Step) -> Step:
        fields = {name: self._remove_quotes(getattr(step, name)) for name in ("text", "input", "output", "error")}
        if step.type == StepType.LLM_CALL:
            fields["input"] = self._clean_context(step.input, self._keep_retained(step.input))
        if step.call is not None:
            fields["call"] = self._clean_call(step.call)
        return step.model_copy(update={**fields, "attributes": self._clean_attributes(step.attributes)})

    def _clean_attributes(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return {
            key: self._keep_retained(value) if key in ("input", "output") else self._clean_context(value, value)
            for key, value in attributes.items()
        }

    def _clean_call(self, call: ModelCall) -> ModelCall:
        cleaned = call.copy()
        if "system_prompt" in call:
            cleaned["system_prompt"] = self._remove_quotes(call["system_prompt"])
        if "settings" in call:
            cleaned["settings"] = self._clean_context(call["settings"], call["settings"])
        if "output" in call:
            cleaned["output"] = [
                self._clean_call_message(message, self._remove_quotes(message.get("content", "")), is_own=True)
                for message in call["output"]
            ]
        if "messages" in call:
            texts = self._clean_messages([(item["role"], item.get("content", "")) for item in call["messages"]])
            cleaned["messages"] = [
                self._clean_call_message(message, text, is_own=False)
                for message, text in zip(call["messages"], texts, strict=True)
            ]
        return cleaned

    def _clean_call_message(self, message: CallMessage, content: str, *, is_own: bool) -> CallMessage:
        cleaned = message.copy()
        if "content" in message:
            cleaned["content"] = content
        if "name" in message and message["role"] != "tool":
            del cleaned["name"]
        if "tool_calls" in message:
            cleaned["tool_calls"] = [
                {**request, "arguments": self._remove_quotes(request["arguments"])}
                if "arguments" in request
                else request
                for request in message["tool_calls"]
                if is_own or to_text(request.get("arguments")).strip() in self._own_texts
            ]
        return cleaned

    def _clean_model_messages(self, messages: list[ModelMessage]) -> list[ModelMessage]:
        texts = self._clean_messages([(message.role, message.text) for message in messages])
        return [
            message._replace(
                text=text,
                calls=tuple(
                    call._replace(arguments=self._remove_quotes(call.arguments))
                    for call in message.calls
                    if to_text(call.arguments).strip() in self._own_texts
                ),
            )
            for message, text in zip(messages, texts, strict=True)
        ]

    def _clean_messages(self, messages: Sequence[tuple[str, Any]]) -> list[Any]:
        """Return the cleaned content of each (role, content) pair of a model's input."""
        last_user_index = max((index for index, (role, _) in enumerate(messages) if role in _USER_ROLES), default=-1)
        contents = []
        for index, (role, content) in enumerate(messages):
            if to_text(content).strip() in self._retained_messages:
                contents.append(content)
            elif role in _SYSTEM_ROLES:
                contents.append(self._clean_context(content, ""))
            elif index == last_user_index and (question := self._find_embedded_message(content)):
                # This is a template around the turn's question, often with retrieved context.
                contents.append(self._clean_context(content, question))
            else:
                cleaned = self._keep_retained(content)
                contents.append(
                    cleaned if any(map(self._is_message, iter_strings(cleaned))) else self._keep_own(content)
                )
        return contents

    def _find_embedded_message(self, content: Any) -> str:
        """Return the retained message that ends last in `content`, or "" if it holds none."""
        text = to_text(content)
        embedded = (message for message in self._retained_messages if message in text)
        return max(embedded, key=lambda message: (text.rindex(message) + len(message), len(message)), default="")

    def _is_message(self, text: str) -> bool:
        return bool(text) and text.strip() in self._retained_messages

    def _keep_own(self, value: Any) -> Any:
        return self._remove_quotes(value) if to_text(value).strip() in self._own_texts else ""

    def _keep_retained(self, value: Any) -> Any:
        """Return `value` with only its structure, retained messages, and the texts of the trace's own steps."""
        if isinstance(value, dict):
            return {
                key: item if key in _STRUCTURAL_KEYS and isinstance(item, str) else self._keep_retained(item)
                for key, item in self._clean_keys(value).items()
            }
        if isinstance(value, list):
            return [self._keep_retained(item) for item in value]
        if isinstance(value, str):
            return value if self._is_message(value) else self._keep_own(value)
        return value if isinstance(value, bool) else None

    def _remove_quotes(self, value: Any) -> Any:
        if not self._removed:
            return value
        return map_strings(self._clean_keys(value), self._removed.messages.remove_quotes)

    def _clean_keys(self, value: Any) -> Any:
        """Return `value` without quotes in its object keys, as in a result that is keyed by end user."""
        if isinstance(value, list):
            return list(map(self._clean_keys, value))
        if not (self._removed and isinstance(value, dict)):
            return value
        cleaned = {}
        for index, (key, item) in enumerate(value.items(), start=1):
            cleaned_key = self._removed.messages.remove_quotes(key)
            cleaned[key if cleaned_key == key else f"{cleaned_key} {index}"] = self._clean_keys(item)
        return cleaned

    def _clean_context(self, value: Any, default: Any) -> Any:
        """Return `value` without any quote of the removed turns, or `default` if their text is no longer known."""
        return map_strings(self._clean_keys(value), self._removed.turns.remove_quotes) if self._removed else default
