import pytest

from compass.assistant.models import Source

pytestmark = pytest.mark.usefixtures("sample_sources")


def test_ask_page_explains_import_without_data(admin_client):
    Source.objects.all().delete()
    assert "import_dataset sample" in admin_client.get("/admin/ask/").text


def test_ask_page_escapes_question(admin_client):
    page = admin_client.post(
        "/admin/ask/", {"message": "pay in <img src=x onerror=alert(1)> [a](http://x)"}, follow=True
    ).text
    assert "&lt;img src=x" in page
    assert "<img src=x" not in page
