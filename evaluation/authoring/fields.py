"""Field types and validators shared by criteria, cases and batches."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from conversations.agents import ensure_agent
from conversations.encoding.text import Sanitized
from conversations.exceptions import InvalidInputError
from conversations.models import Agent

Slug = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=100, coerce_numbers_to_str=True)]
Title = Annotated[str, Field(max_length=200, coerce_numbers_to_str=True), Sanitized]
LongText = Annotated[str, Field(max_length=20_000, coerce_numbers_to_str=True), Sanitized]


def reject_duplicates(entity_name: str, slugs: Iterable[str]) -> None:
    if duplicates := [slug for slug, count in Counter(slugs).items() if count > 1]:
        raise InvalidInputError(f"the {entity_name} {duplicates[0]!r} is given more than once")


def ensure_optional_agent(slug: str | None) -> Agent | None:
    return ensure_agent(slug) if slug else None
