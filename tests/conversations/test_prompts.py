import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conversations.agents import ensure_agent
from conversations.models import PromptPart, Section
from conversations.prompts.sections import split_sections
from conversations.prompts.store import PromptText, StoredPrompts, store_prompts

PROMPT_FRAGMENTS = [
    "\n",
    "\r\n",
    "\n\n",
    "# ",
    "## Tours",
    "<rules>",
    "</rules>",
    "```",
    "CURRENT CALLER:",
    "—",
    " ",
    "é🙂" * 900,
]
prompt_strategy = st.lists(st.sampled_from(PROMPT_FRAGMENTS) | st.text(max_size=5), max_size=25).map("".join)


@given(prompt_strategy)
def test_split_sections_concatenates_to_prompt(prompt):
    sections = split_sections(prompt)
    assert "".join(section.text for section in sections) == prompt
    assert all(section.text == prompt[section.start : section.end] != "" for section in sections)


@pytest.mark.parametrize(
    ("prompt", "titles"),
    [
        ("Hello.\n## Tours\nx\nCURRENT CALLER: Dana\nPETS — cats", ["Hello.", "Tours", "CURRENT CALLER", "PETS"]),
        ("<rules>\n<inner>\nx\n</inner>\n</rules>\n<tone>y</tone>", ["rules", "tone"]),
        ("# Code\r\n```\r\n# a comment\r\n```\r\n# Next\r\n", ["Code", "Next"]),
        ("First paragraph.\n\nSecond one.\nStill second.", ["First paragraph.", "Second one."]),
    ],
)
def test_split_sections_finds_titles(prompt, titles):
    assert [section.title for section in split_sections(prompt)] == titles


def store_system_prompt(text):
    prompt = PromptText(PromptPart.SYSTEM, text)
    return store_prompts(ensure_agent("a").pk, [prompt])[prompt]


@pytest.mark.django_db
@given(prompt_strategy)
def test_stored_prompt_round_trips(prompt):
    pk = store_system_prompt(prompt)
    assert StoredPrompts([pk]).read_text(pk) == prompt


@pytest.mark.django_db
@pytest.mark.parametrize("separator", ["\n## Section\n", "\n\n", " "])
def test_store_prompts_adds_few_bytes_for_small_edit(separator):
    def count_stored_bytes():
        return sum(len(section.content) for section in Section.objects.all())

    generator = random.Random(1)
    parts = [generator.randbytes(500).hex() for _ in range(90)]
    store_system_prompt(separator.join(parts))
    baseline_bytes = count_stored_bytes()
    store_system_prompt(separator.join([*parts[:40], "Today is Friday.", *parts[40:]]))
    assert 0 < count_stored_bytes() - baseline_bytes < 6000
