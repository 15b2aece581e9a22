import pytest
from django.db import OperationalError, connection


def test_health_check_accepts_unknown_host(client, db):
    assert client.get("/healthz", HTTP_HOST="10.1.2.3:8000").status_code == 200


@pytest.mark.parametrize("path", ["/admin/login/", "/api/v1/conversations/"])
def test_unknown_host_error_names_setting(client, db, path):
    response = client.get(path, HTTP_HOST="10.1.2.3:8000")
    assert response.status_code == 400
    assert "COMPASS_ALLOWED_HOSTS" in response.text


@pytest.mark.parametrize("url", ["/admin/", "/admin/auth/user/", "/admin/login/", "/api/v1/runs/", "/metrics"])
def test_locked_database_returns_503_on_every_route(admin_client, url):
    def raise_locked_error(*args):
        raise OperationalError("database is locked")

    with connection.execute_wrapper(raise_locked_error):
        response = admin_client.get(url)
    assert response.status_code == 503
    assert response["Retry-After"] == "2"
