"""Test the permissions of every route in the URLconf, so that a new route is covered automatically.

Reading requires the scope `read` and writing `admin`, unless `READ_ROUTES_BY_SCOPE` or `WRITE_ROUTES_BY_SCOPE` lists
the route.
"""

import json
import re
from contextlib import contextmanager
from typing import NamedTuple

import pytest
from django.contrib.auth.models import User
from django.db import transaction
from django.test import Client
from django.urls import get_resolver
from django.utils.regex_helper import normalize

from tests.factories import create_logged_in_client, create_user, dump_all_tables, populate_agent_tables
from tests.support import spans
from tests.support.turns import build_turn_json

OTHER_ID, OWN_ID, OTHER_MARKER = 7001, 9001, "zyzzyva"
METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
SCOPES_BY_ROLE = {"viewer": {"read", "chat"}, "reviewer": {"read", "chat", "review"}, "admin": {"admin"}}
SCOPES = ["ingest", "read", "review", "chat", "admin"]

PUBLIC_ROUTES = r"|healthz|admin/log(in|out)/|admin/r/.*"
# Django's built-in routes, which expose no stored data.
LOGIN_ONLY_ROUTES = r"admin/(password_change/.*|jsi18n/|search/|autocomplete/|%\(app_label\)s/|%\(url\)s)"
READ_ROUTES_BY_SCOPE = {
    "ingest": r"v1/(traces|logs)",
    "chat": r"api/v1/chat/.+|admin/ask/.*",
    "admin": r"api/v1/targets/.*|admin/(auth/user|evaluation/target|conversations/(apikey|agent|auditevent))/.*",
}
# The scope `review` reads these, as `read` does.
REVIEW_LIST_ROUTES = r"api/v1/(reviews|punchlist)/.*"
WRITE_ROUTES_BY_SCOPE = {
    "ingest": r"v1/(traces|logs)|api/v1/(turns|guard)/",
    "chat": r"api/v1/(chat|feedback)/|admin/ask/.*",
    "review": r"api/v1/(reviews|punchlist)/.*|.*/(explain|judge|human|classify|replay)/|admin/punchlist/.*/change/"
    r"|.*/parked-work/retry/",
}
DECISION = {"classification": "product_bug"}
BATCH = {"slug": "b", "cases": [{"id": "c", "turns": ["Hello"], "checks": ["not_empty"]}]}
CRITERION = {"slug": "c", "name": "C", "checks": ["not_empty"]}


def build_request_bodies(agent, pk, marker):
    """Return request bodies by route that reference `agent` or its rows. Each is valid for that agent's admin."""
    agent_field, pk = {"agent": agent}, str(pk)
    return {
        "v1/logs": [{}],
        "v1/traces": [spans.build_export_request(spans.build_turn_spans(), **{"service.name": agent})],
        "api/v1/turns/": [build_turn_json(9, f"c-{marker}", agent)],
        "api/v1/guard/": [build_turn_json(9, f"c-{marker}", agent)],
        "api/v1/criteria/": [agent_field | CRITERION],
        "api/v1/criteria/try/": [agent_field | CRITERION],
        "api/v1/scenarios/": [agent_field | {"slug": "s"}],
        "api/v1/batches/": [agent_field | BATCH],
        "api/v1/targets/": [agent_field | {"name": marker, "url": "http://127.0.0.1/"}],
        "api/v1/runs/": [{"batch_id": pk, "target_id": pk}],
        "api/v1/scorecards/": [{"run_id": pk}],
        "api/v1/feedback/": [agent_field | {"conversation": f"c-{marker}", "rating": "up"}],
        "api/v1/punchlist/": [agent_field | {"title": "T"}],
        "api/v1/reviews/": [DECISION | {"conversation_id": pk}, DECISION | {"conversation_id": OWN_ID, "item_id": pk}],
        "api/v1/erasures/": [{"end_user": f"user-{marker}"}, agent_field | {"end_user": f"user-{marker}"}],
        "api/v1/chat/": [],
        "api/v1/parked-work/retry/": [{}],
        "api/v1/conversations/%(pk)s/judge/": [{"case_id": pk}],
    }


# A form with every field that any page reads, all referencing the other agent's rows.
OTHER_AGENT_FORM = {
    **dict.fromkeys(["conversation", "case", "target", "item_id", "feedback_id", "_selected_action"], OTHER_ID),
    **dict.fromkeys(["run", "baseline", "against", "batch", "message", "prompt", "item", "agent__id__exact"], OTHER_ID),
    "agent": "other",
    "end_user": f"user-{OTHER_MARKER}",
    "confirmed": "",
    "post": "yes",
    "step": "cancel",
    **DECISION | {"result": "pass", "expected": "Better.", "name": "n", "scopes": "admin", "title": "T"},
}


