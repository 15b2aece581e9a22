from hypothesis import given
from hypothesis import strategies as st

from rationale.evidence.truncation import (
    truncate_at_sentence,
    truncate_by_relevance,
)


def test_truncate_by_relevance_keeps_chunk_matching_query():
    text = "Nothing of note here. " * 2000 + "Unit 9F rents for $2,310. " + "Nor here. " * 2000
    excerpt = truncate_by_relevance(text, query="9F is $2,310 a month.")
    assert "Unit 9F rents for $2,310." in excerpt
    assert "characters left out" in excerpt


@given(st.text("ab .\n", min_size=1, max_size=30), st.integers(1, 900), st.integers(0, 5000))
def test_truncate_by_relevance_never_exceeds_limit(fragment, repeat_count, limit):
    assert len(truncate_by_relevance(fragment * repeat_count, limit, query="ab ba")) <= limit


def test_truncate_at_sentence_ends_at_last_complete_sentence():
    assert truncate_at_sentence("One two. Three four five.", 20) == "One two."


def test_truncate_at_sentence_falls_back_to_word_boundary():
    assert truncate_at_sentence("One two three four five.", 16) == "One two three…"
