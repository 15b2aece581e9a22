"""Template filters and tags for the review, run and scorecard pages."""

from typing import Any
from urllib.parse import urlencode

from django import template
from django.urls import reverse
from django.utils.html import format_html

from evaluation.checks.results import Result
from evaluation.models import Classification, Signal
from evaluation.reviews.punchlist import Retest
from evaluation.reviews.queue import format_label

register = template.Library()
register.filter("format_label", format_label)

# Maps a state to (CSS modifier, symbol, label). The symbol and label ensure that colour is never the only indicator.
_STYLE_BY_STATE: dict[str, tuple[str, str, Any]] = {
    choice.value: (css_modifier, symbol, choice.label)
    for css_modifier, symbol, choices in [
        ("good", "✓", (Result.PASS, Signal.PASS, Retest.PASSING)),
        ("bad", "✕", (Result.FAIL, Signal.FAILURE, Retest.FAILING)),
        ("warn", "?", (Result.ERROR, Signal.NEEDS_REVIEW)),
        ("plain", "·", (Signal.UNCHECKED, Retest.NOT_RUN, Retest.NO_CASE)),
    ]
    for choice in choices
}
_NOT_JUDGED_STYLE = ("plain", "·", "Not judged")


@register.filter
def render_badge(state: str | None) -> str:
    """Render a `Result`, `Signal` or `Retest` value as a badge with a visible label."""
    css_modifier, symbol, label = _STYLE_BY_STATE.get(state or "", _NOT_JUDGED_STYLE)
    visible_symbol = "" if css_modifier == "plain" else symbol
    return format_html(
        '<span class="c-badge c-{}"><span aria-hidden="true">{}</span> {}</span>', css_modifier, visible_symbol, label
    )


@register.filter
def render_icon(state: str | None) -> str:
    """Render a `Result`, `Signal` or `Retest` value as a symbol, with its label in `aria-label`."""
    css_modifier, symbol, label = _STYLE_BY_STATE.get(state or "", _NOT_JUDGED_STYLE)
    return format_html('<span class="c-sign c-{}" role="img" aria-label="{}">{}</span>', css_modifier, label, symbol)


@register.filter
def get_review_state(conversation: Any) -> str:
    """Return the outcome of the attempt of `conversation`, else the signal of its snapshot, else ""."""
    if attempt := getattr(conversation, "attempt", None):
        return attempt.outcome
    return snapshot.signal if (snapshot := getattr(conversation, "snapshot", None)) else ""


@register.filter
def format_classification(value: str) -> Any:
    return Classification(value).label


@register.filter
def format_percentage(value: float | None) -> str:
    return "none" if value is None else f"{value:.1%}".replace(".0%", "%")


@register.simple_tag(takes_context=True)
def build_conversations_url(context: template.Context, **filters: Any) -> str:
    """Return the URL of the conversation list for `filters`, omitting those that are None or "".

    An exported scorecard sets `export_base_url` in the context, so that its links are absolute.
    """
    query = urlencode({name: value for name, value in filters.items() if value not in (None, "")})
    return f"{context.get('export_base_url', '')}{reverse('conversations')}?{query}"