class Route(NamedTuple):
    template: str
    view: object

    def build_url(self, pk):
        values_by_parameter = {
            "conversation": "c",
            "reply": "r",
            "app_label": "auth",
            "url": "nothing/",
            "exception": f"1/{pk}/",
        }
        return "/" + re.sub(r"%\((\w+)\)s", lambda match: values_by_parameter.get(match[1], str(pk)), self.template)

    @property
    def is_page(self):
        return self.template.startswith("admin/")

    @property
    def has_id_parameter(self):
        return self.build_url(OTHER_ID) != self.build_url(OWN_ID)

    def get_required_scope(self, method):
        routes_by_scope, default = (
            (READ_ROUTES_BY_SCOPE, "read") if method == "GET" else (WRITE_ROUTES_BY_SCOPE, "admin")
        )
        return next(
            (scope for scope, pattern in routes_by_scope.items() if re.fullmatch(pattern, self.template)), default
        )


def iter_routes(patterns=None, prefix=""):
    for url_pattern in get_resolver().url_patterns if patterns is None else patterns:
        template = prefix + normalize(url_pattern.pattern.regex.pattern)[0][0]
        yield from (
            iter_routes(url_pattern.url_patterns, template)
            if hasattr(url_pattern, "url_patterns")
            else [Route(template, url_pattern.callback)]
        )


@pytest.fixture
def two_agents(db, settings):
    settings.WHITENOISE_AUTOREFRESH = True  # Avoids a scan of the static files for each new client.
    populate_agent_tables("other", OTHER_MARKER, OTHER_ID)
    populate_agent_tables("own", "ownword", OWN_ID)


@contextmanager
def roll_back_changes():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def send_request(client, method, url, body=None):
    if url.startswith("/admin/") and method == "POST":
        response = client.post(url, body or OTHER_AGENT_FORM)
    else:
        response = client.generic(method, url, "" if method == "GET" else json.dumps(body or {}), "application/json")
    response.full_text = response.getvalue().decode(errors="replace") + str(response.headers) + str(response.cookies)
    return response


def is_denied(response):
    # Django's admin redirects to the index page when it cannot find a row.
    is_redirected_away = response.status_code == 302 and re.fullmatch("/admin/(login/.*)?", response["Location"])
    return is_redirected_away or response.status_code in (401, 403, 404, 405)


def snapshot_tables():
    """Return all table rows, except the sessions and export audit events that read requests create."""
    tables = dump_all_tables()
    audit_events = [row for row in tables["conversations.AuditEvent"] if row["action"] != "exported"]
    return tables | {"sessions.Session": [], "conversations.AuditEvent": audit_events}


@pytest.mark.sqlite_only
def test_routes_deny_callers_without_required_scope(two_agents, key_client):
    roleless_user = User.objects.create_user("no-role", is_staff=True)
    callers = {"anonymous": (Client(), set()), "user without role": (create_logged_in_client(roleless_user), set())}
    callers |= {role: (create_logged_in_client(create_user(role)), scopes) for role, scopes in SCOPES_BY_ROLE.items()}
    callers |= {f"{scope} key": (key_client(scope), {scope}) for scope in SCOPES}
    initial_tables, failures = snapshot_tables(), []
    for route in iter_routes():
        if re.fullmatch(PUBLIC_ROUTES, route.template):
            continue
        for name, (client, scopes) in callers.items():
            is_signed_in = name in (*SCOPES_BY_ROLE, "user without role")
            if is_signed_in and re.fullmatch(LOGIN_ONLY_ROUTES, route.template):
                continue
            scopes = scopes if is_signed_in or not route.is_page else set()
            for method in METHODS[:2] if route.is_page else METHODS:
                if scopes & {"admin", route.get_required_scope(method)}:
                    continue
                if "review" in scopes and method == "GET" and re.fullmatch(REVIEW_LIST_ROUTES, route.template):
                    continue
                # A read-only page handles a POST like a GET. The final assertion checks that nothing changed.
                is_readable_page = route.is_page and route.get_required_scope("GET") in scopes
                response = send_request(client, method, route.build_url(OWN_ID))
                is_change_page_redirect = response.status_code == 302 and route.template.endswith("%(object_id)s/")
                if not (
                    is_denied(response) or is_change_page_redirect or (is_readable_page and response.status_code < 500)
                ):
                    failures.append(f"{name}: {method} {route.build_url(OWN_ID)} -> {response.status_code}")
    assert failures == []
    assert snapshot_tables() == initial_tables


def test_routes_allow_roles_with_required_scope(two_agents):
    failures = []
    for role, scopes in SCOPES_BY_ROLE.items():
        client = create_logged_in_client(create_user(role))
        for route in iter_routes():
            requires_admin = getattr(route.view, "scope", "") not in ("", *scopes) or re.search(
                "/(add|delete|upload|password)/", route.template
            )
            if scopes & {"admin", route.get_required_scope("GET")} and (role == "admin" or not requires_admin):
                status = send_request(client, "GET", route.build_url(OWN_ID)).status_code
                may_be_forbidden = re.search(r"/(add|delete)/|autocomplete|v1/(traces|logs)$|app_label", route.template)
                if status >= 500 or (status in (401, 403) and not may_be_forbidden):
                    failures.append(f"{role}: GET {route.build_url(OWN_ID)} -> {status}")
    assert failures == []


