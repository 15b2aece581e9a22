import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from conversations.agents import ensure_agent
from evaluation.models import Batch, Case, Criterion, Scenario, Target
from tests.factories import create_batch, create_logged_in_client, create_user

pytestmark = pytest.mark.django_db

CRITERION = {
    "name": "No apologies",
    "slug": "sorry",
    "layer": "L2",
    "checks": "- not_contains: sorry",
    "sample_rate": 1,
}


def get_change_url(row):
    return f"/admin/evaluation/{row._meta.model_name}/{row.pk}/change/"


@pytest.mark.parametrize("model", [Criterion, Scenario, Case, Batch, Target])
def test_admin_pages_return_200(admin_client, model):
    create_batch(scenarios=[{"slug": "booking"}])
    Target.objects.create(agent=ensure_agent("leasing"), name="staging", url="http://127.0.0.1/")
    list_url = f"/admin/evaluation/{model._meta.model_name}/"
    for path in (list_url, f"{list_url}?q=a", f"{list_url}add/", get_change_url(model.objects.first())):
        assert admin_client.get(path).status_code == 200, path


@pytest.fixture
def criterion(admin_client):
    admin_client.post("/admin/evaluation/criterion/add/", CRITERION)
    return Criterion.objects.get(slug="sorry")


@pytest.mark.usefixtures("criterion")
def test_criterion_form_rejects_duplicate_slug(admin_client):
    assert b"This is taken" in admin_client.post("/admin/evaluation/criterion/add/", CRITERION).content


def test_criterion_form_suggests_check_name(admin_client, criterion):
    response = admin_client.post(get_change_url(criterion), {**CRITERION, "checks": "- contians: x"})
    assert b"try contains" in response.content


def test_criterion_edit_redirects_to_new_version(admin_client, criterion):
    response = admin_client.post(
        get_change_url(criterion), {**CRITERION, "checks": "- contains: please", "_continue": 1}
    )
    new_version = Criterion.objects.get(slug="sorry", current=True)
    assert new_version.version == 2
    assert response.url == get_change_url(new_version)


def test_criterion_edit_makes_old_version_read_only(admin_client, criterion):
    admin_client.post(get_change_url(criterion), {**CRITERION, "checks": "- contains: please"})
    assert admin_client.post(get_change_url(criterion), CRITERION).status_code == 403
    assert Criterion.objects.get(pk=criterion.pk).checks == [{"not_contains": "sorry"}]


@pytest.fixture
def edited_batch(admin_client):
    """Create a batch, add a case and edit that case through the admin. Return the current batch version."""
    admin_client.post("/admin/evaluation/batch/add/", {"slug": "tours", "kind": "scorecard"})
    case = {"slug": "monday", "turns": "- Monday?\r\n- Sure?", "checks": "contains: 10:30"}
    admin_client.post("/admin/evaluation/case/add/", {**case, "batch": Batch.objects.get().pk})
    admin_client.post(get_change_url(Case.objects.get()), {**case, "expected": "A slot."})
    return Batch.objects.get(current=True)


def test_case_add_and_edit_create_batch_versions(edited_batch):
    [case] = edited_batch.cases.all()
    assert edited_batch.version == 3
    assert edited_batch.kind == "scorecard"
    assert case.version == 2
    assert case.turns == ["Monday?", "Sure?"]
    assert case.checks == [{"contains": "10:30"}]


def test_remove_from_batches_keeps_case_in_old_version(admin_client, edited_batch):
    [case] = edited_batch.cases.all()
    admin_client.post("/admin/evaluation/case/", {"action": "remove_from_batches", "_selected_action": case.pk})
    assert Batch.objects.get(current=True).cases.count() == 0
    assert edited_batch.cases.count() == 1


def upload_csv(client, content):
    return client.post(
        "/admin/evaluation/batch/upload/", {"file": SimpleUploadedFile("tours.csv", content), "kind": "scorecard"}
    )


def test_batch_upload_reports_invalid_file(admin_client):
    assert b"tours.csv: has no header row" in upload_csv(admin_client, b"a,b").content


def test_batch_upload_stores_batch(admin_client):
    upload_csv(admin_client, b"input,contains\nMonday?,Tuesday")
    assert Batch.objects.get().kind == "scorecard"
    assert Case.objects.get().turns == ["Monday?"]


def test_target_form_keeps_credentials_write_only(admin_client):
    target = {
        "agent": ensure_agent("leasing").pk,
        "name": "staging",
        "url": "http://127.0.0.1/",
        "header_name": "X-Key",
    }
    error_response = admin_client.post(
        "/admin/evaluation/target/add/", {**target, "url": "ftp://x", "header_value": "s3cret"}
    )
    admin_client.post("/admin/evaluation/target/add/", {**target, "header_value": "s3cret"})
    admin_client.post(get_change_url(Target.objects.get()), {**target, "model": "m"})
    assert Target.objects.get().headers == {"X-Key": "s3cret"}
    assert Target.objects.get().model == "m"
    assert b"s3cret" not in error_response.content + admin_client.get(get_change_url(Target.objects.get())).content


@pytest.fixture(params=["viewer", "admin"])
def other_agent_client(request):
    return create_logged_in_client(create_user(request.param, "other", name="bo"))


def test_admin_hides_rows_of_inaccessible_agents(other_agent_client):
    batch = create_batch()
    for path in ("batch/", "case/", f"case/?batch={batch.pk}", "criterion/"):
        response = other_agent_client.get(f"/admin/evaluation/{path}")
        assert response.status_code == 200
        assert b"tours" not in response.content
        assert b"leasing" not in response.content
    assert other_agent_client.get(get_change_url(batch)).status_code == 302


def test_restricted_user_cannot_write_shared_criteria(other_agent_client):
    assert other_agent_client.post(get_change_url(Criterion.objects.first()), CRITERION).status_code == 403
    other_agent_client.post("/admin/evaluation/criterion/add/", CRITERION)
    assert not Criterion.objects.filter(slug="sorry").exists()
