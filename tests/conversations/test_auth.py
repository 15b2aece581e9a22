import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db.models import ProtectedError
from django.test import Client
from django.utils import timezone
from rest_framework.test import APIClient

from conversations.agents import ensure_agent
from conversations.auth import api_keys
from conversations.models import Agent, ApiKey, AuditEvent, SignInTry
from tests.factories import create_logged_in_client, create_user

pytestmark = pytest.mark.django_db
KEYS_URL = "/admin/conversations/apikey/"
USER_FORM = {"username": "ana", "password1": "a long password", "password2": "a long password", "role": "reviewer"}


def is_secret_accepted(secret):
    return APIClient().get("/api/v1/conversations/", HTTP_AUTHORIZATION=f"Bearer {secret}").status_code == 200


def extract_secret(response):
    return re.search(r"<code>(cmp_[\w-]+)", response.text)[1]


def run_key_action(client, action, key, **form):
    return client.post(KEYS_URL, {"action": action, "_selected_action": key.pk, **form}, follow=True)


def post_login(password, address="192.0.2.1"):
    """Post the login form for the user `ana`, and return whether it succeeded."""
    response = Client().post("/admin/login/", {"username": "ana", "password": password}, REMOTE_ADDR=address)
    return response.status_code == 302


@pytest.fixture
def role_admin_client():
    return create_logged_in_client(create_user("admin"))


@pytest.fixture
def secret(role_admin_client):
    """Create a key in the admin and return its secret."""
    return extract_secret(role_admin_client.post(f"{KEYS_URL}add/", {"name": "site", "scopes": "read"}, follow=True))


@pytest.fixture
def agent_admin():
    """Return an admin who is limited to the agent `own`."""
    return create_user("admin", "own")


@pytest.fixture
def reviewer(admin_client):
    """Create a reviewer of the agent `own` in the admin."""
    admin_client.post("/admin/auth/user/add/", USER_FORM | {"agents": ensure_agent("own").pk})
    return User.objects.get(username="ana")


def test_rotate_keys_accepts_old_secret_until_grace_period_ends(role_admin_client, secret):
    new_secret = extract_secret(run_key_action(role_admin_client, "rotate_keys", ApiKey.objects.get()))
    assert is_secret_accepted(secret)
    assert is_secret_accepted(new_secret)
    ApiKey.objects.update(previous_until=timezone.now())
    assert not is_secret_accepted(secret)
    assert is_secret_accepted(new_secret)


def test_rotate_keys_immediately_rejects_old_secret(role_admin_client, secret):
    new_secret = extract_secret(run_key_action(role_admin_client, "rotate_keys_immediately", ApiKey.objects.get()))
    assert not is_secret_accepted(secret)
    assert is_secret_accepted(new_secret)


def test_deleted_key_is_rejected(role_admin_client, secret):
    run_key_action(role_admin_client, "delete_selected", ApiKey.objects.get(), post="yes")
    assert not is_secret_accepted(secret)


def test_key_admin_audits_each_change_without_secrets(role_admin_client, secret):
    key = ApiKey.objects.get()
    run_key_action(role_admin_client, "rotate_keys", key)
    run_key_action(role_admin_client, "rotate_keys_immediately", key)
    run_key_action(role_admin_client, "delete_selected", key, post="yes")
    events = AuditEvent.objects.filter(actor="admin").order_by("pk")
    assert [event.action for event in events] == ["created", "rotated", "rotated", "deleted"]
    assert "cmp_" not in str(events.values())


def test_connect_page_audits_key_creator():
    create_logged_in_client(create_user("admin", name="ana")).post("/admin/connect/", {"agent": "leasing"})
    assert AuditEvent.objects.get().actor == "ana"


def test_find_key_records_usage_without_writing(django_assert_num_queries):
    secret = api_keys.create_api_key("site", ["read"])
    with django_assert_num_queries(1):
        api_keys.find_key(secret)
    api_keys.flush_key_usage()
    assert timezone.now() - ApiKey.objects.get().last_used_at < timedelta(seconds=30)


def test_agent_admin_can_assign_keys_only_to_own_agent(agent_admin):
    client, own_agent = create_logged_in_client(agent_admin), Agent.objects.get(slug="own")
    for agent_id in ("", ensure_agent("other").pk, own_agent.pk):
        client.post(f"{KEYS_URL}add/", {"name": "mine", "scopes": "admin", "agent": agent_id})
    client.post(f"{KEYS_URL}{ApiKey.objects.get().pk}/change/", {"name": "mine", "scopes": "admin", "agent": ""})
    assert ApiKey.objects.get().agent == own_agent


