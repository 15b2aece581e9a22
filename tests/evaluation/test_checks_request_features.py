import pytest

from evaluation.checks.request_features import extract_request_features


@pytest.mark.parametrize(
    ("question", "features"),
    [
        ("The five lowest salaries with over 12,000 students", {"ranking": True, "direction": "asc", "limit": 5}),
        ("top 10 please, with sources", {"ranking": True, "direction": "desc", "limit": 10, "sources": True}),
        ("Compare Ash with Birch", {"comparison": True, "compared": 2}),
        ("How many pay at least $50k in the first 3 years?", {"count": True}),
        ("Hello", {}),
    ],
)
def test_extract_request_features_returns_present_features(question, features):
    assert extract_request_features(question) == features
