"""Count the replies that cite each section of a system prompt, and diff two prompt versions."""

from difflib import SequenceMatcher, unified_diff
from itertools import islice
from typing import Literal

from django.db.models import Count, Q, QuerySet
from pydantic import BaseModel, Field

from conversations.caching import get_or_compute
from conversations.models import Prompt, PromptPart
from conversations.prompts.sections import PromptSection, split_sections
from conversations.prompts.store import StoredPrompts
from rationale.models import Mention, MentionKind
from rationale.schemas import Driver

_IS_PROMPT_DRIVEN = Q(grounding__driver=Driver.PROMPT)


class CitedSection(BaseModel):
    title: str
    start: int
    end: int
    text: str
    cited_by: int = Field(description="Replies whose Why cites a section of this title, in any version.")
    drove: int = Field(description="Those of them whose driver is the prompt.")


class SectionChange(BaseModel):
    title: str
    change: Literal["added", "removed", "changed"]
    lines: list[str] = Field(description="A unified diff: each line starts with +, -, a space or @@.")


def select_system_prompts() -> QuerySet[Prompt]:
    return Prompt.objects.filter(part=PromptPart.SYSTEM).select_related("agent").defer("section_ids")


def list_cited_sections(prompt: Prompt) -> list[CitedSection]:
    sections = _load_sections(prompt)
    titles = frozenset(section.title for section in sections)

    def count_citations() -> dict[int, tuple[int, int]]:
        """Key the counts by title hash, because the cache may outlive an erasure of the title."""
        mentions = Mention.objects.filter(agent=prompt.agent_id, kind=MentionKind.SECTION, name__in=titles)
        rows = mentions.values_list("name").annotate(Count("pk"), drove=Count("pk", filter=_IS_PROMPT_DRIVEN))
        return {hash(title): (citation_count, driver_count) for title, citation_count, driver_count in rows}

    counts_by_title_hash, _ = get_or_compute(("sections", prompt.agent_id, hash(titles)), count_citations)
    cited_sections = []
    for section in sections:
        citation_count, driver_count = counts_by_title_hash.get(hash(section.title), (0, 0))
        section_fields = {"title": section.title, "start": section.start, "end": section.end, "text": section.text}
        cited_sections.append(CitedSection(**section_fields, cited_by=citation_count, drove=driver_count))
    return cited_sections


def diff_prompts(older: Prompt, newer: Prompt) -> list[SectionChange]:
    """Return the sections that were added, changed or removed between `older` and `newer`."""
    old_sections, new_sections = _load_sections(older), _load_sections(newer)
    changes = []
    matcher = SequenceMatcher(None, [old.digest for old in old_sections], [new.digest for new in new_sections])
    for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if operation == "equal":
            continue
        removed = old_sections[old_start:old_end]
        for section in new_sections[new_start:new_end]:
            previous = next((old for old in removed if _is_same_section(old, section)), None)
            if previous:
                removed.remove(previous)
            lines = _diff_lines(previous.text if previous else "", section.text)
            changes.append(SectionChange(title=section.title, change="changed" if previous else "added", lines=lines))
        changes += [
            SectionChange(title=old.title, change="removed", lines=_diff_lines(old.text, "")) for old in removed
        ]
    return changes


def _is_same_section(section: PromptSection, other: PromptSection) -> bool:
    return section.title == other.title or not (section.has_header or other.has_header)


def _load_sections(prompt: Prompt) -> list[PromptSection]:
    return split_sections(StoredPrompts([prompt.pk]).read_text(prompt.pk))


def _diff_lines(old_text: str, new_text: str) -> list[str]:
    lines = unified_diff(old_text.strip().splitlines(), new_text.strip().splitlines(), n=1, lineterm="")
    return list(islice(lines, 3, None))  # Skip the two file headers and the first hunk header.
