"""The IDs that spans carry: of the agent, the conversation and the end user."""

import hashlib
import re
from functools import lru_cache
from typing import Any

from conversations.encoding.text import to_text
from conversations.parsers.json_values import get_first_value, parse_embedded_json
from conversations.parsers.otlp.conventions import CONVENTIONS, build_conversation_keys, build_end_user_keys
from conversations.parsers.otlp.spans import Span
from conversations.schemas import MAX_ID_LENGTH

# What a scrubber, an unset variable or an unexpanded template leaves. Many people share such a value.
_PLACEHOLDER = re.compile(
    r"""["']?(?:
        [\[<(_*]*(?:scrubbed|redacted|masked|filtered|hidden|removed)(?:[\]>)_*]*|[ :_-][^\]>]*[\]>])
        | none | null | nil | nan | undefined | unknown | n/a | \[object\ \w+\]
        | \*+ | 0{8}(?:-0{4}){3}-0{12} | \$?\{+\ ?[a-z_.]+\ ?\}+
    )["']?""",
    re.IGNORECASE | re.VERBOSE,
)
_CONVERSATION_KEYS = [key for convention in CONVENTIONS for key in convention.keys.get("conversation", ())]
_METADATA_KEYS = {"conversation": build_conversation_keys(""), "end_user": build_end_user_keys("")}
_METADATA_USER_KEY = re.compile("|".join(f'"{key}"' for key in _METADATA_KEYS["end_user"]))


def normalize_identifier(value: Any) -> str:
    """Return `value` as text of at most `MAX_ID_LENGTH` characters. A hash suffix keeps truncated IDs distinct."""
    text = to_text(value).strip()
    if len(text) <= MAX_ID_LENGTH:
        return text
    return f"{text[: MAX_ID_LENGTH - 17]}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def is_placeholder(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= MAX_ID_LENGTH and _matches_placeholder(value)


@lru_cache(maxsize=256)
def _matches_placeholder(text: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(text.strip()))


def find_placeholder_key(span: Span) -> str:
    """Return the attribute of `span` that holds a placeholder instead of a conversation ID, or ""."""
    return next((key for key in _CONVERSATION_KEYS if is_placeholder(span.attributes.get(key))), "")


def read_metadata_identifiers(span: Span) -> None:
    """Fill the missing IDs of `span` from the attribute `metadata`, where OpenInference puts a run's configuration."""
    text = to_text(span.attributes["metadata"])
    if span.conversation and (span.end_user or not _METADATA_USER_KEY.search(text)):
        return
    metadata = parse_embedded_json(text)
    for name, keys in _METADATA_KEYS.items():
        setattr(span, name, getattr(span, name) or _find_identifier(metadata, keys))


def get_resource_conversation_id(resource: dict[str, Any]) -> str:
    return _find_identifier(resource, ["gen_ai.conversation.id", "session.id"])


def get_agent_name(resource: dict[str, Any]) -> str:
    """Return `service.name`, or Phoenix's project name if the service has only the SDK's default name."""
    service_name = to_text(resource.get("service.name"))
    if service_name and not service_name.startswith("unknown_service"):
        return service_name
    return to_text(resource.get("openinference.project.name")) or service_name


def _find_identifier(mapping: Any, keys: list[str]) -> str:
    values = (get_first_value(mapping, key) for key in keys)
    return next(
        (normalize_identifier(value) for value in values if type(value) in (str, int) and not is_placeholder(value)), ""
    )
