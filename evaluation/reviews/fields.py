"""Field types shared by review, feedback and punchlist requests."""

from typing import Annotated

from pydantic import AfterValidator, Field

from conversations.encoding.text import Sanitized

NoteText = Annotated[str, Field(max_length=5_000), Sanitized, AfterValidator(str.strip)]
PersonName = Annotated[str, Field(max_length=150), Sanitized, AfterValidator(str.strip)]
ItemTitle = Annotated[str, Field(max_length=200), Sanitized, AfterValidator(str.strip)]