def test_agent_admin_cannot_view_global_key(agent_admin):
    client = create_logged_in_client(agent_admin)
    api_keys.create_api_key("for every agent", ["read"])
    assert "for every agent" not in client.get(KEYS_URL).text
    assert "for every agent" not in client.get("/admin/conversations/auditevent/").text


def test_agent_admin_cannot_rotate_global_key(agent_admin):
    global_secret = api_keys.create_api_key("for every agent", ["read"])
    api_keys.create_api_key("mine", ["read"], Agent.objects.get(slug="own"))
    run_key_action(create_logged_in_client(agent_admin), "rotate_keys_immediately", ApiKey.objects.get(agent=None))
    assert is_secret_accepted(global_secret)


@pytest.mark.parametrize("path", ["", "add/", "{pk}/change/", "{pk}/password/"])
def test_agent_admin_cannot_open_user_admin(agent_admin, path):
    response = create_logged_in_client(agent_admin).get(f"/admin/auth/user/{path.format(pk=agent_admin.pk)}")
    assert response.status_code == 403


def test_agent_with_members_cannot_be_deleted(agent_admin):
    with pytest.raises(ProtectedError):
        Agent.objects.get(slug="own").delete()


def test_user_form_requires_agents_or_every_agent(admin_client):
    assert "Either switch on" in admin_client.post("/admin/auth/user/add/", USER_FORM).text


def test_added_user_can_log_in(reviewer):
    assert post_login("a long password")


def test_user_admin_audits_role_of_added_user(reviewer):
    assert "Reviewer of own" in AuditEvent.objects.get().detail


def test_role_change_applies_to_existing_session(admin_client, reviewer):
    client = create_logged_in_client(reviewer)
    assert client.post("/api/v1/reviews/", {}, "application/json").status_code == 400
    form = {"username": "ana", "is_active": "on", "role": "viewer", "every_agent": "on"}
    admin_client.post(f"/admin/auth/user/{reviewer.pk}/change/", form)
    assert client.post("/api/v1/reviews/", {}, "application/json").status_code == 403


def test_user_without_membership_is_forbidden(reviewer):
    client = create_logged_in_client(reviewer)
    reviewer.membership.delete()
    assert client.get("/api/v1/conversations/").status_code == 403


def test_admin_cannot_demote_or_delete_own_account(admin_client, admin_user):
    url = f"/admin/auth/user/{admin_user.pk}/"
    assert admin_client.post(f"{url}change/", {"username": "renamed", "role": "viewer"}).status_code == 302
    assert admin_client.post(f"{url}delete/", {"post": "yes"}).status_code == 403
    admin_client.post(
        "/admin/auth/user/", {"action": "delete_selected", "post": "yes", "_selected_action": admin_user.pk}
    )
    assert "Admin of every agent" in admin_client.get("/admin/auth/user/").text


def test_login_throttle_blocks_only_the_failing_address():
    create_user("viewer", name="ana")
    assert not any(post_login("incorrect") for _ in range(5))
    assert not post_login("a long password")
    assert post_login("a long password", "192.0.2.2")


def test_login_throttle_blocks_username_until_window_expires():
    create_user("viewer", name="ana")
    assert not any(post_login("incorrect") for _ in range(5))
    assert not any(post_login("incorrect", f"198.51.100.{index}") for index in range(45))
    assert not post_login("a long password", "192.0.2.3")
    SignInTry.objects.update(at=timezone.now() - timedelta(minutes=16))
    assert post_login("a long password")


def test_chat_rate_limit_applies_per_key(key_client, settings):
    settings.COMPASS_CHAT_PER_MINUTE = 2
    first_client, second_client = key_client("chat"), key_client("chat")
    responses = [
        client.post("/api/v1/feedback/", {}) for client in (first_client, first_client, first_client, second_client)
    ]
    assert [response.status_code for response in responses] == [400, 400, 429, 400]
    assert int(responses[2]["Retry-After"]) > 0


def test_agent_admin_page_saves_and_audits_privacy_settings(admin_client):
    agent = ensure_agent("own")
    form = {"pinned_sections": "ONE\r\nTWO", "retention_days": 30, "redact": ["email", "card"]}
    admin_client.post(f"/admin/conversations/agent/{agent.pk}/change/", form)
    agent.refresh_from_db()
    assert agent.pinned_sections == ["ONE", "TWO"]
    assert agent.retention_days == 30
    assert agent.redact == ["email", "card"]
    assert "kept for 30 days" in AuditEvent.objects.get(agent=agent).detail
