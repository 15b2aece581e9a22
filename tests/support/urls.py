"""URL paths for the tests that request every page."""

import re

from django.urls import get_resolver
from django.utils.regex_helper import normalize

from tests.factories import list_failed_conversations

EXCLUDED_PATH_PATTERN = "/(login|jsi18n|schema|compare|search|autocomplete)/"


def iter_static_paths(patterns=None, prefix="/"):
    """Yield each page and endpoint path without parameters from the URLconf, so that new routes are covered."""
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        path = prefix + normalize(pattern.pattern.regex.pattern)[0][0]
        if hasattr(pattern, "url_patterns"):
            yield from iter_static_paths(pattern.url_patterns, path)
        elif re.fullmatch(r"/(admin|api/v1)/[^%]*", path) and not re.search(EXCLUDED_PATH_PATTERN, path):
            yield path


def list_page_paths(scorecard, conversation, item):
    run = scorecard.run
    attempt = list_failed_conversations(run)[0]
    pages = [
        "",
        "conversations/",
        f"conversations/?run={run.pk}&attempts=failed",
        f"conversations/{attempt.pk}/",
        f"conversations/{conversation.pk}/?unreviewed=true&signal=failure",
        "evaluation-review/",
        f"evaluation-review/batches/{run.batch_id}/",
        f"evaluation-review/runs/{run.pk}/",
        f"evaluation-review/compare/?baseline={run.batch.runs.first().pk}&run={run.pk}",
        f"scorecards/{scorecard.pk}/",
        f"punchlist/{item.pk}/",
        *(f"{name}/" for name in LIST_PAGE_NAMES),
    ]
    return [f"/admin/{page}" for page in dict.fromkeys(pages)]


LIST_PAGE_NAMES = [
    "agreement",
    "conversations",
    "coverage",
    "evaluation-review",
    "feedback",
    "prompts",
    "punchlist",
    "queue",
    "replies",
    "reviews",
    "scorecards",
]
