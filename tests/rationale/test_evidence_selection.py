from hypothesis import given
from hypothesis import strategies as st

from rationale.evidence.selection import select_evidence
from rationale.evidence.truncation import (
    MAX_EVIDENCE_LENGTH,
    MAX_PROMPT_LENGTH,
    MAX_STEP_COUNT,
)
from tests.factories import build_long_prompt, build_reply_evidence


def test_select_evidence_keeps_preamble_pinned_and_relevant_sections_in_order():
    prompt = build_long_prompt("## Parking\nGuests park on the roof deck.\n") + "CURRENT CALLER: Ada\n"
    selection = select_evidence(build_reply_evidence("Guests can park on the roof deck.", prompt=prompt))
    prompt_text = selection.stable_prompt + selection.variable_prompt
    offsets = [prompt_text.index(text) for text in ("You help", "left out …]", "roof deck", "CURRENT CALLER: Ada")]
    assert offsets == sorted(offsets)
    assert selection.is_subset


@given(st.lists(st.tuples(st.sampled_from(["A", "CURRENT CALLER"]), st.sampled_from([1, 60, 900, 9000])), max_size=25))
def test_select_evidence_never_exceeds_prompt_limit(sections):
    prompt = "".join(f"## {title}\n{'rule ' * size}{index}\n" for index, (title, size) in enumerate(sections))
    selection = select_evidence(build_reply_evidence("A rule.", prompt=prompt))
    selected_prompt = selection.stable_prompt + selection.variable_prompt
    assert len(selected_prompt) <= MAX_PROMPT_LENGTH
    assert (
        (sorted(selected_prompt) == sorted(prompt))
        == selection.is_prompt_complete
        == ("left out …]" not in selected_prompt)
    )


def test_select_evidence_limits_steps_and_keeps_cited_step():
    steps = [
        {"type": "tool_call", "name": "read", "output": f"{'page ' * 700} fee ${number + 500}"} for number in range(200)
    ]
    evidence = build_reply_evidence("It is $503.", steps=steps)
    selection = select_evidence(evidence, {evidence.find_hits(("number", 503))[0].source})
    texts = [text for _, text in filter(None, selection.pieces)]
    assert len(texts) <= MAX_STEP_COUNT + 1
    assert sum(map(len, texts)) <= MAX_EVIDENCE_LENGTH
    assert any("$503" in text for text in texts)
    assert None in selection.pieces
