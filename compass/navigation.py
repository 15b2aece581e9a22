"""The sidebar's links, filtered by the user's access."""

from typing import Any

from django.http import HttpRequest
from django.urls import reverse

from conversations.auth.permissions import get_access
from conversations.models import Scope

# Title, icon, URL name, and the scope that the page needs.
SIDEBAR_GROUPS = {
    "": [
        ("Home", "home", "admin:index", Scope.READ),
        ("Ask", "chat", "ask", Scope.CHAT),
        ("Connect an agent", "cable", "connect", Scope.READ),
    ],
    "Why did it say that?": [
        ("Conversations", "forum", "conversations", Scope.READ),
        ("Replies", "psychology_alt", "replies", Scope.READ),
        ("Prompts", "article", "prompts", Scope.READ),
        ("Coverage and cost", "monitoring", "coverage", Scope.READ),
    ],
    "Was it right?": [
        ("Evaluation Review", "science", "evaluation-review", Scope.READ),
        ("Scorecards", "verified", "scorecards", Scope.READ),
        ("Batches", "stacks", "admin:evaluation_batch_changelist", Scope.READ),
        ("Cases", "checklist", "admin:evaluation_case_changelist", Scope.READ),
        ("Scenarios", "route", "admin:evaluation_scenario_changelist", Scope.READ),
        ("Criteria", "rule", "admin:evaluation_criterion_changelist", Scope.READ),
        ("Agreement", "balance", "agreement", Scope.READ),
    ],
    "Who fixes it?": [
        ("Review queue", "inbox", "queue", Scope.READ),
        ("Punchlist", "construction", "punchlist", Scope.READ),
        ("Feedback", "thumbs_up_down", "feedback", Scope.READ),
    ],
    "Set-up": [
        ("Targets", "target", "admin:evaluation_target_changelist", Scope.ADMIN),
        ("Agents", "smart_toy", "admin:conversations_agent_changelist", Scope.ADMIN),
        ("Data sources", "database", "admin:assistant_source_changelist", Scope.ADMIN),
        ("API keys", "key", "admin:conversations_apikey_changelist", Scope.ADMIN),
        ("People", "group", "admin:auth_user_changelist", Scope.ADMIN),
        ("Erase an end user", "person_remove", "erase-end-user", Scope.ADMIN),
        ("Alerts", "notifications", "admin:conversations_alert_changelist", Scope.ADMIN),
        ("Audit trail", "history", "admin:conversations_auditevent_changelist", Scope.ADMIN),
    ],
}
COLLAPSIBLE_GROUP = "Set-up"
GLOBAL_ACCESS_URL_NAMES = {"admin:auth_user_changelist"}


def build_sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    access = get_access(request)
    items_by_group: dict[str, list[dict[str, Any]]] = {
        group: [
            {"title": title, "icon": icon, "link": reverse(url_name)}
            for title, icon, url_name, scope in items
            if access.has_scope(scope) and (access.agents is None or url_name not in GLOBAL_ACCESS_URL_NAMES)
        ]
        for group, items in SIDEBAR_GROUPS.items()
    }
    all_items = [item for items in items_by_group.values() for item in items]
    active_link = _find_active_link([item["link"] for item in all_items], request.path)
    for item in all_items:
        item["active"] = item["link"] == active_link
    return [
        {
            "title": group,
            "items": items,
            "collapsible": group == COLLAPSIBLE_GROUP,
            "is_active": any(item["active"] for item in items),
        }
        for group, items in items_by_group.items()
        if items
    ]


def _find_active_link(links: list[str], path: str) -> str | None:
    """Return the longest of `links` that is a prefix of `path`. Home prefixes every path, so it must match exactly."""
    matching_links = [
        link for link in links if link == path or (path.startswith(link) and link != reverse("admin:index"))
    ]
    return max(matching_links, key=len, default=None)
