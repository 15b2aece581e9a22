"""Reasoning that a model writes into its text, between tags."""

import re

_THINK_TAG = re.compile(r"\s*<(think|thinking|thought|reasoning)>", re.IGNORECASE)


def split_reasoning(text: str) -> tuple[str, str]:
    """Return the leading `<think>` blocks of `text`, and the answer after them. An unclosed block has no answer."""
    end = 0
    while opening_tag := _THINK_TAG.match(text, end):
        closing_index = text.find(closing_tag := f"</{opening_tag[1]}>", opening_tag.end())
        end = len(text) if closing_index < 0 else closing_index + len(closing_tag)
    # Some chat templates put the opening tag in the prompt.
    if not end and (closing_index := text.find("</think>\n")) >= 0 and "<think>" not in text:
        end = closing_index + len("</think>")
    return (text[:end].strip(), text[end:].lstrip()) if end else ("", text)
