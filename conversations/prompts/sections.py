"""Split a system prompt into titled sections."""

import hashlib
import re
from dataclasses import dataclass
from itertools import pairwise

MAX_TITLE_LENGTH = 80

# Matching on the newline, not on ^, lets the regular expression skip through long lines quickly.
_HEADER_OR_FENCE = re.compile(
    r"""\n(?:
        (?P<fence>```)
      | \#{1,6}[ \t]+(?P<heading>[^\s#][^\n]*)
      | <(?P<tag>[A-Za-z][\w-]{0,60})(?:[ \t][^<>\n]{0,200})?>
      | (?P<capitals>[A-ZÀ-Þ][A-ZÀ-Þ0-9 &/'’(),_-]{1,78}[A-ZÀ-Þ0-9)])[ \t]?(?::|—|\r?(?=\n))
    )""",
    re.VERBOSE,
)
_PARAGRAPH_BREAK = re.compile(r"\n(?:[ \t\r]*+\n)++")


@dataclass(frozen=True, slots=True)
class PromptSection:
    """A slice of a prompt: `text` is `prompt[start:end]`. Without a header, `title` is the start of `text`."""

    title: str
    start: int
    end: int
    text: str
    has_header: bool

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.text.strip().encode()).hexdigest()[:16]


def split_sections(prompt: str) -> list[PromptSection]:
    """Split `prompt` at headers, or at blank lines if it has none. The sections concatenate to `prompt`."""
    if not prompt:
        return []
    titles_by_offset = find_headers(prompt)
    starts = sorted(
        {0, *(titles_by_offset or (paragraph_break.end() for paragraph_break in _PARAGRAPH_BREAK.finditer(prompt)))}
        - {len(prompt)}
    )
    return [
        PromptSection(
            _build_title(titles_by_offset.get(start) or prompt[start:end]),
            start,
            end,
            prompt[start:end],
            start in titles_by_offset,
        )
        for start, end in pairwise([*starts, len(prompt)])
    ]


def find_headers(prompt: str) -> dict[int, str]:
    """Return header titles by offset, ignoring code blocks and tags nested in another tag."""
    titles_by_offset: dict[int, str] = {}
    code_block_end = tag_end = 0
    last_closing_offset_by_tag = {match[1]: match.start() for match in re.finditer(r"</([\w-]{1,61})>", prompt)}
    for match in _HEADER_OR_FENCE.finditer("\n" + prompt):
        start = match.start()
        if start < code_block_end:
            continue
        if match["fence"]:
            code_block_end = prompt.find("```", start + 3) + 3
        elif tag := match["tag"]:
            if start >= tag_end and last_closing_offset_by_tag.get(tag, -1) > start:
                titles_by_offset[start] = tag
                tag_end = prompt.find(f"</{tag}>", start)
        else:
            titles_by_offset[start] = (match["heading"] or match["capitals"]).strip("#*: \t\r")
    return titles_by_offset


def _build_title(text: str) -> str:
    line = text.lstrip()[: MAX_TITLE_LENGTH + 1].partition("\n")[0].strip()
    return line if len(line) <= MAX_TITLE_LENGTH else line[: MAX_TITLE_LENGTH - 1].rsplit(" ", 1)[0] + "…"
