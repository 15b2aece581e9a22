"""Replace personal data with placeholders such as `[PHONE-XKQMWA4821]`.

A value gets the same placeholder in every location and format, so a reply that repeats a tool's value still matches it,
and a fabricated value still does not.
"""

import hmac
import re
from base64 import b32encode
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from conversations.models import RedactionKind
from conversations.privacy.email_addresses import find_email_addresses
from conversations.privacy.folding import FoldedText, replace_spans
from conversations.privacy.number_labels import Label, classify_key
from conversations.privacy.personal_numbers import PersonalMatch, find_personal_numbers

PLACEHOLDER = re.compile(r"[A-Z]{3,5}-X[A-Z2-7]{5}\d{4}")
_MIN_MATCH_LENGTH = len("a@b.cd")
# ASCII text needs one of these to hold a value in any spelling.
_MATCH_HINT = re.compile(r"[@%&\\\])}]|[0-9][ .-]?[0-9]")
_MIN_NUMBER, _MAX_NUMBER = 10**6, 10**19


class RedactedRecord(NamedTuple):
    value: Any
    # The placeholders of bare digits that nothing in the record labels, which may therefore not be personal.
    guessed_placeholders: set[str]


@dataclass
class _Pass:
    """The normalized values that one pass over a record has seen. It leaves guesses in `exempt` unchanged."""

    exempt: Collection[str] = ()
    not_personal: set[str] = field(default_factory=set)
    confirmed: set[str] = field(default_factory=set)
    guessed: dict[str, str] = field(default_factory=dict)


class Redactor:
    def __init__(self, kinds: Collection[str], key: str) -> None:
        self._kinds, self._key = kinds, key.encode()
        # Receives each folded text before it is searched.
        self.before_search: Callable[[str], None] = lambda text: None
        # Cache the matches, because system prompts and histories repeat in every turn.
        self._matches_by_text: dict[tuple[str, Label], list[PersonalMatch]] = {}

    def redact_text(self, text: str, label: Label = Label.NONE) -> str:
        return self.redact_record(text, label).value

    def redact_value(self, value: Any) -> Any:
        return self.redact_record(value).value

    def redact_record(self, value: Any, label: Label = Label.NONE) -> RedactedRecord:
        """Redact a JSON `value` recursively. Digits that it labels as an amount or an order stay in all its parts."""
        state = _Pass()
        redacted = self._redact(value, "", label, state)
        if exempt := (state.not_personal - state.confirmed) & state.guessed.keys():
            redacted = self._redact(value, "", label, state := _Pass(exempt))
        guesses = {placeholder for number, placeholder in state.guessed.items() if number not in state.confirmed}
        return RedactedRecord(redacted, guesses)

    def _redact(self, value: Any, key: str, label: Label, state: _Pass) -> Any:
        if isinstance(value, str):
            if len(value) < _MIN_MATCH_LENGTH or (value.isascii() and not _MATCH_HINT.search(value)):
                return value
            return self._replace_matches(value, classify_key(key, is_number=False) if key else label, state)
        if isinstance(value, dict):
            return {
                self._redact(name, "", Label.NONE, state): self._redact(item, _join_keys(key, name), label, state)
                for name, item in value.items()
            }
        if isinstance(value, list | tuple):
            build_sequence = getattr(value, "_make", type(value))  # A named tuple is built with `_make`.
            return build_sequence([self._redact(item, key, label, state) for item in value])
        # A whole number is matched as text, because a reply would quote it as text.
        if isinstance(value, int | float) and _MIN_NUMBER <= value < _MAX_NUMBER and value == int(value):
            text = str(int(value))
            redacted = self._replace_matches(text, classify_key(key, is_number=True) if key else label, state)
            return value if redacted == text else redacted
        return value

    def _replace_matches(self, text: str, label: Label, state: _Pass) -> str:
        if (matches := self._matches_by_text.get((text, label))) is None:
            matches = self._matches_by_text[text, label] = self._find_matches(text, label)
        replacements = []
        for start, end, kind, value, is_guess in matches:
            if kind is None:
                state.not_personal.add(value)
            elif not (is_guess and value in state.exempt):
                placeholder = self._build_placeholder(kind, value)
                # Keep a card's last four digits: agents quote them to customers, and a receipt must match them.
                suffix = f" ending {value[-4:]}" if kind == RedactionKind.CARD else ""
                replacements.append((start, end, f"[{placeholder}{suffix}]"))
                if is_guess:
                    state.guessed[value] = placeholder
                else:
                    state.confirmed.add(value)
        return replace_spans(text, replacements) if replacements else text

    def _find_matches(self, text: str, label: Label) -> list[PersonalMatch]:
        """Return the matches in order, with offsets into `text`. Of two that overlap, the one found first is kept."""
        folded = FoldedText(text)
        self.before_search(folded.text)
        candidates = [
            PersonalMatch(start, end, RedactionKind.EMAIL, folded.text[start:end].casefold())
            for start, end in (find_email_addresses(folded.text) if RedactionKind.EMAIL in self._kinds else ())
        ]
        candidates += find_personal_numbers(folded.text, self._kinds, label)
        matches, is_taken = [], bytearray(len(folded.text) if candidates else 0)
        for match in candidates:
            if not any(is_taken[match.start : match.end]):
                is_taken[match.start : match.end] = b"\1" * (match.end - match.start)
                start, end = folded.get_original_span(match.start, match.end)
                matches.append(match._replace(start=start, end=end))
        return sorted(matches, key=lambda match: match.start)

    def _build_placeholder(self, kind: RedactionKind, value: str) -> str:
        """Derive a placeholder from an HMAC of `value`: a plain hash of a phone number could be brute-forced.

        The format, letters followed by digits, makes the placeholder parse as an identifier.
        """
        digest = hmac.digest(self._key, f"{kind}:{value}".encode(), "sha256")
        return f"{kind.upper()}-X{b32encode(digest).decode()[:5]}{int.from_bytes(digest[-8:]) % 10_000:04}"


def _join_keys(parent_key: str, key: Any) -> str:
    """Return the key that labels a nested value. A generic key, as in `{"phone": {"value": …}}`, adds nothing."""
    return parent_key if parent_key and key in ("value", "number", "text") else str(key)