def filter_other_agent_rows(tables):
    def belongs_to_other_agent(row):
        ids = [value for name, value in row.items() if name == "id" or name.endswith("_id")]
        return any(isinstance(value, int) and OTHER_ID <= value < OWN_ID for value in ids)

    return {table: list(filter(belongs_to_other_agent, rows)) for table, rows in tables.items()}


@pytest.mark.parametrize("caller", ["user", "key"])
def test_agent_admin_cannot_read_or_change_other_agent_rows(two_agents, key_client, caller):
    client = (
        create_logged_in_client(create_user("admin", "own")) if caller == "user" else key_client("admin", agent="own")
    )
    other_agent_bodies, initial_tables, failures = (
        build_request_bodies("other", OTHER_ID, OTHER_MARKER),
        filter_other_agent_rows(snapshot_tables()),
        [],
    )
    filters = ["", "?format=csv", "?agent=other", f"?search={OTHER_MARKER[:4]}&q={OTHER_MARKER[:4]}"]
    filters += [f"?baseline={OTHER_ID}&run={OWN_ID}", f"?run={OTHER_ID}&baseline={OWN_ID}", f"?against={OTHER_ID}"]
    filters += [f"?batch={OTHER_ID}&item={OTHER_ID}&message={OTHER_ID}&conversation={OTHER_ID}&prompt={OTHER_ID}"]
    for route in iter_routes():
        if route.is_page != (caller == "user") or route.template == "admin/logout/":
            continue
        requests = [("GET", route.build_url(OWN_ID) + query, None) for query in filters]
        requests += [("POST", route.build_url(OWN_ID), body) for body in other_agent_bodies.get(route.template, [])]
        if route.is_page and "erase" not in route.build_url(OWN_ID)[12:] and not route.template.endswith("delete/"):
            form = {
                name: value
                for name, value in OTHER_AGENT_FORM.items()
                if name != "end_user" or "erase" in route.template
            }
            requests += [("POST", route.build_url(OWN_ID), form)]
        if hasattr(route.view, "model_admin") and route.template.count("/") == 3:
            actions = ["delete_selected", *(route.view.model_admin.actions or [])]
            requests += [("POST", route.build_url(OWN_ID), OTHER_AGENT_FORM | {"action": action}) for action in actions]
        requests += [(method, route.build_url(OTHER_ID), None) for method in METHODS if route.has_id_parameter]
        for method, url, body in requests:
            response = send_request(client, method, url, body)
            response_text = response.full_text.replace(f"user-{OTHER_MARKER}", "") if body else response.full_text
            is_page_redirect = response.status_code == 302 and route.is_page
            was_allowed = url == route.build_url(OTHER_ID) != route.build_url(OWN_ID) and not (
                is_denied(response) or is_page_redirect
            )
            if (
                OTHER_MARKER in response_text
                or response.status_code >= 500
                or (was_allowed and response.status_code != 400)
            ):
                failures.append(f"{method} {url} -> {response.status_code}")
    assert failures == []
    assert filter_other_agent_rows(snapshot_tables()) == initial_tables


def test_other_agent_ids_and_bodies_are_valid_for_global_admin(two_agents, api, admin_client):
    """Verify the fixtures: with invalid IDs or bodies, the agent isolation test would pass vacuously."""
    other_agent_bodies, failures = build_request_bodies("other", OTHER_ID, OTHER_MARKER), []
    for route in iter_routes():
        client = admin_client if route.is_page else api
        url = f"{route.build_url(OTHER_ID)}?baseline={OTHER_ID}&source=message&source_id=u1"
        expects_row = route.has_id_parameter and not re.search("admin/r/|assistant/source", route.template)
        if expects_row and send_request(client, "GET", url).status_code == 404:
            failures.append(f"GET {route.template}")
        handlers = getattr(route.view, "actions", None) or dir(getattr(route.view, "cls", None))
        if "post" in handlers and not route.has_id_parameter:
            assert route.template in other_agent_bodies, "add this route to build_request_bodies()"
        for body in other_agent_bodies.get(route.template, [])[:1]:
            with roll_back_changes():
                if (response := send_request(api, "POST", route.build_url(OTHER_ID), body)).status_code >= 300:
                    failures.append(f"POST {route.template}: {response.full_text[:200]}")
    assert failures == []


def test_routes_reject_oversized_body_with_content_security_policy(admin_client):
    for route in iter_routes():
        if not route.template.startswith("v1/"):
            response = admin_client.post(route.build_url(1), CONTENT_LENGTH=str(64 * 2**20 + 1))
            assert response.status_code == 413, route.template
            assert "default-src 'none'" in response["Content-Security-Policy"]


def test_routes_handle_options_without_server_error(api):
    assert [route.template for route in iter_routes() if api.options(route.build_url(1)).status_code >= 500] == []


def test_cors_preflight_succeeds_for_allowed_origin(db, settings):
    settings.CORS_ALLOWED_ORIGINS = ["https://example.org"]
    headers = {"Origin": "https://example.org", "Access-Control-Request-Method": "POST"}
    response = Client().options("/api/v1/chat/", headers=headers)
    assert response.status_code == 200
    assert response["Access-Control-Allow-Origin"] == "https://example.org"
