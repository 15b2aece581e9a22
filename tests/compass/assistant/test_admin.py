import pytest

from tests.compass.assistant.helpers import post_message

pytestmark = pytest.mark.usefixtures("sample_sources")


def test_source_admin_withdraws_and_approves_source(api, admin_client, sample_sources):
    for action, year in [("withdraw", "2024-25"), ("approve", "2025-26")]:
        admin_client.post("/admin/assistant/source/", {"action": action, "_selected_action": [sample_sources[-1].pk]})
        assert f"Brindlemoor Unified 1, {year}" in post_message(api, "Brindlemoor starting pay")["reply"]["content"]


def test_source_admin_renders_change_page(admin_client, sample_sources):
    assert admin_client.get(f"/admin/assistant/source/{sample_sources[0].pk}/change/").status_code == 200
